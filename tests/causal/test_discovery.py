from itertools import permutations

import networkx as nx
import numpy as np
import pytest

from fairbandit import FairbanditError
from fairbandit.causal.discovery import discover, orient
from fairbandit.causal.graph import Knowledge, knowledge_of
from fairbandit.causal.model import Roles
from random_models import random_parents
from reference_model import load

NAMES = list("abcdef")


def noisy(rng, column, flips=0.15):
    return column ^ (rng.random(len(column)) < flips)


def random_columns(rng, rows=400):
    columns = {}
    for name, causes in random_parents(rng, [str(n) for n in rng.permutation(NAMES)], 0.5).items():
        push = sum(rng.choice([-3, 3]) * (columns[cause] - 0.5) for cause in causes)
        columns[name] = (rng.logistic(size=rows) < push).astype(int)
    return columns


def random_knowledge(rng):
    """Consistent in itself, but with no regard for the data."""
    tier = {name: int(rng.integers(3)) for name in NAMES}
    order = sorted(NAMES, key=lambda name: (tier[name], rng.random()))
    required = tuple(
        (a, b) for b, causes in random_parents(rng, order, 0.15).items() for a in causes
    )
    forbidden = [e for e in permutations(NAMES, 2) if e not in required and rng.random() < 0.15]
    return Knowledge(tier, required, tuple(forbidden))


def assert_obeys(edges, knowledge):
    assert nx.is_directed_acyclic_graph(nx.DiGraph(list(edges)))
    assert all(knowledge.tier[source] <= knowledge.tier[target] for source, target in edges)
    assert set(knowledge.required) <= set(edges)
    assert set(knowledge.forbidden).isdisjoint(edges)


@pytest.mark.parametrize(
    ("method", "seed"), [*(("pc", seed) for seed in range(15)), ("ges", 0), ("ges", 1)]
)
def test_the_graph_obeys_the_knowledge_whatever_the_order_of_the_columns(method, seed):
    rng = np.random.default_rng(seed)
    columns, knowledge = random_columns(rng), random_knowledge(rng)
    graph = discover(columns, knowledge, method)
    assert_obeys(graph.edges, knowledge)
    assert discover(dict(reversed(columns.items())), knowledge, method).edges == graph.edges


def test_any_pattern_becomes_a_dag_even_one_with_cycles():
    rng = np.random.default_rng(0)
    for _ in range(200):
        arrows = {edge for edge in permutations(NAMES, 2) if rng.random() < 0.4}
        knowledge = random_knowledge(rng)
        assert_obeys(orient(NAMES, arrows, knowledge), knowledge)
        edges = orient(NAMES, arrows, Knowledge(knowledge.tier))
        assert set(map(frozenset, edges)) == set(map(frozenset, arrows))


@pytest.mark.parametrize("method", ["pc", "ges"])
def test_each_edge_says_what_oriented_it(method):
    rng = np.random.default_rng(1)
    y, z, p, late, k, g, h = rng.integers(2, size=(7, 3000))
    columns = {"y": y, "z": z, "collider": noisy(rng, y | z), "p": p, "q": noisy(rng, p)}
    columns |= {"late": late, "soon": noisy(rng, late), "k": k, "l": noisy(rng, k)}
    columns |= {"g": g, "h": h}
    tier = dict.fromkeys(columns, 0) | {"late": 1}
    knowledge = Knowledge(tier, required=(("h", "g"),), forbidden=(("k", "l"),))
    assert discover(columns, knowledge, method).edges == {
        ("y", "collider"): "data",
        ("z", "collider"): "data",
        ("soon", "late"): "tiers",
        ("h", "g"): "study",
        ("l", "k"): "study",
        ("p", "q"): "rule",
    }


@pytest.mark.parametrize("method", ["pc", "ges"])
def test_a_copy_hides_no_edge_and_a_constant_gets_none(method):
    rng = np.random.default_rng(2)
    s = rng.integers(2, size=1000)
    columns = {"s": s, "copy": 7 - 3 * s, "constant": np.full(1000, 4), "r": noisy(rng, s)}
    graph = discover(columns, Knowledge({"s": 0, "copy": 1, "constant": 1, "r": 2}), method)
    assert set(graph.edges) == {("s", "copy"), ("s", "r")}
    assert set(graph.nodes) == set(columns)


def test_the_rule_invents_no_collider():
    """Given `z`, the data show `a` and `b` independent, which a → z ← b would deny."""
    rng = np.random.default_rng(3)
    z = rng.integers(2, size=3000)
    columns = {"a": noisy(rng, z), "b": noisy(rng, z), "z": z}
    edges = discover(columns, Knowledge(dict.fromkeys(columns, 0))).edges
    assert set(map(frozenset, edges)) == {frozenset("az"), frozenset("bz")}
    assert set(edges) != {("a", "z"), ("b", "z")}


ROLES = Roles(("age", "s", "job"), "s", ("ad",), ("m", "n"), "r")


def test_the_default_tiers():
    tier = knowledge_of(ROLES, ["age"], (), ()).tier
    assert tier["age"] < tier["s"] < tier["job"] < tier["ad"] < tier["m"] == tier["n"] < tier["r"]


@pytest.mark.parametrize(
    ("required", "forbidden", "message"),
    [
        ([("job", "s")], [], "List 'job' under `confounders`"),
        ([("r", "ad")], [], "against the order of causes"),
        ([("m", "n"), ("n", "m")], [], "cycle"),
        ([("m", "n")], [("m", "n")], "both required and forbidden"),
        ([], [("jobs", "r")], "Did you mean 'job'"),
    ],
)
def test_edges_that_cannot_be_are_refused(required, forbidden, message):
    with pytest.raises(FairbanditError, match=message):
        knowledge_of(ROLES, [], tuple(required), tuple(forbidden))


@pytest.fixture
def cancelling(tmp_path):
    """A log in which an ad helps the young as much as it harms the old."""
    rng = np.random.default_rng(4)
    s, old, idle, ad = rng.integers(2, size=(4, 6000))
    rows = np.column_stack([s, old, idle, ad, noisy(rng, old ^ ad, 0.3)])
    np.savetxt(tmp_path / "log.csv", rows, "%d", ",", header="s,old,idle,ad,r", comments="")
    roles = {"users": ["s", "old", "idle"], "sensitive": "s", "arms": ["ad"], "reward": "r"}
    return lambda **keys: load(tmp_path / "log.yaml", {"log": "log.csv", **roles, **keys})


def test_a_cause_that_cancels_on_average_is_restored(cancelling):
    assert cancelling().edges() == [("ad", "r"), ("old", "r"), ("s", "r")]


def test_a_forbidden_edge_is_not_restored_and_the_separator_is_said_to_fail(cancelling, caplog):
    study = cancelling(graph={"forbid": ["old -> r", "s -> r"]})
    assert study.separator().names == ("ad",)
    assert "the reward still depends on 'old'" in caplog.text
