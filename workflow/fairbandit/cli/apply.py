"""`fairbandit apply`: add an arm to each row of a table of new users."""

import argparse
import logging
import re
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
    parser.add_argument("rules", type=Path, metavar="RULES.json", help="as a run wrote it")
    parser.add_argument("users", type=Path, metavar="USERS", help="a table, in any format of a log")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.csv", help="or OUT.parquet"
    )
    parser.add_argument("--tau", type=float, help="which rules of fair_rules.json")
    parser.add_argument("--seed", type=int, help="for the random draws; else the study's")
    parser.add_argument("--id", metavar="COLUMN", help="draw by this column, not by row number")
    parser.add_argument(
        "--explore",
        type=float,
        metavar="SHARE",
        help="give this share of users a random arm, and add the column `propensity`",
    )
    parser.add_argument(
        "--verbatim",
        action="store_true",
        help="in CSV, put no apostrophe before cells that a spreadsheet would run as formulas",
    )
    keys = add_table_keys(parser)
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
    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING)
    try:
        print(*_apply_rules(given), sep="\n")
    except FairbanditError as error:
        raise FairbanditError(_with_flags(str(error))) from None
    return 0


def _apply_rules(given: argparse.Namespace) -> list[str]:
    from fairbandit.deployment.batch import read_users
    from fairbandit.deployment.reading import ReadingOptions
    from fairbandit.deployment.rules import load_rules
    from fairbandit.report.log import rule_text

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
        logging.getLogger("fairbandit").warning(_with_flags(warning))
    lines = rule_text.scored(str(given.output), found.arms, users.table.rows)
    return lines + [rule_text.ALL_FAMILIAR] * (found.outside == 0 and not rules.unlisted)


def _with_flags(message: str) -> str:
    return re.sub(_OPTIONS, lambda key: "--" + key[1].replace("_", "-"), message)


def _scale(text: str) -> tuple[str, float]:
    name, _, factor = text.rpartition("=")
    try:
        return name, float(factor)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write FEATURE=FACTOR, not {text!r}") from None
