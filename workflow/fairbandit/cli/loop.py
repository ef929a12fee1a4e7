"""`fairbandit start` and `fairbandit update`: a saved bandit policy, run from files."""

import argparse
import logging
import shlex
from pathlib import Path

from fairbandit.cli import apply
from fairbandit.errors import FairbanditError, NoRows


def add_start_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `start`."""
    parser.add_argument("study", metavar="STUDY", help="a study file, or a bundled study's name")
    parser.add_argument("--policy", required=True, metavar="NAME", help="such as f-ts-bayes")
    parser.add_argument("--tau", type=float, help="the largest gap that counts as fair")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    for flag, what in ("--config", "KEY=VALUE"), ("--configfile", "FILE"):
        parser.add_argument(flag, nargs="+", default=[], metavar=what, help="as for the run")


def add_update_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `update`."""
    parser.add_argument("policy", type=Path, metavar="FILE", help="a saved policy")
    parser.add_argument(
        "outcomes", type=Path, metavar="OUTCOMES", help="what `apply` wrote, with the rewards added"
    )
    parser.add_argument("--id", metavar="COLUMN", help="names each decision; none is learned twice")
    apply.add_reading_options(apply.add_table_keys(parser))


def start(given: argparse.Namespace, config_file: Path | None) -> int:
    """Save a new policy."""
    from fairbandit.api import load_study
    from fairbandit.cli.snakemake_options import gather_config
    from fairbandit.report.model import loop_text

    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING)
    if given.output.exists():
        raise FairbanditError(
            f"{given.output} already exists, and a new policy would erase what it has learned. "
            "Name another file, or delete this one."
        )
    options = ["--configfile", *given.configfile, "--config", *given.config]
    study = load_study(given.study, **gather_config([given.study], options, config_file)[0])
    own = {policy.name: policy for policy in study._stages.spec.policies if not policy.user_class}
    named = (
        own[given.policy].model_dump(exclude_unset=True) if given.policy in own else given.policy
    )
    try:
        policy = study.policy(named, tau=given.tau)
    except FairbanditError as error:
        raise FairbanditError(str(error).replace("tau=...", "--tau, as in --tau 0.1.")) from None
    if not policy._facts().roles.arms:
        raise FairbanditError(f"{study.name} has no `arms`, so a policy has nothing to choose.")
    policy.save(given.output)
    print(*loop_text.started(str(given.output), policy._facts()), sep="\n")
    print(f"Next: fairbandit apply {shlex.quote(str(given.output))} USERS.csv -o ASSIGNED.csv")
    return 0


def update(given: argparse.Namespace) -> int:
    """Teach a saved policy a table of outcomes."""
    from fairbandit.deployment.policy import updating
    from fairbandit.deployment.reading import ReadingOptions
    from fairbandit.io.locations import files_at
    from fairbandit.report.model import loop_text

    options, lines = ReadingOptions(dict(given.scale), given.date_format), list[str]()
    with apply.naming_flags(), updating(given.policy) as policy:
        layout = apply.with_table_keys(policy._layout(), given)
        before = policy._facts().rounds
        try:
            # Each file of a folder is known again on its own, whatever is added beside it.
            for path in files_at(given.outcomes):
                try:
                    learned = policy._learn(path, layout, given.id, options)
                except NoRows:
                    if path == given.outcomes:
                        raise
                    lines.append(loop_text.without_rows(str(path)))
                    continue
                rounds = policy._facts().rounds
                lines += loop_text.updated(str(given.policy), str(path), learned, rounds)
        except FairbanditError as error:
            raise FairbanditError(f"{error} {loop_text.NOTHING_LEARNED}") from None
    if not given.id and policy._facts().rounds > before and len(policy._learned.files) > 1:
        lines.append(loop_text.NO_IDS)
    print(*lines, sep="\n")
    return 0
