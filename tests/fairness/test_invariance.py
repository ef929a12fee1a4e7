"""What must not change a verdict."""

import numpy as np
import pandas as pd
import pytest

from fairbandit import FairbanditError, load_study
from fairbandit.report.log import result_rows
from known_logs import UNEVEN, A, G, World, X, schools, stages_of, steered, trial, with_noise

LOGS = {
    "steered": steered(1500, 0, features=4),
    "clustered": with_noise(schools(30, 0), 2),
    "blanks": World(0.2 + 0.4 * X, logging=UNEVEN, propensities=True)
    .draw(3000, 0)
    .assign(r=lambda frame: frame.r.mask(frame.index % 50 == 0)),
}
each_log = pytest.mark.parametrize("frame", LOGS.values(), ids=LOGS)


def results(frame, **keys):
    study = stages_of(frame, control=0, **keys)
    kinds = (
        result_rows.verdict_rows,
        result_rows.gap_rows,
        result_rows.logged_rows,
        result_rows.subgroup_rows,
    )
    return [pd.DataFrame(rows(study.result)) for rows in kinds]


@each_log
def test_the_studys_name_and_the_order_of_the_rows_change_nothing(frame):
    shuffled = results(frame.sample(frac=1, random_state=0), name="other")
    for one, other in zip(results(frame), shuffled, strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)


@each_log
def test_the_rewards_unit_changes_nothing(frame):
    plain = results(frame)
    for unit in 1e-12, 1e30:
        for one, other in zip(plain, results(frame.assign(r=frame.r * unit)), strict=True):
            sized = one.filter(regex="tau|gap|allocation").columns
            other[sized] /= unit
            pd.testing.assert_frame_equal(one, other, rtol=1e-4)


@pytest.mark.parametrize(
    "frame",
    [
        trial(3000, 0),
        schools(40, 0),
        World(0.2 + 0.3 * X, logging=UNEVEN).draw(3000, 0),
        LOGS["steered"],
    ],
    ids=["randomised", "clustered", "steered by a label", "steered by numbers"],
)
def test_irrelevant_features_widen_no_groups_interval_by_a_tenth(frame):
    few, many = (stages_of(log, control=0) for log in (frame, with_noise(frame, 18)))
    one, other = (study.gaps() for study in (few, many))
    assert (other.high - other.low <= 1.1 * (one.high - one.low)).all()
    assert not any(name.startswith("noise") for name in many.result.assumptions.strata)


def blanked(frame, rng):
    """Most cells of one column, in just the rows whose loss would hide the gap."""
    hiding = [frame.g == "çok", (frame.g == "çok") & (frame.r == "no"), frame.r == "no"]
    chosen = hiding[rng.integers(3)] & (rng.random(len(frame)) < rng.choice([0.75, 1]))
    column = rng.choice(frame.columns)
    return frame.assign(**{column: frame[column].mask(chosen, rng.choice(["", "NA", "?", " "]))})


def renamed(frame, rng):
    column = rng.choice(["g", "x", "arm", "r"])
    change = [str.upper, "{}.".format, " {} ".format, "{}\u00a0".format, "{}_".format][
        rng.integers(5)
    ]
    hiding = (frame.g != "çok") & (frame.r == "yes") if rng.integers(2) else frame.g == "çok"
    chosen = hiding & (rng.random(len(frame)) < 0.6)
    return frame.assign(**{column: frame[column].mask(chosen, frame[column].map(change))})


def recoded(frame, rng):
    codes = [
        ("1", "2", "3"),
        ("0.1", "0.10001", "7"),
        tuple(f"12345678901234567{i}" for i in "123"),
    ]
    return frame.assign(
        g=frame.g.map(dict(zip(["çok", "b", "c"], codes[rng.integers(3)], strict=True)))
    )


@pytest.mark.parametrize("seed", range(36))
def test_no_damage_to_its_cells_makes_an_unfair_log_fair_in_silence(seed, tmp_path, caplog):
    rng = np.random.default_rng(seed)
    frame = World(np.where(G == 0, 0.2, 0.5) + 0 * A, propensities=True).draw(4000, 0).astype(str)
    frame = frame.replace({"g": {"a": "çok"}, "r": {"1.0": "yes", "0.0": "no"}})
    damaged = (blanked, blanked, renamed, recoded)[seed % 4](frame, rng)
    encoding = rng.choice(["utf-8", "utf-16", "cp1254"])
    damaged.to_csv(tmp_path / "log.csv", index=False, encoding=encoding)
    study = {"log": str(tmp_path / "log.csv"), "users": ["g", "x"], "sensitive": "g", "arms": "arm"}
    study |= {"reward": {"name": "r", "success": "yes"}, "propensity": "p", "thresholds": 0.15}
    try:
        found = load_study(study)
        verdict = found.verdict().iloc[0]
    except FairbanditError:
        return  # A refusal is no silence.
    said = [text for text in found.answer().warnings if "encod" not in text]
    assert all(text in caplog.text for text in said)
    assert said or "fair" not in (verdict.group_verdict, verdict.verdict)
    assert found.answer().lead
