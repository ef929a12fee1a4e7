"""The answer, as it would be forwarded."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from fairbandit import load_study
from fairbandit.cli import main
from fairbandit.report.log.wording import Wording
from known_logs import coin, stages_of, trial


def answer(frame, **keys):
    found = stages_of(frame, **keys).answer
    assert len(re.findall(r"\.(?: [A-Z\d]|$)", found.lead)) <= 5
    return found


def counted(**cells):
    """Rows of each group and arm: how many have a reward, and out of how many."""
    parts = [
        pd.DataFrame({"g": group, "arm": arm, "r": 1 * (np.arange(rows) < wins)})
        for group, arms in cells.items()
        for arm, (wins, rows) in arms.items()
    ]
    return pd.concat(parts, ignore_index=True)


CALLS = counted(White={0: (200, 2000)}, Black={0: (120, 2000)}).drop(columns="arm")
ADMISSIONS = counted(
    men={"easy": (3600, 6000), "hard": (300, 2000)},
    women={"easy": (1320, 2000), "hard": (1260, 6000)},
).rename(columns={"arm": "dept"})
TOWN = {"none": (400, 2000), "mail": (3200, 8000)}


def test_it_leads_with_who_gets_less_in_the_outcomes_own_words():
    words = {"users": "applicants", "reward": "were called back"}
    found = answer(CALLS, words=words, thresholds=[0.01, 0.04, 0.1])
    assert found.lead.startswith(
        "Black applicants were called back less often than White applicants: 6.0% against 10.0%, "
        "a gap of 4.0 points (2.2 to 5.8)."
    )
    assert "unfair at a threshold of 1 point;" in found.lead
    assert "4 points: the data cannot tell, since it could be as large as 5.8 points" in found.lead
    assert "fair on average at a threshold of 10 points." in found.lead


@pytest.mark.parametrize(("wins", "heading"), [(120, "a gap is shown"), (199, "no gap is shown")])
def test_without_thresholds_it_says_whether_a_gap_is_shown_and_calls_nothing_fair(wins, heading):
    found = answer(counted(White={0: (200, 2000)}, Black={0: (wins, 2000)}).drop(columns="arm"))
    assert found.heading == heading
    assert "could be as large as" in found.lead
    assert not re.search("fair|cannot tell", str(found), re.IGNORECASE)
    assert len(found.to_dict()["verdicts"]) == 3


def test_labels_that_say_nothing_are_named_with_their_column_unless_the_study_names_them():
    frame = CALLS.assign(g=1 * (CALLS.g == "White"))
    assert "lower for users with g = 0 than for users with g = 1" in answer(frame).lead
    named = answer(frame, words={"groups": {1: "girls", 0: "boys"}})
    assert named.lead.startswith(
        "The share with r = 1 is lower for boys than for girls: 6.0% against 10"
    )


def test_a_reversal_is_told_with_its_direction_and_what_it_holds_fixed():
    lead = answer(
        ADMISSIONS, confounders="dept", words={"groups": {"men": "men", "women": "women"}}
    ).lead
    assert lead.startswith("The share with r = 1 is lower for women than for men")
    assert re.search(
        r"with the same dept, the gap reverses: the share with r = 1 is 6.0 points \(.*\) "
        "higher for women than for men, averaged over women",
        lead,
    )
    assert re.search(
        r"Differences in dept account for 22.5 points .* more than all", answer(ADMISSIONS).lead
    )


def test_the_bound_in_a_reversal_is_the_end_of_the_interval_that_was_given():
    found = answer(ADMISSIONS, confounders="dept")
    lead = found.lead
    assert (
        found.heading
        == "a gap is shown, but its direction reverses between users with the same dept"
    )
    assert re.search(r"to (\S+)\) higher", lead)[1] == re.search(r"as large as (\S+)", lead)[1]


def test_an_offer_that_goes_mostly_to_one_group_is_not_simply_fair():
    log = counted(
        town={"none": (800, 4000), "mail": (3200, 16_000)},
        rural={"none": (3200, 16_000), "mail": (800, 4000)},
    )
    found = answer(log, control="none", thresholds=0.04)
    assert (
        found.heading
        == "fair in what the campaign adds, but the groups differ in who gets which arm"
    )
    assert "arm = mail went to 80% of town users and 20% of rural users" in found.lead
    assert (
        answer(log, control="none", thresholds=0.04, criterion="allocation").heading
        == "unfair in who gets which arm"
    )


def test_an_offer_that_lifts_those_behind_is_said_to_narrow_the_gap():
    log = counted(
        town={"none": (1500, 5000), "mail": (1500, 5000)},
        rural={"none": (500, 5000), "mail": (1100, 5000)},
    )
    found = answer(log, control="none", thresholds=0.03)
    assert found.heading == (
        "unfair in what the campaign adds: it adds less for town users, though that narrows the "
        "gap in outcome"
    )
    assert "from 20 points without the campaign to 8 points: it favours rural users" in found.lead


def test_a_few_blank_rows_come_after_the_main_groups():
    log = trial(20_000, 0).assign(g=lambda frame: frame.g.mask(frame.index < 6))
    found = answer(log, control=0, thresholds=0.06)
    assert found.heading.endswith("between the main groups, and cannot tell for the rest")
    assert found.lead.index("fair on average") < found.lead.index("users whose g is blank (6 rows)")
    assert found.to_dict()["verdicts"][0]["group_verdict"] == "cannot tell"


def test_an_interval_that_passes_a_threshold_called_fair_is_explained():
    assert "one-sided test" in answer(CALLS, thresholds=0.056).lead
    assert "one-sided test" not in answer(CALLS, thresholds=0.06).lead


def test_it_says_whether_the_gap_comes_by_allocation_or_by_response():
    withheld = counted(town=TOWN, rural={"none": (1600, 8000), "mail": (800, 2000)})
    text = str(answer(withheld, control="none"))
    assert "is worth +16.0 points to town users and +4.0 points to rural users" in text
    assert "Who got which arm accounts for about all of that: 12.0 points" in text
    assert "Under the same arm, no gap is shown in what it adds" in text
    text = str(
        answer(
            counted(town=TOWN, rural={"none": (400, 2000), "mail": (1600, 8000)}), control="none"
        )
    )
    assert "No group is shown to have got any arm more often" in text
    assert (
        "under the same arm: giving everyone arm = mail is worth +20.0 points to town users" in text
    )


def test_it_says_when_the_gap_comes_from_whom_within_each_group_got_the_arm():
    rng = np.random.default_rng(99)
    b, member = rng.integers(2, size=(2, 10_000))
    arm = coin(rng, np.where(b == member, 0.9, 0.1))
    log = pd.DataFrame({"g": b, "x": member, "arm": arm, "r": coin(rng, 0.1 + 0.6 * arm * member)})
    assert "Whom each option went to within the groups is worth 2" in str(answer(log, control=0))


def test_a_campaign_without_an_uplift_says_so():
    alike = {"none": (200, 1000), "mail": (205, 1000)}
    found = answer(counted(town=alike, rural=alike), control="none")
    assert "No arm is shown to add anything on average" in str(found)


def test_fair_groups_do_not_hide_an_unfair_subgroup():
    rng = np.random.default_rng(99)
    frame = trial(20_000, 0).assign(old=coin(rng, np.full(20_000, 0.2)))
    frame["r"] = coin(rng, 0.4 + (frame.g == "b") * (0.05 - 0.25 * frame.old))
    found = answer(frame, thresholds=0.08)
    assert found.heading == "unfair to a subgroup"
    assert "fair on average at a threshold of 8 points" in found.lead
    assert "unfair to a subgroup at 8 points: among the 20% with old = 1" in found.lead


def test_a_minimum_ratio_alone_never_calls_uplift_fair():
    log = counted(
        town={"none": (2500, 5000), "mail": (3000, 5000)},
        rural={"none": (2500, 5000), "mail": (2500, 5000)},
    )
    found = answer(log, control="none", min_ratio=0.8)
    assert found.heading == (
        "fair on average by the minimum ratio, but a gap is shown in what the campaign adds"
    )
    assert "Uplift (judged)" not in str(found)
    assert "The campaign as it was run accounts for 5.0 points" in found.lead


def test_a_minimum_ratio_on_what_may_be_a_bad_outcome_is_questioned():
    refused = counted(men={0: (1700, 2000)}, women={0: (1860, 2000)}).drop(columns="arm")
    found = answer(refused, min_ratio=0.8)
    assert found.heading.endswith("but it may be unfair if r = 1 is the bad outcome")
    assert "the ratio is only about 0.47" in found.warnings[0]
    headings = [
        answer(refused, min_ratio=0.8, reward={"name": "r", "success": good}).heading
        for good in (0, 1)
    ]
    assert headings == ["unfair by the minimum ratio", "fair on average by the minimum ratio"]


@pytest.mark.parametrize(
    ("keys", "wins", "heading"),
    [
        ({}, 0, "a gap is shown between isle users and"),
        ({"thresholds": 0.08}, 0, "unfair between isle users and"),
        ({"min_ratio": 0.8}, 0, "unfair by the minimum ratio between isle users and"),
        ({}, 15, "no gap is shown between the main groups"),
        (
            {"min_ratio": 0.8},
            15,
            "fair on average by the minimum ratio between the main groups, and",
        ),
    ],
)
def test_the_heading_does_not_pass_over_a_small_group(keys, wins, heading):
    log = counted(town={0: (1000, 2000)}, rural={0: (1000, 2000)}, isle={0: (wins, 30)})
    assert answer(log.drop(columns="arm"), **keys).heading.startswith(heading)


def test_a_gap_that_is_shown_is_in_the_heading_though_the_verdict_is_open():
    heading = answer(CALLS, thresholds=0.04).heading
    assert heading == "a gap is shown, but the data cannot tell whether it is too large"


def test_groups_with_no_users_alike_are_not_simply_said_to_show_no_gap():
    found = answer(CALLS.assign(area=CALLS.g + "ville"), confounders="area")
    assert found.heading.endswith("but some users have nobody to be compared with")


def test_the_lead_the_table_and_the_robustness_value_speak_of_one_gap():
    log = counted(
        town={"none": (1800, 9000), "call": (400, 1000)},
        rural={"none": (1800, 9000), "call": (200, 1000)},
    )
    found = answer(log, control="none", thresholds=0.005)
    gap = re.search(r"Giving everyone arm = call .* a gap of (20.0 points \(.*?\))", found.lead)[1]
    assert re.search(rf"if all got arm = call .* {re.escape(gap)}", str(found))
    assert "To narrow the gap in what arm = call adds to the threshold" in str(found)


def test_a_verdict_of_fair_turns_on_the_direction_that_is_nearer_to_failing():
    """Women are 10 points behind in the easy department, where most men are, and 4 in the other."""
    log = counted(
        men={"easy": (3600, 6000), "hard": (480, 2000)},
        women={"easy": (1000, 2000), "hard": (1200, 6000)},
    ).rename(columns={"arm": "dept"})
    stages = stages_of(log, confounders="dept", thresholds=0.12)
    assert re.search(r"is 8.5 points .* averaged over men", stages.answer.lead)
    assert abs(stages.auditor.explained.sensitivity[0].gap.value) == pytest.approx(0.085, abs=0.002)


def test_a_campaign_that_only_harms_those_ahead_is_not_said_to_favour_the_others():
    log = counted(
        town={"none": (1500, 3000), "mail": (1140, 3000)},
        rural={"none": (900, 3000), "mail": (900, 3000)},
    )
    lead = answer(log, control="none").lead
    assert "by lowering the outcome of town users" in lead and "favours" not in lead


def test_the_answer_calls_an_arm_by_its_columns_name():
    log = counted(town=TOWN, rural={"none": (1600, 8000), "mail": (800, 2000)})
    keys = {"log": log.rename(columns={"arm": "offer"}), "arms": "offer", "control": "none"}
    keys |= {"users": "g", "sensitive": "g", "reward": "r", "thresholds": 0.03}
    text = str(load_study(keys).answer())
    assert "Who got which offer accounts" in text
    assert not re.search(r"\barms?\b", re.sub("Warning: .*", "", text))


def test_an_interval_that_leaves_out_0_is_not_rounded_to_it():
    words = Wording.plain(stages_of(CALLS).auditor.verdicts)
    assert words.ranged(0.011, 0.0002, 0.022) == "1.10 points (0.02 to 2.20)"


def test_a_long_tail_suggests_a_cap_and_the_lead_then_states_it():
    log = trial(4000, 0).assign(
        r=lambda frame: frame.r * (1 + frame.index % 50) + 1e6 * (frame.index == 7)
    )
    assert "`reward.cap`" in answer(log).warnings[0]
    found = answer(log, reward={"name": "r", "cap": 40})
    assert "with each value capped at 40" in found.lead
    assert not found.warnings


def test_an_empty_arm_is_not_one_to_give_to_more_users():
    log = counted(town=TOWN, rural=TOWN)
    warnings = " ".join(answer(log.assign(arm=log.arm.mask(log.index == 0))).warnings)
    assert "only the rows in which the column is empty" in warnings
    assert "Give that arm" not in warnings


def test_a_threshold_in_points_is_questioned():
    assert "For 5 points, write 0.05." in answer(CALLS, thresholds=5).warnings[0]


def test_its_data_is_strict_json():
    log = counted(town=TOWN, rural={"none": (0, 50), "call": (0, 5)})
    found = answer(log, control="none", min_ratio=0.8)
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert (data["format"], data["criterion"], data["text"]) == (1, "uplift", str(found))
    assert {row["criterion"] for row in data["disparities"]} == {"outcome", "uplift", "allocation"}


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
