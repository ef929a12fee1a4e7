"""`fairbandit verdict`: a log's answer, without Snakemake, a graph or a simulation."""

import argparse
import json
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fairbandit.errors import FairbanditError

if TYPE_CHECKING:
    from fairbandit.config.schema import StudySpec
    from fairbandit.report.log.brief import Brief
    from fairbandit.runner.plan import Plan

FAILED = 3  # The exit status under --fail-on. An error has 2.
# By their letters alone, so that cannot-tell, cannot_tell and "Cannot tell" are all one.
_VERDICTS = {"fair": "fair", "unfair": "unfair"}
_VERDICTS |= dict.fromkeys(("cannottell", "canttell"), "cannot tell")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `verdict` has besides those of the config."""
    parser.add_argument(
        "--json",
        action="store_true",
        help="print only a JSON list, with an object for each study; all else goes to stderr",
    )
    parser.add_argument(
        "--fail-on",
        action="append",
        default=[],
        metavar="VERDICTS",
        help=f"exit with {FAILED} if a verdict on the groups or on their ratio is one of these, "
        "such as unfair,cannot-tell; a subgroup never changes the status, even if it is treated "
        "unfairly; every study must set thresholds or min_ratio",
    )
    parser.add_argument(
        "--report",
        type=lambda word: Path(word).expanduser(),
        metavar="PAGE.html",
        help="also write the short report, which prints on two pages for each study",
    )


def own_options(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Those options, wherever they stand among the command's words, and the other words."""
    joined = list[str]()
    for word in words:  # As in `--fail-on unfair, cannot tell`, which the shell has split.
        is_value = joined[-2:-1] == ["--fail-on"] and not Path(word).suffix
        if is_value and re.fullmatch(r"(,|fair|unfair|can(no)?t|tell)+", _letters(word)):
            joined[-1] += f"{' ' if _letters(word).startswith('tell') else ','}{word}"
        else:
            joined.append(word)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    add_arguments(parser)
    try:
        given, rest = parser.parse_known_args(joined)
    except argparse.ArgumentError as error:
        raise FairbanditError(f"{error}. See `fairbandit verdict --help`.") from None
    given.fail_on = {verdict for text in given.fail_on for verdict in _verdicts_in(text)}
    return given, rest


def _verdicts_in(text: str) -> Iterator[str]:
    for word in [word for word in text.split(",") if word.strip()] or [text]:
        if _letters(word) not in _VERDICTS:
            raise FairbanditError(
                f"--fail-on takes unfair, cannot-tell or fair, with commas between, not {word!r}."
            )
        yield _VERDICTS[_letters(word)]


def _letters(word: str) -> str:
    return re.sub(r"[\s_'-]", "", word.lower())


def verdict(plan: "Plan", given: argparse.Namespace) -> int:
    """Answer for each log among the studies, and return the command's exit status."""
    from fairbandit.config.spec import explained
    from fairbandit.report.log.answer import Answer
    from fairbandit.report.log.short_report import check_destination, write_report

    logs, briefs = _logs(plan, needs_standard=bool(given.fail_on)), list["Brief"]()
    if given.report:
        check_destination(given.report, [*plan.files.values(), *plan.own_files([*plan.studies])])
    # Wrapped only on a terminal, so that a paragraph stays one line in a file or a message.
    width = min(shutil.get_terminal_size((0, 0)).columns, 100)
    for study in logs:
        brief = explained(partial(_brief, plan, study), str(plan.files[study.name]))
        if not given.json:
            _show("\n" * bool(briefs) + brief.text(with_warnings=False, width=width))
        briefs.append(brief)
    if given.report:
        write_report(given.report, briefs)
        print(f"Wrote {given.report}", file=sys.stderr)
    if given.json:
        answers = [Answer(brief.study, brief.words.result).to_dict() for brief in briefs]
        _show(json.dumps(answers, indent=2, allow_nan=False))
    return FAILED if [brief for brief in briefs if _fails(brief, given.fail_on)] else 0


def _show(text: str) -> None:
    """A reader that stops early, as `head` does, loses neither the report nor the exit status."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _logs(plan: "Plan", *, needs_standard: bool) -> list["StudySpec"]:
    logs = [study for study in plan.studies.values() if study.log]
    if not logs:
        raise FairbanditError(
            "`verdict` is for a study with a `log`. For a model, `fairbandit run` gives the audit."
        )
    for study in plan.studies.values() if needs_standard else ():
        if not study.log:
            print(f"warning: {study.name} is not a log, so --fail-on skips it.", file=sys.stderr)
        elif not study.thresholds and study.min_ratio is None:
            raise FairbanditError(
                f"{plan.files[study.name]}: --fail-on needs a standard to judge by. Set "
                "`thresholds` to the largest gap that you would accept, as in `--config "
                "thresholds=0.05`, or set `min_ratio`."
            )
    return logs


def _brief(plan: "Plan", study: "StudySpec") -> "Brief":
    """The warnings on a log's data are logged before its answer is printed."""
    from fairbandit.report.log.brief import Brief
    from fairbandit.report.log.warnings import warn, warnings_on_rows, warnings_on_verdict
    from fairbandit.studies.pipeline import Stages

    result = Stages(study, plan.config.sources_of(study)).auditor.explained
    warn(warnings_on_rows(result.diagnostics) + warnings_on_verdict(result))
    return Brief.of(study, result)


def _fails(brief: "Brief", fail_on: Collection[str]) -> bool:
    """Whether a verdict is one to fail on, which stderr is told. No default threshold counts."""
    from fairbandit.report.text import one_line

    result, name = brief.words.result, brief.study.name
    rows = result.verdicts if result.has_own_thresholds else ()
    found = {f"at the threshold {row.tau:g}": row.group_verdict for row in rows}
    if ratio_verdict := result.verdicts[0].ratio_verdict:
        found[f"by the minimum ratio {result.min_ratio:g}"] = ratio_verdict
    failed = [f"{verdict!r} {where}" for where, verdict in found.items() if verdict in fail_on]
    if failed:
        print(f"failed: {name}: the verdict is {', and '.join(failed)}.", file=sys.stderr)
    elif fail_on:
        said = f"{brief.heading}. The exit status covers only whole groups. {brief.on_subgroups}"
        print(one_line(f"passed --fail-on: {name}: {said}"), file=sys.stderr)
    return bool(failed)
