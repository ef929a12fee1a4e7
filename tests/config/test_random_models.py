"""`random` studies: the models that they draw, and writing one out."""

import json
import re
from collections import Counter

import networkx as nx
import pandas as pd
import pytest

import fairbandit
from fairbandit.cli import main
from fairbandit.config.parts import RandomSpec
from fairbandit.config.random_model import draw_model
from fairbandit.paths import WORKFLOW

SMALL = {"trials": 2, "rounds": 200, "sample": 500, "policies": ["d-ts", "f-ts-warm"]}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(random=None, name="many", **keys):
        keys = {"random": random or {}, "replicates": 40} | SMALL | keys
        (tmp_path / f"{name}.yaml").write_text(json.dumps(keys))
        return fairbandit.load_study(f"{name}.yaml")

    return load


def test_every_effect_meets_every_reward():
    drawn = (draw_model(RandomSpec(), 0, replicate) for replicate in range(120))
    counts = Counter((model.effect, model.reward) for model in drawn)
    assert len(counts) == 6
    assert min(counts.values()) >= 10


@pytest.mark.parametrize(
    ("effect", "child"), [("direct", "R"), ("mediated", "m"), ("unidentified", "x1")]
)
def test_a_model_has_the_effect_asked_for_and_a_fair_arm(effect, child, study):
    for model in map(study({"effects": effect}).replicate, range(8)):
        graph, audit = nx.DiGraph(model.edges()), model.audit()
        (caused,) = graph.successors("s")
        assert caused.startswith(child)
        assert len(nx.ancestors(graph, "R")) == 2 + 3 + 4
        assert ((audit.delta_high - audit.delta_low).max() > 1e-6) == (effect == "unidentified")
        gap = audit[["delta_low", "delta_high"]].abs().max(axis=1)
        assert gap[audit.arm_a1 == "0"].max() < 1e-12 < 1e-3 < gap.max()


@pytest.mark.parametrize(
    "family",
    [
        {"users": 1, "arms": 1, "mediators": 0, "levels": 2},
        {"users": 1, "mediators": 1},
        {"users": 3, "arms": 2, "mediators": 10},
        {"mediators": 0, "levels": 5, "noise": 0},
    ],
)
def test_the_corners_of_the_family_run(family, study):
    for model in map(study(family).replicate, range(3)):
        assert (model.simulate().regret >= 0).all()
        assert model.audit()["mean"].between(0.04, 0.96).all()


def test_the_model_follows_the_seed_and_the_replicate_but_not_the_name_or_learning(study):
    audit = study().replicate(3).audit()
    assert audit.equals(study(name="other", learn=True).replicate(3).audit())
    assert not audit.equals(study().replicate(4).audit())
    assert not audit.equals(study(seed=1).replicate(3).audit())


@pytest.mark.parametrize("learn", [False, True])
def test_a_model_written_out_gives_the_same_numbers(learn, study, tmp_path):
    for model in map(study(learn=learn, safe=[{"arm": {"a1": 0}}]).replicate, (0, 5)):
        model.export("one.yaml")
        assert "random:" not in (tmp_path / "one.yaml").read_text()
        alone = fairbandit.load_study("one.yaml")
        assert alone.edges() == model.edges()
        pd.testing.assert_frame_equal(alone.audit(), model.audit())
        pd.testing.assert_frame_equal(alone.simulate(), model.simulate())


def test_the_command_exports_the_setting_and_the_seed_asked_for(study, capsys):
    study(vary={"random.arms": [1, 2]})
    assert main(["export", "many.yaml", "7", "-o", "one.yaml"]) == 2
    assert "as in random.arms=2" in capsys.readouterr().err
    words = ["export", "many.yaml", "7", "random.arms=1", "-o", "one.yaml", "--config", "seed=4"]
    assert main(words) == 0
    expected = study({"arms": 1}, seed=4).replicate(7)
    assert fairbandit.load_study("one.yaml").simulate().equals(expected.simulate())


@pytest.mark.parametrize(
    ("family", "keys", "said"),
    [
        ({"mediators": 0, "effects": "mediated"}, {}, "'mediated' needs a mediator"),
        ({"users": 1, "effects": "unidentified"}, {}, "needs 2 or more `users`"),
        ({"arms": 50}, {}, "random: arms: should be less than or equal to 5"),
        ({"mediator": 2}, {}, "Did you mean 'mediators'"),
        ({}, {"users": ["a"]}, "write random: {users: 3}"),
        ({}, {"network": "a.bif"}, "takes no `network`"),
    ],
)
def test_a_family_that_cannot_be_is_refused(family, keys, said, study):
    with pytest.raises(fairbandit.FairbanditError) as error:
        study(family, **keys)
    assert said in str(error.value)


def test_only_a_replicate_that_exists_and_is_random_is_exported(study):
    with pytest.raises(fairbandit.FairbanditError, match="no replicate 40"):
        study().replicate(40)
    with pytest.raises(fairbandit.FairbanditError, match="not a `random` study"):
        fairbandit.load_study("job-ads").export("one.yaml")


def test_the_docs_table_has_the_examples_worst_model():
    """All 200 take minutes. Model 142 is the worst known one for these three."""
    page = (WORKFLOW / "docs" / "bench.md").read_text(encoding="utf-8")
    model = fairbandit.load_study(WORKFLOW / "examples" / "random-models.yaml").replicate(142)
    trials = model.simulate(["f-ts-robust", "f-ucb-mixed-robust", "uniform"])
    for policy, worst in trials.groupby("policy").fair_regret.mean().items():
        assert re.search(rf"`{policy}` \| \d+ \(([\d,]+)\)", page)[1] == f"{worst:,.0f}"
