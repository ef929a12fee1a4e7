"""Counts of each combination of levels in a binned table of users or items.

The package carries such counts for its default sources (`resources/counts`). They stand in when the
files cannot be reached, and give the same results.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairbandit.arrays import Ints, distinct
from fairbandit.causal.network import Variable
from fairbandit.config.config import Source
from fairbandit.config.parts import Feature, TableSpec
from fairbandit.config.schema import StudySpec
from fairbandit.data.binning import Binning, binning_of
from fairbandit.paths import RESOURCES, slug


@dataclass(frozen=True)
class Counts:
    """How often each combination of levels occurs in a table of users or items."""

    binnings: tuple[Binning, ...]
    codes: Ints  # (combinations, variables), sorted; only those that occur
    counts: Ints  # (combinations,)
    dropped: dict[str, int]  # Rows, by cause.

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that the columns of `codes` stand for."""
        return tuple(binning.variable for binning in self.binnings)

    def labelled(self) -> list[tuple[dict[str, str], int]]:
        """Each combination's labels, with its count."""
        variables = self.variables
        return [
            ({v.name: v.levels[code] for v, code in zip(variables, codes, strict=True)}, count)
            for codes, count in zip(self.codes, self.counts.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Tables:
    """The binned data of a study with a table of users and a table of items."""

    users: Counts
    items: Counts


def count_combinations(
    binnings: Sequence[Binning], columns: Sequence[Ints], dropped: dict[str, int]
) -> Counts:
    """Count the rows that have each combination of levels, given each feature's codes."""
    codes, which = distinct(np.array(columns).T)
    return Counts(tuple(binnings), codes, np.bincount(which), dropped)


FORMAT = 1


def counts_file(source: str) -> Path:
    """Where the bundled counts of a source are, if it has any."""
    return RESOURCES / "counts" / f"{slug(source)}.json"


def uses(study: StudySpec, source: str) -> list[tuple[TableSpec, Mapping[str, Feature]]]:
    """The study's tables that read `source`, each with the features binned from it."""
    features = {"user_table": study.users, "item_table": study.arms, "log": study.features}
    return [
        (table, features[key])
        for key, table in study.tables.items()
        if table.source == source and table.path is None
    ]


def recipe(source: Source, table: TableSpec, features: Mapping[str, Feature]) -> dict[str, Any]:
    """Everything that a table's counts depend on: its file, how that is read, and the binning."""
    rules = {
        # The order of a feature's groups is the order of its levels, so it must count.
        name: json.dumps(feature.model_dump(exclude_defaults=True, exclude={"label"}))
        for name, feature in features.items()
    }
    layout = table.model_dump(mode="json", exclude_defaults=True)
    return {"url": source.url, "sha256": source.sha256, "table": layout, "features": rules}


def can_serve(name: str, source: Source, study: StudySpec) -> bool:
    """Whether a source's bundled counts were made exactly as `study` would make them."""
    if "log" in study.tables or source.path or not counts_file(name).is_file():
        return False
    made_from = _read(name)["made_from"]
    return all(recipe(source, *use) == made_from for use in uses(study, name))


def load_counts(source: str, features: Mapping[str, Feature]) -> Counts:
    """The bundled counts, with their variables in the order of `features`."""
    stored = _read(source)
    variables = {
        v["name"]: Variable(v["name"], tuple(v["levels"]), tuple(v["numbers"]))
        for v in stored["variables"]
    }
    rows = np.array([[*map(int, key.split()), count] for key, count in stored["counts"].items()])
    codes, which = distinct(rows[:, [list(variables).index(name) for name in features]])
    return Counts(
        tuple(binning_of(variables[name], feature) for name, feature in features.items()),
        codes,
        rows[np.argsort(which), -1],
        stored["dropped"],
    )


def format_counts(counts: Counts, made_from: dict[str, Any]) -> str:
    """The text of a file of bundled counts, which records the `recipe` that it was made by."""
    content = {
        "format": FORMAT,
        "made_from": made_from,
        "variables": [asdict(variable) for variable in counts.variables],
        "counts": {
            " ".join(map(str, row)): int(n)
            for row, n in zip(counts.codes, counts.counts, strict=True)
        },
        "dropped": counts.dropped,
    }
    return json.dumps(content, indent=1) + "\n"


def _read(source: str) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(counts_file(source).read_text(encoding="utf-8"))
    return content
