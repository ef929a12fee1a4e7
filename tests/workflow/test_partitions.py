"""A log that is a folder, to which each day adds a file."""

import numpy as np
import pandas as pd
import pytest

from commands import fairbandit


@pytest.mark.slow
def test_a_new_partition_is_noticed_and_an_unchanged_folder_is_not(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "study.yaml").write_text("{log: log, users: [g, day], sensitive: g, reward: r}")

    def add(day):
        rows = pd.DataFrame({"g": rng.choice(["a", "b"], 50), "r": rng.random(50), "day": day})
        rows.to_parquet(tmp_path / "log", partition_cols=["day"])

    def users():
        fairbandit(tmp_path, "run", "study.yaml", "--cores", 1, "--until", "binarize")
        file = tmp_path / "results" / "study" / "users.parquet"
        return pd.read_parquet(file).groupby("user_day")[
            "count"
        ].sum().to_dict(), file.stat().st_ino

    add(1), add(2)
    first = users()
    assert (first[0], users()) == ({"1": 50, "2": 50}, first)
    add(3)
    assert users()[0] == {"1": 50, "2": 50, "3": 50}
