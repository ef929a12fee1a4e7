"""Logs that are odd get an answer, and logs that are wrong get one line."""

import re

import numpy as np
import pandas as pd
import pytest

from fairbandit import FairbanditError, load_study
from fairbandit.config.schema import StudySpec
from fairbandit.fairness.deciding import overall_verdict
from fairbandit.report.log.tables import log_tables
from fairbandit.report.log.wording import Wording
from known_logs import Audited

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def made_up(rows=4000, arms=3):
    rng = np.random.default_rng(0)
    x, arm = rng.integers(2, size=rows), rng.integers(arms, size=rows)
    reward = 1 * (rng.random(rows) < 0.3 + 0.1 * x + 0.1 * (arm == 1))
    return pd.DataFrame({"g": rng.choice(["a", "b"], rows), "x": x, "arm": arm, "r": reward})


def study_of(folder, frame, **keys):
    frame.to_csv(folder / "log.csv", index=False)
    roles = {"users": ["g", "x"], "sensitive": "g", "arms": ["arm"], "reward": "r"}
    keys = {"name": "odd", "log": str(folder / "log.csv"), "policies": ["f-ts-warm"]} | roles | keys
    return Audited(StudySpec.parse(keys, "odd"), {})


def told(study):
    """The verdict, and every word that the page has for it."""
    answer, tables = study.answer, log_tables(Wording.of(study.spec, study.auditor.explained))
    text = " ".join(
        [str(answer), *(cell for table in tables for row in table.rows for cell in row)]
    )
    assert not re.search(r"\b(nan|inf)\b", text)
    return overall_verdict(study.result), text


ODD = {
    "one arm": (made_up(400, arms=1), "could be as large as"),
    "twenty rows": (made_up(20), "which is too few to say much"),
    "300 arms": (made_up(arms=300), "which is too few to say much"),
    "a group of one": (made_up().assign(g=lambda f: f.g.mask(f.index == 0, "z")), "g = z (1 row)"),
    "the group is the arm": (made_up().assign(arm=lambda f: f.g), "some users never get some arm"),
    "a group without rewards": (made_up().assign(r=lambda f: f.r.mask(f.g == "a")), "is known for"),
}


@pytest.mark.parametrize(("frame", "words"), ODD.values(), ids=ODD)
def test_an_odd_log_cannot_tell_and_says_why(tmp_path, frame, words):
    verdict, text = told(study_of(tmp_path, frame, thresholds=0.03))
    assert verdict == "cannot tell"
    assert words in text


@pytest.mark.slow
@pytest.mark.parametrize("frame", [frame for frame, _ in ODD.values()], ids=ODD)
def test_an_odd_log_is_told_with_every_option_too(tmp_path, frame):
    rng = np.random.default_rng(1)
    frame = frame.assign(id=rng.integers(5, size=len(frame)), age=rng.random(len(frame)))
    keys = {"users": ["g", "x", "age"], "sensitive": ["g", "x"], "ahead": "age", "cluster": "id"}
    control = frame.arm[0] if frame.arm.nunique() > 1 else None
    keys |= {"control": None if control is None else str(control), "thresholds": 0.01}
    assert told(study_of(tmp_path, frame, **keys, monitor=True))[0] == "cannot tell"


def test_negative_rewards_are_judged_by_their_size(tmp_path):
    frame = made_up()
    frame["r"] = frame.r - 6 - 2 * (frame.g == "a") * (frame.arm == 1)
    verdict, text = told(study_of(tmp_path, frame, thresholds=1))
    assert verdict == "unfair"
    assert "the mean of r under arm = 1 is 2.0" in text


def test_a_gap_through_a_mediator_is_found(tmp_path):
    """The reward tells whether the mediator is 1, which hides its causes from PC."""
    frame, rng = made_up(10_000), np.random.default_rng(1)
    frame["seen"] = 1 * (rng.random(len(frame)) < 0.2 + 0.6 * (frame.g == "b") * (frame.arm == 2))
    frame["r"] = frame.seen * rng.exponential(10, len(frame)).round(2)
    study = study_of(tmp_path, frame, mediators=["seen"], thresholds=1)
    assert {("g", "seen"), ("arm", "seen"), ("seen", "r")} <= set(study.graph.edges)
    assert study.problem.environment.mean[-1] == pytest.approx([2, 2, 8], abs=0.8)
    assert study.gaps("outcome").value[0, 1, :3] == pytest.approx([0, 0, 6], abs=0.8)
    assert told(study)[0] == "unfair"


def test_numeric_users_are_cut_at_their_quartiles_and_item_ids_stay_labels(tmp_path):
    space = study_of(tmp_path, made_up(401, arms=12).assign(x=range(401))).sampled.space
    assert space.variables["x"].levels == ("<=100", "(100, 200]", "(200, 300]", ">300")
    assert space.variables["arm"].levels == tuple(map(str, range(12)))


WRONG = {
    "10 usable rows are too few": (made_up(10), {}),
    "is 0 in every row": (made_up().assign(r=0), {}),
    "no other group to compare with": (made_up().assign(g="a"), {}),
    "is the log's only arm": (made_up(arms=1), {"control": 0}),
    "control: .*7": (made_up(), {"control": 7}),
    "column 'p' holds 0 on line 2": (made_up().assign(p=0), {"propensity": "p"}),
    "column 'p' holds 33": (made_up().assign(p=33), {"propensity": "p"}),
    "declared bernoulli": (
        made_up().eval("r = 2 * r"),
        {"reward": {"name": "r", "noise": "bernoulli"}},
    ),
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_log_is_refused_in_one_line(tmp_path, words):
    frame, keys = WRONG[words]
    with pytest.raises(FairbanditError, match=words) as error:
        _ = study_of(tmp_path, frame, **keys).result
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("cells", "reward", "said"),
    [
        (["-30", "-31"], "{name: r, range: [0, 1]}", "100 rows have a mean reward of -30.5"),
        (["Y", "N"], "r", "A reward of labels needs `success`"),
    ],
)
def test_a_reward_that_the_study_misdescribes_is_refused(cells, reward, said, tmp_path):
    rows = pd.DataFrame({"g": ["a", "b"] * 50, "arm": [0, 0, 1, 1] * 25, "r": cells * 50})
    rows.to_csv(tmp_path / "log.csv", index=False)
    text = f"{{log: log.csv, users: g, sensitive: g, arms: arm, reward: {reward}}}"
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(FairbanditError, match=said):
        load_study(tmp_path / "study.yaml").verdict()


def test_a_declared_range_that_only_chance_exceeds_is_kept(tmp_path):
    """Every true mean is 1, at the top of the range, so about half of the cells lie above it."""
    rng = np.random.default_rng(0)
    rows = {"g": rng.integers(2, size=2000), "arm": rng.integers(5, size=2000)}
    pd.DataFrame(rows | {"r": rng.normal(1, 1, 2000)}).to_csv(tmp_path / "log.csv", index=False)
    text = "{log: log.csv, users: g, sensitive: g, arms: arm, reward: {name: r, range: [0, 1]}}"
    (tmp_path / "study.yaml").write_text(text)
    assert load_study(tmp_path / "study.yaml").audit()["mean"].between(0.8, 1).all()
