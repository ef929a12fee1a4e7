"""A log, from the command line to the report."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from commands import fairbandit
from fairbandit import load_study

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT = ("--cores", 1, "--config", "trials=2", "rounds=200")
pytestmark = pytest.mark.slow


def page_of(folder):
    return html.unescape((folder / "results" / "report.html").read_text(encoding="utf-8"))


def test_the_example_finds_the_gap_that_was_planted_in_it(tmp_path):
    fairbandit(tmp_path, "init")
    studies = tmp_path / "config" / "studies"
    said = fairbandit(tmp_path, "run", *SHORT)
    assert "set `thresholds`" in said
    page = page_of(tmp_path).partition('id="study-1"')[2]
    parts = 'class="lead', 'class="chart"', "What this assumes", "What to do", 'class="folded"'
    assert sorted(parts, key=page.index) == list(parts) and "`" not in page
    # The study has no thresholds, so the defaults show only in the simulation, which says so.
    before, _, simulated = page.partition("The causal graph and the simulated policies")
    assert not re.search(r'certified|unfair|fair arm|with a guard|class="limit', before)
    assert "which nobody chose" in simulated
    chart = tmp_path / "results" / "example" / "figures" / "fair_rules.svg"
    assert "τ" not in chart.read_text(encoding="utf-8")

    def table(name):
        return pd.read_csv(tmp_path / "results" / "example" / f"{name}.csv")

    verdict = load_study(studies / "example.yaml").verdict()
    assert verdict.ratio_verdict.isna().all()  # An empty column of a CSV file has no type.
    pd.testing.assert_frame_equal(table("verdict"), verdict.astype({"ratio_verdict": float}))
    assert set(verdict.verdict) == {"unfair"}
    means = pd.read_csv(studies / "example.csv").groupby(["region", "offer"]).bought.mean()
    np.testing.assert_allclose(table("by_group_and_arm")["mean"], means, atol=1e-3)
    advice = table("recommendation").groupby("user_region").arm_offer.unique()
    assert advice.map(list).to_dict() == {"country": ["newsletter"], "town": ["discount"]}
    methods = table("comparison").groupby("policy").method.agg(set)
    assert methods["logged policy"] == methods["f-ts-warm"] == {"fitted model", "replay"}
    assert methods["best single arm"] == {"fitted model", "replay", "doubly robust"}


def test_hillstroms_rural_gap_is_there_without_the_campaign(tmp_path, shared):
    shutil.copy(EXAMPLES / "hillstrom.yaml", tmp_path)
    shutil.copy(shared / "swap" / "hillstrom.csv", tmp_path)
    said = fairbandit(tmp_path, "run", "hillstrom.yaml", *SHORT)
    for text in (said, page_of(tmp_path)):
        assert "less often than Rural customers: 13.9% against 18.8%" in text
        assert "that gap is there without the campaign too" in text
        assert "Send segment = Mens E-Mail to everyone" in text
    assert re.search(
        r"too small to certify the recommended rules.*rows would settle it", page_of(tmp_path)
    )


def test_a_log_too_wide_for_profiles_and_one_without_arms_get_their_reports(tmp_path):
    """Warnings on the data follow the lead, and those on the simulated policies are folded away."""
    rng, rows = np.random.default_rng(0), 6000
    frame = pd.DataFrame(rng.normal(size=(rows, 12)).round(2)).add_prefix("u")
    frame["g"] = rng.integers(4, size=rows)
    frame["r"] = 1.0 * (rng.random(rows) < 0.2 + 0.5 * (frame.g == 3) + 0.2 * (frame.u0 > 0))
    frame["arm"], frame.loc[0, "r"] = rng.integers(500, size=rows), np.nan
    frame.to_csv(tmp_path / "log.csv", index=False)
    users = ", ".join(frame.columns[:13])
    roles = f"log: log.csv, sensitive: g, reward: r, thresholds: 0.1, users: [{users}]"
    (tmp_path / "wide.yaml").write_text(f"{{{roles}, arms: arm}}")
    (tmp_path / "armless.yaml").write_text(f"{{{roles}}}")
    said = fairbandit(tmp_path, "run", "wide.yaml", "armless.yaml", *SHORT)
    assert said.count("unfair at a threshold of 10 points") == 2
    gaps = pd.read_parquet(tmp_path / "results" / "wide" / "profile_gaps.parquet")
    assert set(gaps.user_u11) == {""}
    page = page_of(tmp_path).partition('id="study-1"')[2]
    parts = 'class="lead', "r is blank in 1 of", 'class="chart"', 'class="folded"', "Thin data"
    assert sorted(parts, key=page.index) == list(parts)
