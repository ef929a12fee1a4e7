"""Policies compared on a log, and what the report says of the rules."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fairbandit
from fairbandit.report.log import rule_rows
from fairbandit.report.log import rules as rule_report
from fairbandit.report.log.rule_rows import recommendation_rows
from fairbandit.report.log.wording import Wording
from fairbandit.studies.compare import compare
from known_campaigns import MAIL_COSTS, ONE_GROUP, Campaign, learned_rules, study_of

FEW = ["group", "member"]
CROSSED = {"mail": lambda u: 0.3 * u.member - 0.1}


def comparison_of(study):
    at = study._stages
    return compare(at.spec, at.sampled, at.problem, at.examined[1], at.fitted, at.learned)


def words_of(study):
    return Wording.of(study._stages.spec, study._stages.auditor.verdicts)


def fairness_said(study):
    return dict(rule_report.fairness(learned_rules(study), words_of(study)))


def five_offers(chances, rows, seed=0):
    """The first offer sells 60% of the time, and the others 20%."""
    rng, chances = np.random.default_rng(seed), np.array(chances)
    offer = rng.choice(5, rows, p=chances)
    bought = 1 * (rng.random(rows) < np.where(offer == 0, 0.6, 0.2))
    log = pd.DataFrame({"group": rng.choice(["a", "b"], rows), "offer": offer, "bought": bought})
    keys = {"users": "group", "control": None, "propensity": "p", "thresholds": [0.2]}
    return study_of(log.assign(p=chances[offer]), policies=["d-ts", "uniform"], **keys)


@pytest.mark.parametrize("mailed", [None, lambda u: 0.2 + 0.5 * u.member], ids=["even", "uneven"])
def test_each_method_agrees_with_the_true_values(mailed):
    campaign = Campaign(CROSSED, mailed=mailed)
    study = campaign.study(40_000, users=FEW, policies=["uniform", "d-ts-warm"], thresholds=[0.1])
    truths = {"logged policy": 0.31 if mailed else 0.275, "best single arm": 0.3, "uniform": 0.275}
    rows = [row for row in comparison_of(study).rows if row.group is None]
    assert {row.method for row in rows} == {"fitted model", "replay", "doubly robust"}
    assert len({row.policy for row in rows}) == 7
    for row in rows:
        assert row.value == pytest.approx(truths.get(row.policy, 0.35), abs=0.02), row


@pytest.mark.parametrize("chances", [[0.8] + [0.05] * 4, [0.05] * 4 + [0.8]])
def test_replay_under_uneven_logging_agrees_with_playing_online(chances):
    study = five_offers(chances, 60_000)
    replayed = comparison_of(study).find("d-ts", "replay")
    online = study.simulate(["d-ts"], trials=50, rounds=replayed.rows).mean_reward.mean()
    assert replayed.rows == pytest.approx(30_000 * 0.05, rel=0.1)
    assert replayed.low < online < replayed.high


def test_a_replay_that_would_be_too_short_is_withheld(caplog):
    comparison = comparison_of(five_offers([0.98] + [0.005] * 4, 20_000))
    withheld, plain = (comparison.find(name, "replay") for name in ("d-ts", "uniform"))
    assert np.isnan([withheld.value, withheld.low, withheld.high]).all()
    assert "The replay of 'd-ts' is withheld" in caplog.text
    assert plain.low < 0.28 < plain.high


def test_a_replay_of_arms_that_were_never_logged_is_withheld():
    campaign = Campaign({"mail": lambda u: 0.3}, mailed=lambda u: 0.5 * u.member)
    comparison = comparison_of(campaign.study(8000, users=FEW, policies=["ucb-context"]))
    assert np.isnan(comparison.find("ucb-context", "replay").value)
    assert "never gave" in comparison.withheld


def test_a_policy_class_of_the_users_is_replayed_on_the_rows_that_match(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Mail:\n"
        "    def select(self, user): return {'offer': 'mail'}\n"
        "    def update(self, user, arm, reward, mediators): assert arm == {'offer': 'mail'}\n"
    )
    policy = {"name": "mail", "class": f"{tmp_path / 'mine.py'}:Mail"}
    (row,) = comparison_of(ONE_GROUP.study(4000, users=FEW, policies=[policy])).replayed()
    assert row.rows == pytest.approx(1000, rel=0.1)
    assert row.low < 0.45 < row.high


def exported(study):
    at = study._stages
    rows = recommendation_rows(
        at.learned, comparison_of(study), at.auditor.verdicts, at.sampled.modelled
    )
    return pd.DataFrame(rows)


def test_a_wide_logs_exported_table_merges_the_profiles_that_differ_in_nothing_else(monkeypatch):
    rng, rows = np.random.default_rng(0), 6000
    log = pd.DataFrame({name: rng.integers(2, size=rows) for name in [*FEW, "n1", "n2", "offer"]})
    log["bought"] = 1 * (rng.random(rows) < 0.4 + log.offer * (0.6 * log.member - 0.3))
    keys = {"users": [*FEW, "n1", "n2"], "sensitive": "group", "arms": ["offer"], "log": log}
    study = fairbandit.load_study(keys | {"name": "wide", "reward": "bought"}, policies=["uniform"])
    whole = exported(study)
    monkeypatch.setattr(rule_rows, "_MOST_LABELS", 10)
    merged = exported(study)
    assert list(merged.columns) == list(whole.columns)
    assert (len(merged), {*merged.user_n1, *merged.user_n2}) == (len(whole) / 4, {""})
    rest = [name for name in whole if name not in ("user_n1", "user_n2", "share")]
    pd.testing.assert_series_equal(*(one.groupby(rest).share.sum() for one in (whole, merged)))


def test_the_exported_table_has_each_profiles_arm_reward_gap_and_verdict():
    campaign = Campaign({"mail": lambda u: 0.35 * (u.group == "a") - 0.1})
    study = campaign.study(40_000, users=FEW, ahead="member", thresholds=[0.12])
    table = exported(study)
    assert list(table.user_group) == list("aabb")
    assert list(table.arm_offer) == ["mail", "mail", "none", "none"]
    assert list(table.fair_arm_offer) == ["none"] * 4
    assert list(table.verdict) == ["unfair"] * 2 + ["fair"] * 2
    np.testing.assert_allclose(table.expected_reward, [0.45, 0.55, 0.2, 0.3], atol=0.03)
    gap = np.array([-0.35, -0.35, 0, 0])
    assert ((table.gap_low <= gap) & (gap <= table.gap_high)).all()
    assert table.policy_value_low[0] < 0.375 < table.policy_value_high[0]


def test_a_guard_that_sends_nothing_is_warned_of(caplog):
    campaign, keys = Campaign({"mail": lambda u: 0.2}), {"users": FEW, "policies": ["f-ts-warm"]}
    comparison_of(campaign.study(10_000, thresholds=[0.9], **keys))
    assert "guard" not in caplog.text
    comparison_of(campaign.study(10_000, thresholds=[0.01], **keys))
    assert "the guard of 'f-ts-warm' lowers a group's mean reward" in caplog.text


def test_without_arms_the_report_says_that_nothing_is_fair():
    log = Campaign({"mail": lambda u: 0.3 * (u.group == "a")}).log(4000, 0)
    study = study_of(log, arms=None, control=None, users=FEW, thresholds=[0.05, 0.5])
    words = words_of(study)
    ((_, said),) = rule_report.rule_questions(
        SimpleNamespace(learned=learned_rules(study), wording=words)
    )
    assert said.endswith("Nothing is fair at a threshold of 5 points.")
    assert study.recommend(0.5).certified


def test_the_advice_says_what_it_assumed_and_whether_it_beats_the_log():
    def said(campaign, **keys):
        study = campaign.study(6000, users=FEW, **keys)
        return rule_report.recommendation(learned_rules(study), words_of(study))

    free = said(ONE_GROUP, thresholds=[0.05, 0.5])
    assert free.startswith("Send offer = mail to everyone")
    assert "taken to be free" in free
    assert "unfair at a threshold of 5 points." in free
    assert "free" not in said(ONE_GROUP, recommend={"cost": MAIL_COSTS})
    assert said(Campaign({"mail": lambda u: 0})).startswith("No rules are shown to beat")


def test_the_report_says_who_pays_for_fairness_and_when_nobody_is_helped():
    said = fairness_said(ONE_GROUP.study(30_000, users=FEW, thresholds=[0, 0.1, 0.4, 0.5]))
    assert "helps nobody, and is certified fair" in said["With the gap within 0 points?"]
    assert re.search(
        r"^These rules level down.* group = a loses .* read group",
        said["With the gap within 10 points?"],
    )
    assert said["With the gap within 40 or 50 points?"].startswith(
        "The recommended rules are certified fair"
    )
    unequal = Campaign({"mail": lambda u: 0.02}, base=lambda u: 0.2 + 0.3 * (u.group == "a"))
    said = fairness_said(unequal.study(6000, users=FEW, control=None, thresholds=[0.05]))
    assert said["With the gap within 5 points?"].startswith("No fair rules were found")
