"""How regret grows with the separator's size and with the rounds. Theorem 1 has 1/2 for both."""

import math
from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.aggregation import averaged, margin
from fairbandit.report.models.scores import ModelScores
from fairbandit.report.results import Row

SOME_REGRET = 1e-9  # A model with less has no place on a log axis, and is left out.


class Slope(NamedTuple):
    models: int
    slope: float = math.nan
    slope_low: float = math.nan
    slope_high: float = math.nan


def against_cells(cells: Floats, regret: Floats) -> Slope:
    """Least squares of log regret on log |W|. The interval allows for unequal scatter (HC3)."""
    x, y = np.log(cells[regret > SOME_REGRET]), np.log(regret[regret > SOME_REGRET])
    if len(np.unique(x)) < 3:
        return Slope(len(x))
    x, y, count = x - x.mean(), y - y.mean(), len(x)
    slope, leverage = float(x @ y / (x @ x)), 1 / count + x**2 / (x @ x)
    variance = np.sum((x * (y - slope * x) / (1 - leverage)) ** 2) / (x @ x) ** 2
    half = float(margin(variance * (count - 1) * (count - 2), count - 1))  # With n − 2 degrees.
    return Slope(count, slope, slope - half, slope + half)


def against_rounds(rounds: Floats, curves: Floats) -> Slope:
    """Each model's slope from a tenth of the rounds to the last, averaged over the models."""
    start = int(np.searchsorted(rounds, rounds[-1] / 10))
    curves = curves[curves[:, start] > SOME_REGRET]
    if not len(curves) or start == len(rounds) - 1:
        return Slope(len(curves))
    slopes = np.log(curves[:, -1] / curves[:, start]) / math.log(rounds[-1] / rounds[start])
    return Slope(len(curves), *(float(end[0]) for end in averaged("slope", slopes).values()))


def slopes(scores: ModelScores, policy: str, tau: float) -> dict[str, Slope]:
    cells, regret = (scores.column(name, policy, tau) for name in ("cells", "regret"))
    return {
        "cells": against_cells(cells, regret),
        "rounds": against_rounds(*scores.curves(policy, tau)),
    }


def slope_rows(scores: ModelScores) -> list[Row]:
    return [
        scores.changes | {"policy": policy, "tau": tau, "against": against} | slope._asdict()
        for policy, tau in scores.standings
        for against, slope in slopes(scores, policy, tau).items()
    ]
