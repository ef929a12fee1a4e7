"""A user's own decisions, valued on a log, against the campaign's known truth."""

import json

import numpy as np
import pandas as pd
import pytest

import fairbandit
from fairbandit import FairbanditError
from fairbandit.cli.commands import main
from known_campaigns import ONE_GROUP, Campaign, study_of

FEW = ["group", "member"]
KEYS = {"users": FEW, "thresholds": [0.03, 0.2]}


def members(rows):
    return np.where(rows.member == 1, "mail", "none")


@pytest.fixture(scope="module")
def log():
    return ONE_GROUP.log(20_000, 0).assign(choice=members).set_axis(range(20_000, 0, -1))


@pytest.fixture(scope="module")
def study(log):
    return study_of(log, **KEYS)


def test_the_values_gaps_and_verdicts_are_the_true_ones(study):
    found = study.evaluate("choice")
    assert found.group.isna().tolist() == [True, False, False] * 2
    assert list(found.verdict) == ["unfair"] * 3 + ["fair"] * 3
    value, gap = [0.35, 0.4, 0.3] * 2, [0.1, -0.1, 0.1] * 2
    assert ((found.low < value) & (value < found.high)).all()
    assert ((found.gap_low < gap) & (gap < found.gap_high)).all()
    assert (found.high - found.low).max() < 0.04
    (warning,) = found.attrs["warnings"]
    assert "fitted on this log's rows" in warning


def test_one_arm_for_everyone_has_the_gap_that_the_verdict_has(study):
    gaps = study.gaps().query("arm_offer == 'mail' and group == 'b'")
    assert study.evaluate(lambda rows: "mail").gap[2] == pytest.approx(gaps.uplift_gap.iloc[0])


@pytest.mark.parametrize("unused", ["call", "visit"])  # The log's first arm, and its last.
def test_an_arm_that_nobody_gets_hides_no_gap_in_allocation(unused):
    log = Campaign({"mail": lambda u: 0.1, unused: lambda u: 0.0}).log(3000, 0)
    study = study_of(log, **KEYS, criterion="allocation", min_ratio=0.8)
    found = study.evaluate(lambda rows: np.where(rows.group == "a", "mail", members(rows))).iloc[0]
    assert found.gap_low < 0.5 < found.gap_high
    assert (found.verdict, found.ratio_verdict) == ("unfair", "unfair")
    alike = study.evaluate(lambda rows: "mail").iloc[0]
    assert (alike.gap_high, alike.verdict, alike.ratio_verdict) == (0, "fair", "fair")


@pytest.mark.parametrize("least", [0.6, 0.74, 0.9])  # The true ratio is 0.3 / 0.4.
def test_the_logged_arms_get_the_ratio_verdict_that_the_log_gets(log, least):
    study = study_of(log, **KEYS, criterion="outcome", min_ratio=least)
    expected = {0.6: "fair", 0.74: "cannot tell", 0.9: "unfair"}[least]
    assert study.evaluate("offer").ratio_verdict[0] == study.verdict().ratio_verdict[0] == expected


def test_a_small_group_that_leaves_the_verdict_open_is_named(log):
    log = log.assign(group=np.where(np.arange(len(log)) < 20, "c", log.group))
    found = study_of(log, users=FEW, thresholds=[0.2]).evaluate("choice")
    assert found.verdict[0] == "cannot tell"
    assert "too few rows to judge group = c (20 rows)" in found.attrs["text"]


def test_every_form_of_the_same_decisions_gives_the_same_rows(study, log):
    class Mine:
        def action_probabilities(self, frame):
            return pd.DataFrame({"none": 1 - frame.member, "mail": frame.member})

    expected = study.evaluate("choice")
    forms = [members, Mine(), lambda rows: rows.choice.sort_values()]
    forms += [lambda rows: pd.DataFrame({"arm_offer": rows.choice.str.upper(), "score": 1})]
    for decisions in forms:
        pd.testing.assert_frame_equal(study.evaluate(decisions), expected)


def test_a_mixture_is_valued_by_its_probabilities(study):
    rules = study.recommend(0.1)
    found = study.evaluate(rules).iloc[0]
    assert len(rules.document.trees) == 2
    assert found.low < ONE_GROUP.value(rules) < found.high
    assert found.gap_low < ONE_GROUP.gap(rules) < found.gap_high


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_decisions_meet_their_own_rows_in_a_file_with_rows_left_out(name, log, tmp_path):
    (log.to_csv if name.endswith("csv") else log.to_parquet)(tmp_path / name, index=False)
    study = study_of({"path": str(tmp_path / name), "keep": "age > 30"}, **KEYS)
    expected = study_of(log[log.age > 30], **KEYS).evaluate("choice")
    seen = []
    for decisions in "choice", lambda rows: seen.append(rows) or members(rows):
        pd.testing.assert_frame_equal(study.evaluate(decisions), expected)
    assert seen[0].age.min() == 31 and "bought" not in seen[0]


def test_a_row_with_a_count_stands_for_its_users(study, log):
    summed = log[[*FEW, "offer", "bought", "choice"]].value_counts().reset_index()
    for decisions in "choice", members:
        found = study_of(summed, count="count", **KEYS).evaluate(decisions)
        pd.testing.assert_frame_equal(found, study.evaluate("choice"))


def test_arms_of_two_features_have_a_column_for_each(log):
    log = log.assign(size=np.arange(len(log)) % 2, pick_offer=members, pick_size=1)
    study = study_of(log, arms=["offer", "size"], control=None, **KEYS)
    found = study.evaluate("pick")
    assert found.low[0] < 0.35 < found.high[0]
    assert found.equals(study.evaluate(lambda rows: {"offer": members(rows), "size": 1}))


def test_it_says_where_the_log_has_no_overlap_and_never_calls_that_fair():
    campaign = Campaign(
        {"mail": lambda u: 0.1}, mailed=lambda u: 0.5 * ((u.group == "a") | (u.age <= 60))
    )
    study = campaign.study(10_000, users=["group", "age"], thresholds=[0.1])
    found = study.evaluate(lambda rows: "mail")
    assert list(found.no_overlap) == pytest.approx([0.153, 0, 0.306], abs=0.03)
    assert set(found.verdict) == {"cannot tell"}
    assert "group = b would get offer = mail, mostly where age > " in found.attrs["warnings"][0]


def test_decisions_that_know_the_logged_arm_get_no_verdict(study, log):
    found = study.evaluate(lambda rows: np.where(rows.age > 40, rows.offer, "mail"))
    assert set(found.verdict) == {"cannot tell"}
    assert "match the logged arm" in found.attrs["warnings"][0]
    assert study.evaluate("offer").value[0] == pytest.approx(log.bought.mean())


@pytest.mark.parametrize(
    ("decisions", "said"),
    [
        ("choise", "Did you mean 'choice'"),
        ("region", "never sent the offer"),
        (lambda rows: ["mail"], "1 arms for 20,000 rows"),
        (lambda rows: rows.choice.where(rows.age > 18), "Every row needs a decision"),
        (lambda rows: "male", "Did you mean 'mail'"),
        (3, "a column's name"),
    ],
)
def test_decisions_that_make_no_sense_are_refused(decisions, said, study):
    with pytest.raises(FairbanditError, match=said):
        study.evaluate(decisions)


def test_the_command_prints_the_librarys_answer(log, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log[:4000].to_csv("log.csv", index=False)
    keys = {"log": "log.csv", "sensitive": "group", "arms": "offer", "reward": "bought"}
    (tmp_path / "study.yaml").write_text(json.dumps(keys | KEYS))
    study = fairbandit.load_study("study.yaml")
    study.recommend().save("rules.json")
    for words, decisions in (
        ("--decisions choice", "choice"),
        ("--rules rules.json", study.recommend()),
    ):
        assert main(["evaluate", "study.yaml", *words.split()]) == 0
        assert study.evaluate(decisions).attrs["text"] in capsys.readouterr().out
