"""`fairbandit evaluate`: what some decisions would have earned on a log, and how fair they are."""

import argparse
import io
import logging
import sys
from pathlib import Path

from fairbandit.cli.apply import is_policy
from fairbandit.errors import FairbanditError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("study", metavar="STUDY.yaml", help="the study of a log")
    decisions = parser.add_mutually_exclusive_group(required=True)
    decisions.add_argument(
        "--decisions", metavar="COLUMN", help="the log's column that has the arm for each row"
    )
    decisions.add_argument(
        "--rules", type=Path, metavar="RULES.json|POLICY", help="rules, or a saved policy"
    )
    parser.add_argument("--tau", type=float, help="which rules of fair_rules.json")


def evaluate(given: argparse.Namespace, config_file: Path | None) -> int:
    """Run the command."""
    from fairbandit.api import load_study
    from fairbandit.cli.snakemake_options import gather_config
    from fairbandit.deployment.policy import load_policy
    from fairbandit.deployment.rules import load_rules

    is_saved_policy = given.rules and is_policy(given.rules)
    if given.tau is not None and (is_saved_policy or not given.rules):
        raise FairbanditError("--tau picks among fair rules. The study's `thresholds` are tested.")
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal's encoding may lack a letter.
        sys.stdout.reconfigure(errors="backslashreplace")
    # The warnings are part of the answer, and must not be lost when it is saved or piped.
    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING, stream=sys.stdout)
    decisions = given.decisions
    if given.rules:
        decisions = (
            load_policy(given.rules) if is_saved_policy else load_rules(given.rules, given.tau)
        )
    config, _ = gather_config([], [], config_file)
    config.pop("studies", None)
    print(load_study(given.study, **config).evaluate(decisions).attrs["text"])
    return 0
