"""The conditions on a user feature from which a subgroup can be described."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints
from fairbandit.log_audit.ledger import LogLedger

_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOST_LABELS = 20


@dataclass(frozen=True)
class Condition:
    feature: str
    relation: Literal["=", "≠", "≤", ">"]
    value: float  # A level's code for = and ≠, and otherwise a number.
    words: str

    def holds(self, ledger: LogLedger, rows: Ints) -> Bools:
        if self.relation in "=≠":
            is_it = ledger.log.codes[self.feature][rows] == self.value
            return np.asarray(is_it if self.relation == "=" else ~is_it)
        values = ledger.log.raw[self.feature].values[rows]  # type: ignore[union-attr]
        return np.asarray(values <= self.value if self.relation == "≤" else values > self.value)


def conditions_on(ledger: LogLedger, name: str, rows: Ints) -> Iterator[Condition]:
    """From the values that `rows` have."""
    log, codes = ledger.log, ledger.log.codes[name][rows]
    levels, counts = log.variables[name].levels, np.bincount(codes)
    values = getattr(log.raw[name], "values", None)
    common = [code for code in np.argsort(-counts, kind="stable")[:_MOST_LABELS] if counts[code]]
    is_cut = ledger.amounts(name) is not None
    if values is not None and (is_cut or len(common) > 2):
        for cut in _cuts(values[rows]):
            shown = np.format_float_positional(cut + 0.0, trim="-")
            yield Condition(name, "≤", cut, f"{name} ≤ {shown}")
            yield Condition(name, ">", cut, f"{name} > {shown}")
    if is_cut:  # Its bins say no more than the cuts, but for the one that is missing.
        common = list(np.unique(codes[log.raw[name].missing[rows]]))
    for code in common:
        yield Condition(name, "=", int(code), f"{name} = {levels[code]}")
        if len(common) > 2:
            yield Condition(name, "≠", int(code), f"{name} ≠ {levels[code]}")


def _cuts(values: Floats) -> list[float]:
    """At quantiles, rounded as far as the spread allows."""
    if not len(known := values[~np.isnan(values)]):
        return []
    cuts = np.unique(np.quantile(known, _QUANTILES, method="lower"))
    if len(np.unique(known[:1000])) > 100 and len(cuts) > 1:
        digits = 1 - math.floor(math.log10(np.median(np.diff(cuts))))
        cuts = np.unique([round(float(cut), digits) for cut in cuts])
    return [float(cut) for cut in cuts if cut < known.max()]
