"""A results folder that release 380f065 wrote, for a made-up log and a made-up model.

The sample leaves out only the figures, the report and the logs. Never write it again.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from commands import fairbandit
from fairbandit import load_rules, load_study
from fairbandit.io.bif import read_bif
from fairbandit.io.fingerprint import sha256_of

SAMPLE = Path(__file__).parents[1] / "saved" / "results-format-1.zip"


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(SAMPLE, tmp_path)
    return tmp_path


def tables(folder):
    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    files = (file for file in folder.glob("results/*/*.*") if file.suffix in readers)
    return {f"{file.parent.name}/{file.name}": readers[file.suffix](file) for file in files}


def test_its_rules_its_network_and_its_studies_still_open(folder):
    results = folder / "results"
    promised = tables(folder)["campaign/recommendation.csv"]
    users = pd.DataFrame({"region": promised.user_region, "member": promised.user_member})
    chosen = load_rules(results / "campaign" / "rules.json").apply(users)
    assert list(chosen.arm_offer) == list(promised.arm_offer) == ["coupon"] * 4
    assert set(read_bif(results / "model" / "model.bif").variables) == {"s", "x", "a", "R"}
    stored = tables(folder)["model/audit.parquet"]
    pd.testing.assert_frame_equal(load_study(folder / "model.yaml").audit()[list(stored)], stored)


@pytest.mark.slow
def test_a_run_over_it_keeps_every_table_and_column_and_the_models_numbers(folder):
    before = tables(folder)
    (mine := folder / "results" / "model" / "mine.txt").write_text("my own")
    fairbandit(folder, "run", "campaign.yaml", "model.yaml", "--cores", 1)
    after = tables(folder)
    assert len(before) > 25 and mine.read_text() == "my own"
    for name, table in before.items():
        assert set(table) <= set(after[name]), name
        if name.startswith("model/"):  # A log's estimates may move within their noise.
            pd.testing.assert_frame_equal(after[name][list(table)], table, obj=name)
    assert json.loads((folder / "results" / "provenance.json").read_bytes())["format"] == 1
    for row in pd.read_csv(folder / "results" / "files.csv").itertuples():
        assert sha256_of(folder / "results" / row.file) == row.sha256
