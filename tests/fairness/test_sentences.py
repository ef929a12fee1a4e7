"""The answer, as it would be forwarded."""

import numpy as np
import pandas as pd

from fairbandit.cli import main
from fairbandit.report.log.answer import log_answer
from fairbandit.report.log.wording import Wording
from known_logs import coin, stages_of, trial


def answer(frame, **keys):
    study = stages_of(frame, **keys)
    return log_answer(Wording.of(study.spec, study.evidence))


def counted(**cells):
    """Rows of each group and arm: how many have a reward, and out of how many."""
    parts = [
        pd.DataFrame({"g": group, "arm": arm, "r": 1 * (np.arange(rows) < wins)})
        for group, arms in cells.items()
        for arm, (wins, rows) in arms.items()
    ]
    return pd.concat(parts, ignore_index=True)


CALLS = counted(White={0: (200, 2000)}, Black={0: (120, 2000)}).drop(columns="arm")


def test_it_leads_with_the_groups_in_the_outcomes_own_words():
    found = answer(CALLS, words={"users": "applicants", "reward": "were called back"})
    assert found.headline.startswith(
        "White applicants were called back 10.0% of the time, and Black applicants 6.0%: a gap of "
        "4.0 points (2.3 to 5.7). Unfair at a threshold of 0.8 or 2 points. The data cannot tell "
        "whether it is fair at a threshold of 4 points: the gap could be as large as 5.4 points."
    )


def test_labels_that_say_nothing_are_named_with_their_column_unless_the_study_names_them():
    frame = CALLS.assign(g=1 * (CALLS.g == "White"))
    assert "10.0% for users with g = 1, and 6.0% for users with g = 0" in answer(frame).headline
    named = answer(frame, words={"groups": {1: "girls", 0: "boys"}})
    assert named.headline.startswith("The rate of r was 10.0% for girls, and 6.0% for boys")


def test_it_says_whether_the_gap_comes_by_allocation_or_by_response():
    town = {"none": (400, 2000), "mail": (3200, 8000)}
    withheld = counted(town=town, rural={"none": (1600, 8000), "mail": (800, 2000)})
    found = answer(withheld, control="none")
    assert "is worth +16.0 points to town users and +4.0 points to rural users" in found.headline
    doing = found.points[0][1]
    assert "arm = mail went to 80% of town users and 20% of rural users" in doing
    assert "adds 12 points" in doing
    assert "No difference in response is shown" in doing
    unmoved = counted(town=town, rural={"none": (400, 2000), "mail": (1600, 8000)})
    doing = answer(unmoved, control="none").points[0][1]
    assert "Allocation plays no part" in doing
    assert "By response: arm = mail is worth +20.0 points to town users" in doing


def test_a_campaign_without_an_uplift_says_so_first():
    alike = {"none": (200, 1000), "mail": (205, 1000)}
    found = answer(counted(town=alike, rural=alike), control="none")
    assert found.headline.startswith("No arm's average uplift is beyond chance")


def test_fair_groups_do_not_hide_an_unfair_subgroup():
    rng = np.random.default_rng(99)
    frame = trial(20_000, 0).assign(old=coin(rng, np.full(20_000, 0.2)))
    frame["r"] = coin(rng, 0.4 + (frame.g == "b") * (0.05 - 0.25 * frame.old))
    found = answer(frame, thresholds=0.08)
    assert found.verdict == "unfair"
    assert "Fair on average at a threshold of 8 points" in found.headline
    assert "unfair to a subgroup at 8 points: among the 20% with old = 1" in found.headline


def test_the_command_prints_its_warnings_first_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    CALLS.assign(r=CALLS.r.mask(CALLS.index == 5)).to_csv("log.csv", index=False)
    (tmp_path / "calls.yaml").write_text("{log: log.csv, users: g, sensitive: g, reward: r}")
    with monkeypatch.context() as patch:
        patch.setattr("logging.root.handlers", [])
        assert main(["verdict", "calls.yaml", "--config", "thresholds=[0.01]"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("warning: r is blank in 1 of 4,000 rows")
    assert lines[1] == "calls: unfair"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["calls.yaml", "log.csv"]
    assert main(["verdict", "job-ads"]) == 2
    assert "`verdict` is for a study with a `log`" in capsys.readouterr().err


def test_it_says_when_the_gap_comes_from_whom_within_each_group_got_the_arm():
    rng = np.random.default_rng(99)
    b, member = rng.integers(2, size=(2, 10_000))
    arm = coin(rng, np.where(b == member, 0.9, 0.1))
    frame = pd.DataFrame(
        {"g": b, "x": member, "arm": arm, "r": coin(rng, 0.1 + 0.6 * arm * member)}
    )
    assert "Whom each arm went to within the groups adds 2" in answer(frame, control=0).points[0][1]
