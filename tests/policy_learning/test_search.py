"""The search for a tree, against trying every tree."""

from itertools import product

import numpy as np
import pytest

from fairbandit.io.table import Labels, Numbers
from fairbandit.policy_learning.rules import Rule, RuleList, entries_of, rule_of
from fairbandit.policy_learning.search import SMALLEST_LEAF, PairSums, pair_histograms
from fairbandit.policy_learning.tree import Node, arms_of, bin_feature, passes, size

ROWS = 300


def columns_of(rng):
    holes = np.where(rng.random(ROWS) < 0.15, np.nan, 0)
    return {
        "amount": Numbers(rng.normal(size=ROWS) + holes),
        "count": Numbers(1.0 * rng.integers(4, size=ROWS)),
        "flag": Numbers(1.0 * rng.integers(2, size=ROWS)),
        "label": Labels(rng.integers(-1, 3, size=ROWS), ("x", "y", "z")),
    }


def asking(columns, bins=4):
    features = {name: bin_feature(name, column, bins) for name, column in columns.items()}
    return features, [split for feature in features.values() for split in feature.splits]


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_best_tree_of_each_size(seed):
    rng, rows = np.random.default_rng(seed), np.arange(ROWS)
    features, splits = asking(columns_of(rng))
    scores, cost = rng.normal(size=(ROWS, 3)), rng.random(3) / 10
    said = [passes(split, features, rows) for split in splits]

    def leaf(taken):
        return (scores - cost)[taken].sum(axis=0).max() if taken.sum() >= SMALLEST_LEAF else -np.inf

    best = {1: leaf(rows >= 0), 2: -np.inf, 3: -np.inf, 4: -np.inf}
    for root in said:
        sides = [
            [(1, leaf(side)), *((2, leaf(side & yes) + leaf(side & ~yes)) for yes in said)]
            for side in (root, ~root)
        ]
        for (left, a), (right, b) in product(*sides):
            best[left + right] = max(best[left + right], a + b)
    histograms = pair_histograms(features, rows, np.column_stack([scores, np.ones(ROWS)]))
    trees = PairSums(features, splits, histograms).best_trees(np.c_[np.eye(3), -cost], 2)
    found = {size(t): (scores - cost)[rows, arms_of(t, features, rows)].sum() for t in trees}
    assert found == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_written_rules_give_raw_rows_the_arms_of_their_tree(seed):
    rng, rows = np.random.default_rng(seed), np.arange(ROWS)
    features, splits = asking(columns := columns_of(rng))

    def grown(depth):
        if depth == 0 or rng.random() < 0.2:
            return int(rng.integers(3))
        return Node(splits[rng.integers(len(splits))], grown(depth - 1), grown(depth - 1))

    for tree in (grown(3) for _ in range(100)):
        when, arms = zip(*entries_of(tree, features), strict=True)
        written = RuleList(rules=[Rule(when=predicates, arm={}) for predicates in when])
        found = np.array(arms)[rule_of(written, columns, ROWS)]
        np.testing.assert_array_equal(found, arms_of(tree, features, rows))


def test_cuts_among_many_values_are_round_numbers():
    values = np.random.default_rng(0).uniform(0, 1000, 50_000)
    cuts = bin_feature("spent", Numbers(values), 32).cuts
    assert {100, 500, 900} <= set(cuts)
    assert all(cut == round(cut) for cut in cuts)
