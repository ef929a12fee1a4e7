"""`fairbandit apply`: add an arm to each row of a table of new users."""

import argparse
import logging
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rules", type=Path, metavar="RULES.json", help="as a run wrote it")
    parser.add_argument("users", type=Path, metavar="USERS", help="a table, in any format of a log")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.csv", help="or OUT.parquet"
    )
    parser.add_argument("--tau", type=float, help="which rules of fair_rules.json")
    parser.add_argument("--seed", type=int, help="for rules that mix two trees; else the study's")
    parser.add_argument("--id", metavar="COLUMN", help="mix by this column, not by row number")


def apply(given: argparse.Namespace) -> int:
    from fairbandit.deployment.batch import score_file

    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING)
    options = {"tau": given.tau, "seed": given.seed, "id": given.id}
    print(*score_file(given.rules, given.users, given.output, **options), sep="\n")
    return 0
