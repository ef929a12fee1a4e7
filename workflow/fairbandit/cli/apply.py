"""`fairbandit apply`: add an arm to each row of a table of new users."""

import argparse
import logging
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fairbandit.errors import FairbanditError

if TYPE_CHECKING:
    from fairbandit.io.table import Layout

# Messages name these as keys of a study, or as arguments of `Rules.apply`.
_OPTIONS = (
    r"`(columns|member|delimiter|encoding|decimal|missing|scale|date_format|explore|id|seed)`"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "rules", type=Path, metavar="RULES.json|POLICY", help="a run's rules, or a saved policy"
    )
    parser.add_argument("users", type=Path, metavar="USERS", help="a table, in any format of a log")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.csv", help="or OUT.parquet"
    )
    parser.add_argument("--tau", type=float, help="which rules of fair_rules.json")
    parser.add_argument(
        "--seed",
        type=int,
        help="repeats the draws; if need be, one is taken from the system and printed",
    )
    parser.add_argument("--id", metavar="COLUMN", help="draw by this column, not by row number")
    parser.add_argument(
        "--explore",
        type=float,
        metavar="SHARE",
        help="give this share of users a random arm; with rules, also add `propensity`",
    )
    parser.add_argument(
        "--verbatim",
        action="store_true",
        help="in CSV, put no apostrophe before cells that a spreadsheet would run as formulas",
    )
    add_reading_options(add_table_keys(parser))


def add_reading_options(keys: argparse._ArgumentGroup) -> None:
    """Declare the options that settle a column which is written otherwise than in the log."""
    keys.add_argument(
        "--scale",
        type=_scale,
        action="append",
        default=[],
        metavar="FEATURE=FACTOR",
        help="what one of the table's units is in the log's, such as hours=60 for minutes",
    )
    keys.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")


def add_table_keys(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Declare a study's table keys as options, for `with_table_keys`."""
    keys = parser.add_argument_group("how the table is written, where that cannot be detected")
    keys.add_argument("--decimal", choices=".,", metavar="MARK", help="the decimal mark: . or ,")
    keys.add_argument("--delimiter", metavar="MARK", help="a character, `tab` or `space`")
    keys.add_argument("--encoding", metavar="NAME", help="such as cp1252")
    keys.add_argument("--member", metavar="NAME", help="a file of a zip, or a workbook's sheet")
    keys.add_argument(
        "--missing", action="append", default=[], metavar="CELL", help="means no value; repeatable"
    )
    keys.add_argument("--columns", metavar="A,B,...", help="names for a table without a header")
    return keys


def with_table_keys(layout: "Layout", given: argparse.Namespace) -> "Layout":
    """`layout`, with what the command line says of the table."""
    return replace(
        layout,
        columns=tuple(given.columns.split(",")) if given.columns else (),
        member=given.member,
        delimiter=given.delimiter,
        encoding=given.encoding,
        decimal=given.decimal or layout.decimal,
        missing=(*layout.missing, *given.missing),
    )


def apply(given: argparse.Namespace) -> int:
    """Run the command."""
    with naming_flags():
        lines = _apply_policy(given) if is_policy(given.rules) else _apply_rules(given)
    print(*lines, sep="\n")
    return 0


@contextmanager
def naming_flags() -> Iterator[None]:
    """Show warnings. In them and in errors, an argument such as `id` is called --id."""

    def renamed(record: logging.LogRecord) -> bool:
        record.msg = _with_flags(str(record.msg))
        return True

    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING)
    (log := logging.getLogger("fairbandit")).addFilter(renamed)
    try:
        yield
    except FairbanditError as error:
        raise FairbanditError(_with_flags(str(error))) from None
    finally:
        log.removeFilter(renamed)


def is_policy(path: Path) -> bool:
    """A saved policy is a zip, whatever its name. A damaged one may be known only by its name."""
    return zipfile.is_zipfile(path) or path.suffix == ".policy"


def _apply_policy(given: argparse.Namespace) -> list[str]:
    from fairbandit.deployment.batch import read_users
    from fairbandit.deployment.policy import load_policy
    from fairbandit.deployment.reading import ReadingOptions
    from fairbandit.report.log import rule_text
    from fairbandit.report.model import loop_text

    policy = load_policy(given.rules)
    if given.tau not in (None, (facts := policy._facts()).tau):
        raise FairbanditError(
            f"{given.rules} was started at τ = {facts.tau:g}, which --tau cannot change."
        )
    layout = with_table_keys(policy._layout(), given)
    wanted = policy._wanted(given.users, layout, given.id)
    users = read_users(given.users, given.output, wanted, layout, keep=[given.rules])
    rows, explore = users.table.rows, given.explore or 0.0
    options = ReadingOptions(dict(given.scale), given.date_format)
    found = policy._assigned(users.table, given.seed, explore, options)
    users.write(
        {**found.arms, "propensity": found.propensity, "certified": found.certified},
        verbatim=given.verbatim,
    )
    counts = int(found.certified.sum()), found.new_users, found.fallbacks, found.undecided
    lines = rule_text.scored(str(given.output), found.arms, rows)
    lines += map(_with_flags, loop_text.assigned(facts, rows, *counts, explore))
    return [*lines, *loop_text.picked_seed(found.seed if found.undecided else None)]


def _apply_rules(given: argparse.Namespace) -> list[str]:
    from fairbandit.deployment.batch import read_users
    from fairbandit.deployment.reading import ReadingOptions
    from fairbandit.deployment.rules import load_rules
    from fairbandit.report.log import rule_text
    from fairbandit.report.model import loop_text

    rules = load_rules(given.rules, given.tau)
    layout = with_table_keys(rules.layout(), given)
    users = read_users(
        given.users, given.output, rules.wanted(given.id), layout, keep=[given.rules]
    )
    options = ReadingOptions(dict(given.scale), given.date_format)
    found = rules.assign(users.table, given.seed, given.explore, options)
    drawn = {} if found.propensity is None else {"propensity": found.propensity}
    users.write({**found.arms, **drawn}, verbatim=given.verbatim)
    for warning in found.warnings:
        logging.getLogger("fairbandit").warning(warning)
    lines = rule_text.scored(str(given.output), found.arms, users.table.rows)
    lines += [rule_text.ALL_FAMILIAR] * (found.outside == 0 and not rules.unlisted)
    return [*lines, *loop_text.picked_seed(found.seed)]


def _with_flags(message: str) -> str:
    return re.sub(_OPTIONS, lambda key: "--" + key[1].replace("_", "-"), message)


def _scale(text: str) -> tuple[str, float]:
    name, _, factor = text.rpartition("=")
    try:
        return name, float(factor)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write FEATURE=FACTOR, not {text!r}") from None
