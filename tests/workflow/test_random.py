"""A run of a `random` study."""

import pandas as pd
import pytest
from scipy import stats

import fairbandit
from commands import fairbandit as run
from own_files import write_study


@pytest.mark.slow
def test_a_run_ranks_the_policies_over_all_models(tmp_path):
    keys = {"random": {}, "replicates": 4, "trials": 3, "rounds": 300, "sample": 500}
    keys |= {"policies": ["uniform", "d-ts", "f-ts-warm"], "vary": {"learn": [False, True]}}
    said = run(tmp_path, "run", write_study(tmp_path, keys), "--cores", 1)
    assert "study: The policies are compared on 4 random models" in said
    assert "Best policy with learn = true" in said
    results = tmp_path / "results" / "study"
    models = pd.read_parquet(results / "models.parquet")
    assert len(models) == 2 * 4 * 3 * 3
    models = models[models.learn == "true"].set_index(["policy", "tau", "replicate"]).sort_index()

    run(tmp_path, "export", "study.yaml", 2, "learn=true", "-o", "one.yaml")
    one = fairbandit.load_study(tmp_path / "one.yaml")
    alone, among = one.simulate().groupby(["policy", "tau"]).regret.mean(), models.xs(2, level=2)
    assert dict(among.regret) == pytest.approx(dict(alone))
    assert set(among.cells) == {one.separator().size}

    for row in pd.read_csv(results / "ranks.csv").query("learn").itertuples():
        own = models.loc[row.policy, row.tau]
        assert (row.rank, row.regret_worst) == pytest.approx((own["rank"].mean(), own.regret.max()))
        assert row.regret_worst_replicate == own.regret.idxmax()

    pair = "policy == 'd-ts' and other == 'uniform' and tau == 0.1 and score == 'regret'"
    trials = pd.read_parquet(results / "trials.parquet").set_index(["policy", "tau"]).sort_index()
    for file, scores in ("paired_models.csv", models), ("paired.csv", trials):
        found = pd.read_csv(results / file).query(pair).iloc[-1]
        test = stats.ttest_rel(*(scores.regret[policy, 0.1] for policy in ("d-ts", "uniform")))
        assert list(found[-2:]) == pytest.approx(test.confidence_interval())

    page = (tmp_path / "results" / "report.html").read_text(encoding="utf-8")
    assert "Over the models" in page
    assert (results / "figures" / "regret-by-cells.png").read_bytes().startswith(b"\x89PNG")
    assert not (results / "stability.csv").exists()
