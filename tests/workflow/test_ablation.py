"""`vary` and `replicates`."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from commands import fairbandit as run
from fairbandit.bandit.metrics import TRIAL_SCORES
from fairbandit.report.model.variants import (
    Setting,
    frequency_rows,
    score_figure,
    stability_table,
    warn_if_idle,
)
from fairbandit.runner.plan import Plan
from fairbandit.studies.pipeline import Stages
from own_files import NETWORK, TABLES, people, write_files, write_study


@pytest.fixture
def variants(tmp_path):
    write_files(tmp_path)

    def variants(study):
        plan = Plan(
            {"studies": [study if isinstance(study, Path) else write_study(tmp_path, study)]}
        )
        return [Stages(v.spec, plan.config.sources_of(v.spec)) for v in plan.variants.values()]

    return variants


@pytest.mark.parametrize(
    ("key", "values", "measure", "expected"),
    [
        ("sample", [50, 200], lambda s: len(s.sampled.offline), [50, 200]),
        ("graph.alpha", [1e-300, 0.01], lambda s: len(s.graph.edges), [0, 3]),
        ("reward.noise", [0, 0.4], lambda s: s.problem.environment.noise.scale, [0, 0.4]),
        (
            "intervals",
            ["paper", "calibrated"],
            lambda s: {
                policy.intervals for policy in s.spec.policies[1:] if not policy.is_bayesian
            },
            [{"paper"}, {"calibrated"}],
        ),
        ("user_table", ["few.csv", "people.csv"], lambda s: s.data.users.counts.sum(), [60, 400]),
        (
            "users.age",
            [{"quantiles": 3}, {"cuts": [30, 40, 50]}],
            lambda s: s.sampled.space.variables["age"].size,
            [3, 4],
        ),
    ],
)
def test_a_varied_key_reaches_its_step(key, values, measure, expected, variants, tmp_path):
    people(60).to_csv(tmp_path / "few.csv", index=False)
    assert list(map(measure, variants(TABLES | {"vary": {key: values}})[1:])) == expected


def test_a_replicate_redraws_the_sample_and_keeps_the_truth(variants):
    first, second = variants(TABLES | {"replicates": 2})
    (alone,) = variants(TABLES)
    assert np.array_equal(first.sampled.offline.reward, alone.sampled.offline.reward)
    assert not np.array_equal(first.sampled.offline.profile, second.sampled.offline.profile)
    assert np.array_equal(first.examined[0].mean, second.examined[0].mean)


def test_thirty_adult_samples_agree_on_the_separator_but_not_on_who_is_affected(variants):
    samples = variants({"extends": "adult-video", "replicates": 30})
    assert {s.separator.names for s in samples} == {("age", "income", "ratings", "views")}
    shares = [s.examined[1].at[0].believed_may_be_unfair for s in samples]
    assert 0.2 < min(shares) < 0.34 < max(shares) < 0.41


def test_the_example_of_an_ablation_loses_the_unfair_path_in_small_samples(variants):
    _, *samples = variants(Path(__file__).parents[2] / "examples" / "sample-size.yaml")
    found = Counter(s.spec.sample for s in samples if ("sex", "income") in s.graph.edges)
    assert found[200] < found[5000] == 5


def finished(regret, edges=(), replicates=1):
    """As much of a variant's results as the combined tables read."""
    row = {f"{s}{end}": regret for s in TRIAL_SCORES for end in ("", "_low", "_high")}
    return SimpleNamespace(
        summary={("ucb", 0.1): row},
        policies=["ucb"],
        separator=("a",),
        graph=SimpleNamespace(edges=edges),
        findings=SimpleNamespace(thresholds=(0.1,), space=SimpleNamespace(arms=[[0], [1]])),
        spec=SimpleNamespace(replicates=replicates, learns=False),
    )


def test_an_interval_over_replicates_is_students_over_their_means():
    means = [10.0, 14.0, 21.0]
    scores = Setting({}, list(map(finished, means))).scores("ucb", 0.1)
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert (scores["regret_low"], scores["regret_high"]) == pytest.approx(expected)


def test_an_edges_frequency_has_the_exact_binomial_interval():
    setting = Setting({}, [finished(0, [("a", "b")] * (i < 3)) for i in range(10)])
    separator, edge = frequency_rows(setting)
    assert (separator["item"], separator["count"]) == ("{a}", 10)
    assert (edge["item"], edge["count"]) == ("a → b", 3)
    expected = stats.binomtest(3, 10).proportion_ci()
    assert (edge["share_low"], edge["share_high"]) == pytest.approx(expected)


def test_without_replicates_the_table_shows_the_edges_that_differ():
    edges = {"0.01": [("a", "R")], "0.2": [("a", "R"), ("b", "R")]}
    table = stability_table([Setting({"k": k}, [finished(0, e)]) for k, e in edges.items()])
    assert table.rows == (("k = 0.01", "{a}", "–"), ("k = 0.2", "{a}", "b → R"))


def test_a_line_joins_only_settings_that_differ_in_the_last_key():
    settings = [Setting({"a": a, "b": b}, [finished(int(a + b))]) for a in "12" for b in "12"]
    line = score_figure(settings, 0.1).axes[0].lines[0]
    np.testing.assert_array_equal(np.array(line.get_ydata(), float), [11, 12, np.nan, 21, 22])


@pytest.mark.parametrize(
    ("key", "regrets", "warning"),
    [
        ("sample", (5, 5), "Varying sample changes no score"),
        ("item_table.path", (5, 6), "the arms and their rewards are unchanged"),
        ("sample", (5, 6), ""),
    ],
)
def test_an_ablation_that_changes_nothing_says_so(key, regrets, warning, caplog):
    warn_if_idle([Setting({key: str(i)}, [finished(r)]) for i, r in enumerate(regrets)])
    assert warning in caplog.text
    assert bool(warning) == bool(caplog.text)


@pytest.mark.slow
def test_a_run_combines_every_setting_and_replicate(tmp_path):
    write_files(tmp_path)
    small = {"trials": 2, "rounds": 200, "policies": ["d-ucb", "f-ts"], "thresholds": [0.1]}
    ablation = {"learn": True, "vary": {"sample": [20, 4000]}, "replicates": 2}
    run(tmp_path, "run", write_study(tmp_path, NETWORK | small | ablation), "--cores", 1)
    results = tmp_path / "results" / "study"

    scores = pd.read_csv(results / "ablation.csv").set_index(["sample", "policy"])
    edges = pd.read_csv(results / "stability.csv").query("kind == 'edge'")
    for sample in (20, 4000):
        first, second = sorted(results.glob(f"variants/sample-{sample}_*"))
        trials = pd.concat(pd.read_parquet(part / "trials.parquet") for part in (first, second))
        for policy, regret in trials.groupby("policy", observed=True).regret.mean().items():
            assert scores.regret[sample, policy] == pytest.approx(regret)
        found = pd.concat(pd.read_csv(part / "edges.csv") for part in (first, second))
        counted = edges[edges["sample"] == sample].set_index("item")["count"].to_dict()
        assert counted == Counter(found.source + " → " + found.target)
    assert scores.unfair[20, "f-ts"] > scores.unfair[4000, "f-ts"]
    assert (results / "figures" / "ablation.png").read_bytes().startswith(b"\x89PNG")
    assert "sample = 4000" in (tmp_path / "results" / "report.html").read_text(encoding="utf-8")
