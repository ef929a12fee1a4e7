"""`fairbandit export`: write one model of a `random` study as a study of its own."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fairbandit.errors import FairbanditError

if TYPE_CHECKING:
    from fairbandit.config.load import Variant


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY.yaml", help="a `random` study")
    parser.add_argument("replicate", type=int, help="the model's number, as in models.parquet")
    parser.add_argument("setting", nargs="*", metavar="KEY=VALUE", help="for each varied key")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.yaml")
    for flag, what in ("--config", "KEY=VALUE"), ("--configfile", "FILE"):
        parser.add_argument(flag, nargs="+", default=[], metavar=what, help="as for the run")


def export(given: argparse.Namespace, config_file: Path | None) -> int:
    from fairbandit.cli.snakemake_options import gather_config
    from fairbandit.config.config import resolve_config
    from fairbandit.config.export import exported
    from fairbandit.config.load import load_variants, locate
    from fairbandit.io.atomic import write_text

    path = locate(given.study)
    if given.output.resolve() == path.resolve():
        raise FairbanditError(f"{path} is the study itself. Name another file after -o.")
    options = ["--configfile", *given.configfile, "--config", *given.config]
    config = resolve_config(gather_config([given.study], options, config_file)[0])
    changes = {key: value for key, _, value in (word.partition("=") for word in given.setting)}
    variant = _with_setting(load_variants(path, config.overrides), changes).redrawn(given.replicate)
    write_text(given.output, exported(variant))
    print(f"Wrote {given.output}: model {given.replicate} under seed {variant.spec.seed}.")
    return 0


def _with_setting(variants: Sequence["Variant"], changes: Mapping[str, str]) -> "Variant":
    spec, example = variants[0].spec, variants[-1].changes
    for variant in variants:
        if variant.changes == changes and changes.keys() == spec.vary.keys():
            return variant
    if not example:
        raise FairbanditError(f"{spec.name} varies nothing, so it takes no KEY=VALUE.")
    typed = " ".join(f"{key}={value}" for key, value in example.items())
    raise FairbanditError(
        f"name one of the settings of {spec.name} after the model's number, as in {typed}."
    )
