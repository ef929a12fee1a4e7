"""A log's graph and fitted model, which use only the features that matter."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairbandit import limits, load_study
from fairbandit.causal.discovery import add_missed_causes, reward_classes
from fairbandit.causal.graph import Graph, knowledge_of
from fairbandit.causal.model import Roles
from fairbandit.errors import FairbanditError
from fairbandit.report.dag import draw_graph
from fairbandit.report.log.result_rows import profile_columns
from known_logs import A, World, X, stages_of, with_noise

BASE = 0.2 + 0.1 * X + 0.05 * A


def test_a_cause_with_no_effect_on_average_gets_its_edge():
    world = World(0.4 + 0.1 * (2 * X - 1) * (A - 1))
    assert World(BASE).study(20_000).graph.edges["x", "r"] != "test"
    assert world.study(20_000).graph.edges["x", "r"] == "test"


def test_a_proxy_that_the_graph_lacks_gets_its_edge():
    study = World(BASE, x_share=(0.3, 0.4, 0.5)).study(10_000)
    space, graph = study.sampled.space, Graph.of({"g": (), "x": (), "arm": (), "r": ("x",)}, "data")

    def repaired(ahead):
        knowledge = knowledge_of(space.roles, ahead, (), ())
        return add_missed_causes(graph, space, study.sampled.offline, knowledge, 0.01).edges

    assert ("g", "x") in repaired(ahead=[])
    assert ("g", "x") not in repaired(ahead=["x"])


def test_the_group_and_the_arm_keep_their_edges_unless_the_study_removes_them():
    world = World(0.2 + 0.1 * X)
    assert set(world.study(3000).separator.names) == {"g", "x", "arm"}
    assert set(world.study(3000, graph={"forbid": ["g -> r"]}).separator.names) == {"x", "arm"}


def test_a_reward_that_is_mostly_zero_is_cut_as_zero_and_quartiles_of_the_rest():
    classes = reward_classes(np.concatenate([np.zeros(960), np.arange(1.0, 41)]))
    assert np.bincount(classes).tolist() == [960, 10, 10, 10, 10]


def test_a_reward_too_rare_to_reach_both_halves_is_refused():
    study = World(BASE).study(100)
    drawn = study.sampled
    study.sampled = replace(drawn, offline=replace(drawn.offline, reward=np.zeros(50)))
    with pytest.raises(FairbanditError, match="0 throughout the learning half"):
        _ = study.fit


def test_features_that_do_not_matter_keep_their_levels_but_get_no_edge_and_hide_no_twin():
    study = stages_of(with_noise(World(BASE).draw(5000, 0), 12))
    assert len(study.sampled.space.profiles) > 4900
    assert set().union(*study.graph.edges) == {"g", "x", "arm", "r"}
    audit = study.examined[0]
    assert not audit.unseen.any()
    np.testing.assert_allclose(audit.sharp.low, audit.sharp.high)


def test_in_a_log_past_the_limits_they_stand_for_any_value(monkeypatch):
    monkeypatch.setattr(limits, "PROFILES", limits.PROFILES._replace(most=1000))
    study = stages_of(with_noise(World(BASE).draw(5000, 0), 12))
    assert len(study.sampled.space.profiles) == 6
    parts = [pd.DataFrame(part) for part in profile_columns(study.result)]
    columns = pd.concat(parts, ignore_index=True)
    assert set(map(str, columns["user_noise11"])) == {""}
    assert set(map(str, columns["user_x"])) == {"0", "1"}
    assert study.problem.environment.mean.shape == (6, 3)


def test_an_edge_among_user_features_that_only_a_rule_directed_has_no_arrow():
    roles = Roles(("g", "x", "y"), "g", ("arm",), (), "r")

    def arrows(reason):
        graph = Graph((*roles.features, "r"), {("x", "y"): reason, ("arm", "r"): "tier"})
        patches = draw_graph(graph, roles, (), lambda name: None).axes[0].patches
        return [p.get_arrowstyle().arrow for p in patches if hasattr(p, "get_arrowstyle")]

    assert arrows("data") == ["-|>", "-|>"]
    assert arrows("rule") == ["-", "-|>"]


def test_with_very_many_arms_a_trial_is_short_unless_the_study_says_otherwise():
    frame = World(BASE).draw(4000, 0).assign(arm=np.arange(4000) % 2000)
    study = {"log": frame, "users": "g", "sensitive": "g", "arms": "arm", "reward": "r"}
    assert len(load_study(study).history("uniform")) == 500
    assert len(load_study(study | {"rounds": 5000}).history("uniform")) == 5000
