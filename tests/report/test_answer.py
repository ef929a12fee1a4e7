"""The report's sentences, for models whose answer can be seen at a glance."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest

from fairbandit.report.answer import model_answer
from fairbandit.stages.pipeline import Stages
from fairbandit.study.config import resolve_config
from fairbandit.study.load import load_variants

STUDY = {"users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1]}, "thresholds": [0.1]}


def scores(policy, regret, **changes):
    row = {"policy": policy, "regret": regret, "unfair": 0, "unfair_arm": 0, "fallbacks": 0}
    return row | {"regret_low": regret - 1, "regret_high": regret + 1} | changes


@pytest.fixture
def answer(tmp_path):
    def of(mean=None, rows=None, **keys):
        study = STUDY | {"reward": {"mean": mean, "noise": 0.1}} if mean else {}
        (path := tmp_path / "study.yaml").write_text(json.dumps(study | keys))
        spec = load_variants(path, {})[0].spec
        findings = Stages(spec, resolve_config({}).sources_of(spec)).examined[1]
        summary = {(row["policy"], findings.focus.tau): row for row in rows or [scores("one", 1)]}
        results = SimpleNamespace(
            spec=spec,
            findings=findings,
            focus=findings.focus.tau,
            summary=summary,
            policies=[policy for policy, _ in summary],
            label=lambda name: None,
        )
        found = model_answer(results)
        return found.verdict, " ".join([found.headline, *pd.DataFrame(found.points)[1]])

    return of


@pytest.mark.parametrize(
    ("mean", "verdict", "said"),
    [
        ("0.5 * a", "cannot tell", "s has no path to the reward"),
        ("0.05 * s + 0.5 * a", "fair", "The largest gap is 0.05"),
        ("0.2 + a * (0.1 + 0.4 * s)", "unfair", "from 0.5 to 0.2 (60%): s = 0 loses 0.1; s = 1"),
        ("0.3 * s + 0.1 * a", "unfair", "the same with every arm, so its cause lies elsewhere"),
        ("s * (0.11 + 0.6 * a)", "unfair", "to at most 0.11 with the fairest arm, from up to 0.71"),
    ],
)
def test_the_answer_follows_the_model(mean, verdict, said, answer):
    assert answer(mean)[0] == verdict
    assert said in answer(mean)[1]


def test_a_gap_under_the_control_is_not_denied(answer):
    verdict, text = answer("0.1 + 0.5 * s + 0.2 * a", control=0)
    assert verdict == "fair"
    assert "A gap of up to 0.5 is there without the campaign" in text
    assert "No one is treated unfairly" not in text


def test_looser_thresholds_do_not_hide_certain_unfairness(answer):
    verdict, text = answer(extends="adult-video", thresholds=[0.1, 0.15, 0.18])
    assert verdict == "unfair"
    assert text.startswith("At τ = 0.1, some arms are unfair to 20.5% of users")


def test_the_best_policy_is_the_best_of_the_fairest(answer):
    rows = [scores("rash", 1, unfair=900), scores("good", 20), scores("near", 21)]
    text = answer("0.3 * s * a", rows)[1]
    assert "good. At τ = 0.1 it made 0 unfair decisions" in text
    assert "near is too close to tell apart (21). rash lost less (1), with 900 unfair" in text
    assert "too close" not in answer("0.3 * s * a", rows, trials=1)[1]
