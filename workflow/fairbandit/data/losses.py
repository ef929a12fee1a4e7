"""Dropped rows, counted by group, since a verdict on the rest may not hold for everyone."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Ints
from fairbandit.data.binning import MISSING, Binning
from fairbandit.data.table import BrokenCell, Column
from fairbandit.errors import listing

log = logging.getLogger("fairbandit")
_UNEVEN = 3  # Standard errors between one group's share of dropped rows and the others'.
_NOTABLE = 0.01  # Of a group's rows.
_SHOWN = 6  # Groups in a sentence.


@dataclass(frozen=True)
class Loss:
    """The rows that one group lost to one cause."""

    attribute: str
    group: str | None  # None if it cannot be read.
    cause: str
    rows: int
    kept: int  # The group's rows that are left.
    chosen: bool  # The study asked for it.


@dataclass(frozen=True)
class Dropped:
    """The rows that were dropped for one cause."""

    cause: str
    chosen: bool
    attributes: dict[str, Column]  # Their sensitive columns.


def count_losses(
    binning: Binning,
    kept: Mapping[str, int],
    dropped: Sequence[Dropped],
    broken: Mapping[BrokenCell, int],
) -> list[Loss]:
    """By the levels of one sensitive attribute, including those of which no row is `kept`."""
    name, levels = binning.variable.name, binning.variable.levels
    counts: Counter[tuple[str | None, str, bool]] = Counter()
    for part in dropped:
        named = binning.levelled(part.attributes[name])
        for code, rows in zip(*np.unique(named.codes, return_counts=True), strict=True):
            counts[named.labels[code] if code >= 0 else MISSING, part.cause, part.chosen] += rows
    for cell, rows in broken.items():
        fitting = {binning.code(text) for text in cell.texts if text} - {-1}
        counts[levels[fitting.pop()] if len(fitting) == 1 else None, cell.cause, False] += rows
    return [
        Loss(name, group, cause, int(rows), kept.get(group or "", 0), chosen)
        for (group, cause, chosen), rows in counts.items()
    ]


def group_sizes(binning: Binning, codes: Ints) -> dict[str, int]:
    return dict(zip(binning.variable.levels, np.bincount(codes).tolist(), strict=True))


def judge_losses(losses: Sequence[Loss], kept: Mapping[str, int], example: str) -> Iterator[str]:
    """Cautions about the `losses` of one attribute. `example` is where a broken row is."""
    if not losses:
        return
    name, lost = losses[0].attribute, Counter[str]()
    for loss in losses:
        if loss.group is not None:
            lost[loss.group] += loss.rows
    share = {group: lost[group] / (lost[group] + kept.get(group, 0)) for group in {**kept, **lost}}
    order = sorted(share, key=lambda group: (-share[group], group))
    if len(order) > _SHOWN:
        order = [*order[: _SHOWN - 1], order[-1]]
    by_group = "; ".join(
        f"{group!r} lost {lost[group]:,} of {lost[group] + kept.get(group, 0):,} "
        f"({share[group]:.1%})"
        for group in order
    )
    placed = [loss for loss in losses if loss.group is not None]
    if gone := [loss for loss in placed if not loss.kept]:
        groups = listing(sorted({str(loss.group) for loss in gone}), _SHOWN)
        yield (
            f"Every row with {name} = {groups} was dropped "
            f"({_causes(gone)}), so the results say nothing about those users."
        )
    left = [loss for loss in placed if loss.kept]
    if _is_uneven(lost, kept):
        yield (
            f"Rows were dropped unevenly by {name} ({_causes(left)}): {by_group}. "
            "The results hold only for the rows that are left."
        )
    elif any(not loss.chosen and loss.rows >= _NOTABLE * loss.kept for loss in left):
        yield (
            f"Rows were dropped ({_causes(left)}). By {name}, {by_group}. "
            "The results hold only for the rows that are left."
        )
    elif placed:
        log.info(f"Dropped rows by {name}: {by_group}.")
    unread = [loss for loss in losses if loss.group is None]
    if sum(loss.rows for loss in unread) >= min(10, _NOTABLE * min(kept.values())):
        yield (
            f"Rows were dropped whose {name} cannot be read ({_causes(unread)}), and they may "
            f"all be of one group. The first broken row is {example}."
        )


def _is_uneven(lost: Counter[str], kept: Mapping[str, int]) -> bool:
    """Whether some group that is left lost a share of its rows that chance does not explain."""
    dropped = np.array([lost[group] for group in kept], float)
    rows = dropped + list(kept.values())
    share = dropped.sum() / rows.sum()
    error = np.sqrt(rows * share * (1 - share) * (1 - rows / rows.sum()))
    # The half row is the continuity correction, without which a single row would be uneven.
    return bool((abs(dropped - rows * share) - 0.5 > _UNEVEN * error).any())


def _causes(losses: Sequence[Loss]) -> str:
    counts = Counter[str]()
    for loss in losses:
        counts[loss.cause] += loss.rows
    return "; ".join(f"{rows:,}: {cause}" for cause, rows in counts.items())
