"""Results that a study no longer asks for. Left in place, they would pass for this run's."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from fairbandit.study.load import Variant

_OF_VARIANTS = ("ablation", "stability", "replicates", "figures/ablation", "work/ablation")
_OF_A_LOG = ("verdict", "gaps", "by_group_and_arm", "profile_gaps", "comparison", "recommendation")
_EXTENSIONS = ("csv", "md", "tex", "parquet", "svg", "png", "npz")


def remove_leftovers(results: Path, family: Sequence[Variant]) -> None:
    """`family` is a study as written, and then its variants."""
    folder, spec = results / family[0].folder, family[0].spec
    names = _OF_VARIANTS * (len(family) == 1) + _OF_A_LOG * (not spec.log)
    for name in (*names, *["arms"] * (not spec.tables)):
        for extension in _EXTENSIONS:
            (folder / f"{name}.{extension}").unlink(missing_ok=True)
    wanted = {results / variant.folder for variant in family}
    for variant in (folder / "variants").glob("*"):
        if variant not in wanted and (variant / "work").is_dir():
            shutil.rmtree(variant)
