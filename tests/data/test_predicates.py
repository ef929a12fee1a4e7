"""Predicates and the binner, against plain comparisons."""

from itertools import product

import numpy as np

from fairbandit.data.binning import bin_by, quantile_cuts
from fairbandit.data.predicates import Predicate
from fairbandit.io.table import Labels, Numbers


def test_negation_and_conjunction_agree_with_the_masks():
    column = Numbers(np.array([1, 2, 3, 4, np.nan]))
    parts = [{"at_most": 2}, {"above": 1}, {"one_of": ("2", "3")}, {"none_of": ("3",)}]
    parts += [{"one_of": ()}, {}]
    simple = [Predicate(feature="x", if_empty=e, **part) for part in parts for e in (False, True)]
    for one in simple:
        assert np.array_equal((~one).holds(column), ~one.holds(column))
    for one, other in product(simple, repeat=2):
        assert np.array_equal((one & other).holds(column), one.holds(column) & other.holds(column))


def test_labels_match_whatever_their_case():
    column = Labels(np.array([0, 1, -1]), ("URBAN", "rural"))
    assert Predicate(feature="x", one_of=("Urban",)).holds(column).tolist() == [True, False, False]
    assert Predicate.empty("x").holds(column).tolist() == [False, False, True]


def test_cuts_leave_their_shares_below_them():
    values = np.append(np.random.default_rng(0).lognormal(3, 1, 5000), [np.nan] * 500)
    shares = np.array([0.1, 0.5, 0.9])
    exact = quantile_cuts(values, shares)
    assert np.array_equal(exact, np.nanquantile(values, shares, method="lower"))
    rounded = quantile_cuts(values, shares, slack=0.02)
    assert np.array_equal(rounded, rounded.round(1))
    counts = np.bincount(bin_by(values, rounded))
    assert counts[-1] == 500 and abs(counts.cumsum()[:3] / 5000 - shares).max() <= 0.0201
    assert not len(quantile_cuts(np.ones(9), shares))
