"""A test of conditional independence that keeps its level when most cells are thin."""

import numpy as np
from scipy.special import chdtrc

from fairbandit.arrays import Floats, Ints, combined, distinct, total


def independence_p(one: Ints, other: Ints, strata: Ints, counts: Ints | None = None) -> float:
    """The p-value of `one` ⟂ `other` | `strata`: three codes per row, each row `counts` times.

    Pearson's statistic, summed over the strata, is referred to a scaled chi-square with the exact
    mean and variance that it has given the margins (Haldane 1940; Dawson 1954). The textbook
    degrees of freedom are wrong for a rare reward.
    """
    cells, cell = distinct(np.array([strata, one, other]).T)
    observed = np.bincount(cell, counts)
    strata, one, other = cells[observed > 0].T
    return pearson_p(one, other, strata, observed[observed > 0])


def pearson_p(one: Ints, other: Ints, strata: Ints, observed: Ints, effect: float = 1.0) -> float:
    """The same for the cells of a table that are not empty, with a design `effect`."""
    statistic, mean, variance = pearson_moments(one, other, strata, observed.astype(float))
    if variance <= 1e-9:
        return 1.0
    return float(chdtrc(2 * mean**2 / variance, statistic / effect * 2 * mean / variance))


def pearson_moments(
    one: Ints, other: Ints, strata: Ints, observed: Floats
) -> tuple[float, float, float]:
    """The summed statistic, and its mean and variance under independence."""
    stratum = combined([strata], len(strata))
    n = np.bincount(stratum, observed)
    row_total, rows, row_inverse = _margin(stratum, one, observed)
    column_total, columns, column_inverse = _margin(stratum, other, observed)
    statistic = n * (np.bincount(stratum, observed**2 / (row_total * column_total)) - 1)
    usable = n > 3
    n, r, c = n[usable], rows[usable], columns[usable]
    nu, mu = (r - 1) * (n - r) / (n - 1), (c - 1) * (n - c) / (n - 1)
    sigma = (n * row_inverse[usable] - r**2) / (n - 2)
    tau = (n * column_inverse[usable] - c**2) / (n - 2)
    variance = 2 * n / (n - 3) * (nu - sigma) * (mu - tau) + n**2 / (n - 1) * sigma * tau
    mean = (r - 1) * (c - 1) * n / (n - 1)
    return max(0.0, float(statistic[usable].sum())), float(mean.sum()), float(variance.sum())


def _margin(stratum: Ints, level: Ints, observed: Floats) -> tuple[Floats, Floats, Floats]:
    """Each cell's marginal total; and per stratum, its number of levels and Σ 1 / total."""
    margin = combined([stratum, level], len(level))
    totals = total(margin, observed, int(margin.max()) + 1)
    home = np.zeros(len(totals), np.int64)
    home[margin] = stratum
    strata = int(stratum.max()) + 1
    return totals[margin], total(home, np.ones(len(home)), strata), total(home, 1 / totals, strata)
