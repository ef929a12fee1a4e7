"""The same numbers on every kind of processor."""

import sys

import pandas as pd
import pytest

import fairbandit
from commands import command

STUDY = {"policies": ["f-ucb-mixed", "f-ucb-careful", "f-ts-joint", "linucb"], "trials": 3}


@pytest.mark.slow
def test_a_processor_without_fused_or_wide_instructions_gives_the_same_trials(tmp_path):
    code = f"import fairbandit as f; f.load_study('job-ads').simulate(**{STUDY}).to_parquet('t')"
    command(tmp_path, sys.executable, "-c", code, NUMBA_CPU_NAME="generic")
    here = fairbandit.load_study("job-ads").simulate(**STUDY)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t"), here, check_exact=True)
