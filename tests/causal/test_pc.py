"""Our PC against causal-learn's, and the two ways in which it differs on purpose."""

import numpy as np
import pytest

import fairbandit
from fairbandit.causal import pc as search
from random_models import random_parents, random_table
from reference_model import load


def sampled(seed, rows):
    rng, names, columns = np.random.default_rng(seed), list("abcdefg"), {}
    sizes = {name: int(rng.integers(2, 4)) for name in names}
    parents = random_parents(rng, [str(name) for name in rng.permutation(names)], 0.35)
    for name, causes in parents.items():
        chances = random_table(rng, sizes, parents, name)[tuple(columns[c] for c in causes)]
        columns[name] = (rng.random((rows, 1)) > np.cumsum(chances, axis=-1)[..., :-1]).sum(axis=1)
    return np.column_stack([np.unique(columns[n], return_inverse=True)[1] for n in names])


@pytest.mark.slow
def test_without_tiers_it_finds_what_causal_learn_finds():
    from causallearn.search.ConstraintBased.PC import pc

    same_directions = 0
    for seed in range(20):
        data = sampled(seed, 300 if seed % 2 else 20_000)
        marks = pc(data, 0.01, "chisq", stable=True, show_progress=False).G.graph
        theirs, ours = set(map(tuple, np.argwhere(marks == -1))), search.pc(data, [0] * 7, 0.01)
        assert set(map(frozenset, ours)) == set(map(frozenset, theirs))
        same_directions += ours == theirs
    assert same_directions >= 18  # Where the data's colliders conflict, the order decides.


def test_no_test_conditions_on_a_later_tier(monkeypatch):
    asked, tiers, test = [], [0, 0, 1, 1, 2, 2, 3], search._Tests.test
    monkeypatch.setattr(search._Tests, "test", lambda *args: asked.append(args[1:]) or test(*args))
    for seed in range(5):
        search.pc(sampled(seed, 5000), tiers, 0.01)
    assert sum(bool(given) for *_, given in asked) > 50
    assert all(tiers[c] <= max(tiers[a], tiers[b]) for a, b, given in asked for c in given)


def test_the_reward_no_longer_hides_a_cause_of_its_cause(tmp_path):
    path = tmp_path / "ads.yaml"
    load(path, {"extends": "job-ads", "learn": True, "ahead": ["senior"], "sample": 1000})
    graphs = [fairbandit.load_study(path, seed=seed).edges() for seed in range(30)]
    assert sum(("wording", "appeal") in edges for edges in graphs) >= 27


def test_a_cause_that_pc_cannot_see_is_restored_by_the_test_of_the_separator(tmp_path):
    """Seniority only decides which channel is the better, so alone it tells nothing."""
    keys = {"extends": "job-ads", "learn": True, "ahead": ["senior"], "sample": 20_000}
    learned = load(tmp_path / "ads.yaml", keys)
    assert learned.edges() == fairbandit.load_study("job-ads").edges()


def test_the_search_is_bounded_and_keeps_what_it_could_not_test(monkeypatch, caplog):
    """Noisy copies of one hidden cause: nothing separates them, and the sets are countless."""
    rng, asked, test = np.random.default_rng(0), [], search._Tests.test
    data = (rng.normal(size=(4000, 1)) + rng.normal(size=(4000, 30)) > 0).astype(int)
    monkeypatch.setattr(search._Tests, "test", lambda *args: asked.append(args[3]) or test(*args))
    monkeypatch.setattr(search, "MOST_WORK", 2000 * 14_000)
    assert len(search.pc(data, [0] * 30, 0.01)) > 400
    assert 500 < sum(map(bool, asked)) <= 2100
    assert "too many tests" in caplog.text


@pytest.mark.parametrize(
    ("graph", "said"),
    [
        ({"forbid": ["male -> appeal"]}, "rules out true edges: male → appeal. So any"),
        ({"alpha": 1e-300}, "misses true edges: "),
    ],
)
def test_a_graph_that_is_known_to_be_wrong_gets_a_warning(graph, said, tmp_path, caplog):
    load(tmp_path / "ads.yaml", {"extends": "job-ads", "learn": True, "graph": graph}).edges()
    assert said in caplog.text
