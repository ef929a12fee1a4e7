"""What a loaded study and a running policy keep."""

import sys

import fairbandit
from commands import command

LEAK = """
import fairbandit
from numba.core.runtime import rtsys

policy = fairbandit.load_study("job-ads").policy("f-ts", tau=0.2)
held = []
for _ in range(2):
    for _ in range(100):
        policy.select({"male": 1, "senior": 0})
    counts = rtsys.get_allocation_stats()
    held.append(counts.mi_alloc - counts.mi_free)
print("grew by", held[1] - held[0])
"""


def test_an_edit_of_its_file_does_not_change_a_loaded_study(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("extends: job-ads\npolicies: [d-ts]\nrounds: 50")
    study = fairbandit.load_study(path)
    before = study.simulate(trials=1)
    path.write_text("extends: email-campaign")
    assert study.simulate(trials=1).equals(before)


def test_selecting_leaks_no_memory(tmp_path):
    assert "grew by 0\n" in command(tmp_path, sys.executable, "-c", LEAK, NUMBA_NRT_STATS=1)
