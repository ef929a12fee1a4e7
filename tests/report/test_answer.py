"""The report's sentences, for models whose answer can be seen at a glance."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest

from fairbandit.config.config import resolve_config
from fairbandit.config.load import load_variants
from fairbandit.report.model.answer import model_answer
from fairbandit.studies.pipeline import Stages

STUDY = {"users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1]}, "thresholds": [0.1]}


def scores(policy, regret, **changes):
    row = {"policy": policy, "regret": regret, "unfair": 0, "unfair_arm": 0, "fallbacks": 0}
    row |= {"unfair_certain": changes.get("unfair", 0)}
    return row | {"false_certificates": 0, "policy_gap": 0.0} | changes


def paired(rows):
    """Each difference is known to within 2."""
    return [
        {"policy": one["policy"], "other": other["policy"], "tau": one["tau"], "score": score}
        | {"difference_high": one[score] - other[score] + 2}
        for one in rows
        for other in rows
        for score in ("regret", "unfair")
    ]


@pytest.fixture
def answer(tmp_path):
    def of(mean=None, rows=None, **keys):
        study = STUDY | {"reward": {"mean": mean, "noise": 0.1}} if mean else {}
        (path := tmp_path / "study.yaml").write_text(json.dumps(study | keys))
        spec = load_variants(path, {})[0].spec
        findings = Stages(spec, resolve_config({}).sources_of(spec)).examined[1]
        rows = [{"tau": findings.focus.tau} | row for row in rows or [scores("one", 1)]]
        summary = {(row["policy"], row["tau"]): row for row in rows}
        results = SimpleNamespace(
            spec=spec,
            findings=findings,
            focus=findings.focus.tau,
            summary=summary,
            paired=paired(rows),
            policies=list(dict.fromkeys(policy for policy, _ in summary)),
            knows_truth=True,
            label=lambda name: None,
        )
        found = model_answer(results)
        text = " ".join([found.headline, *pd.DataFrame(found.points)[1]])
        return found.verdict, text, list(found.best)

    return of


@pytest.mark.parametrize(
    ("mean", "verdict", "said"),
    [
        ("0.5 * a", "cannot tell", "s has no path to the reward"),
        ("0.05 * s + 0.5 * a", "fair", "The largest gap is 0.05"),
        ("0.2 + a * (0.1 + 0.4 * s)", "unfair", "by 60%. On average a user loses 0.1 where s"),
        ("0.3 * s + 0.1 * a", "unfair", "the same with every arm, so its cause lies elsewhere"),
        ("s * (0.11 + 0.6 * a)", "unfair", "to at most 0.11 with the fairest arm, from up to 0.71"),
    ],
)
def test_the_answer_follows_the_model(mean, verdict, said, answer):
    assert answer(mean)[0] == verdict
    assert said in answer(mean)[1]


def test_a_gap_under_the_control_is_not_denied(answer):
    verdict, text, _ = answer("0.1 + 0.5 * s + 0.2 * a", control=0)
    assert verdict == "fair"
    assert "A gap of up to 0.5 is there without the campaign" in text
    assert "No one is treated unfairly" not in text


def test_looser_thresholds_do_not_hide_certain_unfairness(answer):
    verdict, text, _ = answer(extends="adult-video", thresholds=[0.1, 0.15, 0.18])
    assert verdict == "unfair"
    assert text.startswith("Every arm is unfair to 20.5% of users (and perhaps to 33.6%), by a")


def test_a_threshold_that_no_gap_could_pass_gives_no_verdict(answer, caplog):
    verdict, text, _ = answer("0.48 * s * a", thresholds=[5])
    assert verdict == "cannot tell"
    assert text.startswith("The largest gap is 0.48. No gap could be past τ = 5")
    assert "write 0.05" in caplog.text
    assert answer("0.48 * s * a", thresholds=[0.5, 5])[0] == "fair"


def test_it_says_whether_some_arms_are_unfair_or_all(answer):
    some, every = answer("0.3 * s * a")[1], answer("0.3 * s + 0.2 * a")[1]
    assert some.startswith("Some arms are unfair to 100% of users")
    assert "though the most rewarding arm is unfair to" in some
    assert every.startswith("Every arm is unfair to 100% of users")


def test_the_best_policy_is_the_best_of_the_fairest(answer):
    rows = [scores("rash", 1, unfair=900), scores("good", 20), scores("near", 21)]
    text = answer("0.3 * s * a", rows)[1]
    assert "good (near is too close to tell apart). At τ = 0.1 it was unfair in 0 of" in text
    assert "rash lost only 1, but was unfair in 900 rounds" in text
    unsure = [scores("one", 1, unfair=9, unfair_certain=4)]
    assert "it may have been unfair in 9 of" in answer("0.3 * s * a", unsure)[1]
    assert "too close" not in answer("0.3 * s * a", rows, trials=1)[1]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"false_certificates": 4995}, "it certified 4,995 unfair rounds per trial at τ = 0.3"),
        ({"policy_gap": 0.31}, "it gave one group 0.31 more than another, which is past τ = 0.3"),
    ],
)
def test_a_fault_at_any_threshold_goes_wherever_a_policy_is_called_best(fault, said, answer):
    rows = [scores("quick", 1), scores("quick", 1, tau=0.3, **fault), scores("sound", 30)]
    _, text, advice = answer("0.3 * s * a", rows)
    assert advice == [f"Best policy: quick, but {said}."]
    assert "The best with no such fault is sound, which lost 30." in text
    assert answer("0.3 * s * a", rows[::2])[2] == ["Best policy: quick."]


def test_nobody_is_called_fairly_treated_while_a_policy_favours_a_group(answer):
    rows = [scores("even", 1), scores("partial", 500, policy_gap=0.23)]
    verdict, text, _ = answer("0.05 * s + 0.5 * a", rows)
    assert verdict != "fair"
    assert text.startswith("Every arm is fair: with the same arm, the largest gap is 0.05. But")
    assert "partial gave the groups different arms, and that changed" in text
    assert "Perhaps, under partial" in text
    assert "Hardly" not in text
    assert "No one is treated unfairly" not in text
    assert "No one is treated unfairly" in answer("0.05 * s + 0.5 * a", rows[:1])[1]


def test_a_policy_that_gives_each_group_its_best_arm_is_not_said_to_short_one(answer):
    """Half of the 5,000 rounds are a group's, so a regret of 10 costs it at most 0.004 in each."""
    rows = [scores("tailored", 10, policy_gap=0.45)]
    verdict, text, best = answer(rows=rows, extends="job-ads", allowed=["appeal"])
    assert verdict == "fair arms, but policies treat groups differently"
    assert "the largest gap is 0. This leaves out any gap that arises through appeal" in text
    assert "Hardly, under tailored. Every group got within 0.004 a round" in text
    assert "`allowed` does not cover the choice of arm" in text
    assert "but it gave the groups different arms" in best[0]


def test_it_says_what_certificates_rest_on_and_which_estimates_are_taken_for_true(answer):
    known = answer("0.3 * s * a", policies=["f-ts"])[1]
    assert "These rest on the study's graph and probabilities" in known
    assert "for true" not in known
    learned = answer("0.3 * s * a", learn=True, policies=["f-ts", "f-ts-robust"])[1]
    assert "Those of f-ts rest on the learned graph" in learned
    assert "the estimated graph and probabilities are taken for true" in learned
    assert "Those of f-ts-robust rest on the study's order of causes" in learned
    assert "for true" not in answer("0.3 * s * a", learn=True, policies=["f-ts-robust"])[1]
