"""Logs that break an assumption in a way that the file shows, and logs that only seem to."""

import json
import logging
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from commands import fairbandit
from fairbandit import FairbanditError, load_study
from fairbandit.fairness import suspects
from fairbandit.fairness.audit import Auditor
from fairbandit.io.formats import unlisted
from known_logs import coin

ROOT = Path(__file__).parents[2]
KEYS = {"name": "s", "sensitive": "g", "arms": ["arm"], "control": 0, "reward": "r"}


def study_of(log, *features, **keys):
    keys = KEYS | {"log": log, "users": ["g", *features], "thresholds": [0.06]} | keys
    return load_study({key: value for key, value in keys.items() if value is not None})


def omissions(log, *features, **keys):
    found = study_of(log, *features, **keys)._stages.fitted.diagnostics.omissions
    return [(each.key, each.column) for each in found]


def both_gaps(answer):
    """The gaps that the lead gives, if a feature came first and if it did not, as shares."""
    found = re.search(r"if so, .*? is (\S+) points.*if not, that gap is (\S+) points", answer.lead)
    return [float(text.replace("−", "-")) / 100 for text in found.groups()]


def sentences(answer):
    return len(re.findall(r"\.(?: [A-Z]|$)", answer.lead))


def mediated(rows=12_000, seed=0):
    """The arm makes group b browse, and browsing sells: a gap in uplift of 0.4 × 0.5."""
    rng = np.random.default_rng(seed)
    b, arm = rng.integers(2, size=(2, rows))
    browsed = coin(rng, 0.3 + 0.4 * arm * b)
    reward = coin(rng, 0.1 + 0.5 * browsed)
    return pd.DataFrame({"g": np.where(b, "b", "a"), "browsed": browsed, "arm": arm, "r": reward})


def ramped(rows=12_000, seed=0):
    """From the sixth day more users get the arm, and group b buys more. Uplift has no gap."""
    rng = np.random.default_rng(seed)
    b, day = rng.integers(2, size=rows), np.sort(rng.integers(1, 11, rows))
    arm = coin(rng, np.where(day > 5, 0.7, 0.2))
    reward = coin(rng, 0.05 + 0.03 * arm + 0.4 * b * (day > 5))
    date = [f"2024-09-{each:02}" for each in day]
    return pd.DataFrame({"g": np.where(b, "b", "a"), "arm": arm, "r": reward, "sent": date})


def test_a_feature_after_the_arm_gets_both_verdicts():
    study = study_of(mediated(), "browsed")
    answer = study.answer()
    assert study.verdict().group_verdict.tolist() == ["fair"]
    assert answer.heading.startswith("apparently fair")
    assert answer.heading.endswith(
        "; but unfair if browsed was measured after the option was chosen"
    )
    assert both_gaps(answer) == pytest.approx([0, 0.2], abs=0.04)
    assert "taken as users with g = b minus users with g = a" in answer.lead
    assert "`mediators`" in answer.lead
    assert sentences(answer) <= 5
    (warning,) = (each for each in answer.to_dict()["warnings"] if "turns on 'browsed'" in each)
    assert warning in answer.to_dict()["text"]
    mended = study_of(mediated(), mediators=["browsed"]).answer()
    assert (mended.heading, mended.warnings) == ("unfair in what the campaign adds", ())


def test_the_study_can_answer_the_question():
    asked, told = (study_of(mediated(), "browsed", known_before=k) for k in ([], ["browsed"]))
    assert "list it under `known_before`" in asked.answer().lead
    assert told.verdict().equals(asked.verdict())
    assert "browsed" not in told.answer().heading
    assert not re.search("turns on|`mediators`|`known_before`", str(told.answer()))
    assert "vouches that browsed came before" in str(told.answer())
    with pytest.raises(FairbanditError, match="known_before: 'brwosed' is not one of `users`"):
        study_of(mediated(), "browsed", known_before="brwosed")


def test_an_answer_on_one_feature_leaves_the_question_on_another():
    log = mediated().assign(pages=lambda log: log.browsed * (log.index % 2))
    heading = study_of(log, "browsed", "pages", known_before="pages").answer().heading
    assert "if browsed was measured after" in heading


def test_without_thresholds_the_question_is_whether_a_gap_is_shown():
    answer = study_of(mediated(), "browsed", thresholds=None).answer()
    assert answer.heading.endswith(
        "; but a gap is shown if browsed was measured after the option was chosen"
    )
    assert "no gap is shown, so list it" in answer.lead
    assert not re.search(r"\bfair", " ".join([answer.heading, answer.lead, *answer.warnings]))


def test_two_late_features_do_not_hide_each_other():
    log = mediated().assign(pages=lambda log: 3 * log.browsed)
    answer = study_of(log, "browsed", "pages").answer()
    assert (
        "but unfair if browsed and pages were measured after the option was chosen"
        in answer.heading
    )


def test_true_propensities_do_not_hide_a_late_feature():
    answer = study_of(mediated().assign(p=0.5), "browsed", propensity="p").answer()
    assert "but unfair if browsed was measured after the option was chosen" in answer.heading


def test_a_long_log_is_fitted_again_on_a_sample(monkeypatch):
    monkeypatch.setattr(suspects, "_MOST_ROWS", 4_000)
    log = mediated().assign(id=np.arange(12_000) // 2)
    log.loc[:2, "g"] = "a rare group"
    answer = study_of(log, "browsed", cluster="id").answer()
    assert re.search(r"in a sample of 4,00\d rows, and it is unfair", answer.lead)
    assert both_gaps(answer)[1] == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize("method", ["verdict", "recommend"])
def test_the_feature_is_named_without_a_second_fit(method, caplog, monkeypatch):
    monkeypatch.setattr(Auditor, "_without", None)
    with caplog.at_level(logging.WARNING, "fairbandit"):
        getattr(study_of(mediated(4_000), "browsed"), method)()
    assert re.search("'browsed' was known before the arm.*`mediators`", caplog.text)


def test_a_feature_that_only_predicts_the_reward_is_not_asked_about(monkeypatch):
    monkeypatch.setattr(Auditor, "_without", None)
    log = mediated(4_000).assign(arm=np.random.default_rng(1).integers(2, size=4_000))
    assert study_of(log, "browsed").answer().warnings == ()


def test_a_confounder_that_changes_no_verdict_stays_out_of_the_lead():
    rng = np.random.default_rng(0)
    b, x = rng.integers(2, size=(2, 8_000))
    arm = coin(rng, 0.3 + 0.4 * x)
    log = pd.DataFrame({"g": b, "x": x, "arm": arm, "r": coin(rng, 0.1 + 0.2 * x + 0.3 * arm * b)})
    answer = study_of(log, "x").answer()
    assert "measured after" not in answer.heading
    assert "turns on" not in str(answer)


LEAKS = {
    "amount": lambda r, rng: r * rng.lognormal(3, 1, len(r)),
    "blank": lambda r, rng: np.where(r, rng.random(len(r)), np.nan),
    "label": lambda r, rng: np.where(r, rng.choice(["card", "cash"], len(r)), "nothing"),
    "noisy": lambda r, rng: 10 * r + rng.normal(size=len(r)),
    "step before": lambda r, rng: np.maximum(r, coin(rng, np.full(len(r), 0.3))),
    "step after": lambda r, rng: coin(rng, 0.5 * r),
}


@pytest.mark.parametrize("rate", [0.02, 0.3])
@pytest.mark.parametrize("kind", LEAKS)
def test_a_feature_that_gives_the_reward_away_is_named(kind, rate, caplog):
    rng = np.random.default_rng(0)
    g, arm = rng.integers(2, size=(2, 4_000))
    r = coin(rng, np.full(4_000, rate))
    log = pd.DataFrame({"g": g, "x": LEAKS[kind](r, rng), "arm": arm, "r": r})
    study_of(log, "x").verdict()
    assert "'x' gives the reward away" in caplog.text


@pytest.mark.parametrize("key", ["confounders", "allowed"])
def test_a_held_feature_that_gives_the_reward_away_gets_both_verdicts(key):
    rng = np.random.default_rng(0)
    b = rng.integers(2, size=4_000)
    hired = coin(rng, 0.2 + 0.2 * b)
    log = pd.DataFrame({"g": b, "has_badge": hired, "r": hired})
    answer = study_of(log, "has_badge", arms=None, control=None, **{key: ["has_badge"]}).answer()
    assert answer.heading.endswith(
        "but unfair if has_badge was measured after the outcome came about"
    )
    assert both_gaps(answer) == pytest.approx([0, 0.2], abs=0.04)
    assert "leave it out of the study" in answer.lead


def test_a_ramp_up_is_named_and_listing_the_day_mends_it():
    log = ramped().assign(sent=lambda log: log.sent + np.tile([" 09:00:00", " 17:00:00"], 6_000))
    study = study_of(log)
    answer = study.answer()
    assert study.verdict().verdict.tolist() == ["unfair"]
    assert answer.heading.endswith(
        "but sent predicts who got which option, and the study does not list it"
    )
    assert "add 'sent' to `users`" in answer.lead
    assert sentences(answer) <= 5
    mended = study_of(log, "sent").answer()
    assert mended.heading.startswith("fair")
    assert "sent" not in mended.heading
    assert not re.search("(?i)leave it out|mediators|instead", " ".join(mended.warnings))


def test_a_day_that_is_a_number_is_not_taken_for_a_mediator():
    log = ramped().assign(day=lambda log: log.pop("sent").str[-2:].astype(int))
    assert omissions(log) == [("users", "day")]
    assert "mediators" not in str(study_of(log, "day").answer())


def test_a_timestamp_is_to_be_listed_by_its_day():
    log = ramped(4_000)
    log["sent"] = pd.to_datetime(log.sent) + pd.to_timedelta(np.arange(4_000), unit="s")
    assert "add a column with the day or hour of 'sent'" in study_of(log).answer().lead


@pytest.mark.parametrize("kind", ["labels", "numbers", "flag", "opposite ways"])
def test_any_column_that_steers_the_arm_is_named(kind):
    rng = np.random.default_rng(0)
    b, high = rng.integers(2, size=(2, 4_000))
    x = {"labels": np.where(high, "app", "web"), "numbers": high + rng.random(4_000)}.get(
        kind, high
    )
    arm = coin(rng, 0.3 + 0.4 * (high ^ b if kind == "opposite ways" else high))
    log = pd.DataFrame({"g": b, "x": x, "arm": arm, "r": coin(rng, 0.1 + 0.2 * high)})
    assert omissions(log) == [("users", "x")]
    assert omissions(log.assign(twin=x), "x") == []
    unrelated = study_of(log.assign(r=rng.integers(2, size=4_000))).answer()
    assert "predicts the arm" not in unrelated.heading
    assert "'x', which the study does not list, predicts the arm" in unrelated.warnings[0]


def test_a_propensity_is_asked_for_only_if_it_adds_to_the_features():
    rng = np.random.default_rng(0)
    g, x = rng.integers(2, size=(2, 4_000))
    arm = coin(rng, chance := 0.2 + 0.6 * x)
    log = pd.DataFrame({"g": g, "arm": arm, "p": np.where(arm, chance, 1 - chance)})
    log["r"] = coin(rng, 0.1 + 0.2 * x)
    assert omissions(log) == [("propensity", "p")]
    assert omissions(log.assign(x=x), "x") == omissions(log.assign(x=x), propensity="p") == []


def saved(log, form, folder):
    path = folder / f"log.{form}"
    if form == "folder":
        log.to_parquet(path, partition_cols=["sent"])
    elif form == "parts":
        path.mkdir()
        for day, part in log.groupby("sent"):
            part.to_csv(path / f"{day}.csv", index=False)
    elif form == "jsonl":
        log.to_json(path, orient="records", lines=True)
    elif form == "parquet":
        log.assign(sent=pd.to_datetime(log.sent)).to_parquet(path, row_group_size=500)
    elif form == "xlsx":
        log.to_excel(path, index=False)
    elif form != "frame":
        log.to_csv(path, index=False)
    return log if form == "frame" else str(path)


@pytest.mark.parametrize(
    "form", ["frame", "csv", "csv.gz", "parquet", "jsonl", "xlsx", "folder", "parts"]
)
def test_a_bounded_sample_sees_a_ramp_up_in_any_format(form, tmp_path, monkeypatch):
    monkeypatch.setattr(unlisted, "MOST_ROWS", 500)
    log = ramped(3_000)
    log["kept"] = np.arange(3_000) % 4
    study = study_of({"path": saved(log, form, tmp_path), "keep": "kept > 0"})
    sample = study._stages.data.unlisted
    assert 300 < len(sample.rows) < 450
    days = next(column.values for column in sample.columns if column.name == "sent")
    expected = log.sent[log.kept > 0].str[-2:].astype(int).to_numpy()
    np.testing.assert_array_equal(days, expected[sample.rows])
    assert [each.column for each in study._stages.fitted.diagnostics.omissions] == ["sent"]


def test_awkward_unlisted_columns_fail_no_study(tmp_path):
    log, rows = ramped(2_000), range(2_000)
    odd = log.assign(
        lists=[[row] for row in rows],
        empty=None,
        huge=[1e308 * (row % 2) for row in rows],
        infinite=np.inf,
        wait=pd.to_timedelta(rows, unit="s"),
        raw=[bytes([255, row % 256]) for row in rows],
    )
    odd.to_parquet(tmp_path / "log.parquet")
    mixed = odd.assign(things=[object() if row % 2 else row for row in rows])
    twice = pd.concat([log, log.sent], axis=1)
    for source in mixed, twice, str(tmp_path / "log.parquet"):
        assert omissions(source) == [("users", "sent")]


def test_a_damaged_unlisted_column_fails_no_study(tmp_path):
    pyarrow.parquet.write_table(
        pa.Table.from_pandas(ramped(2_000)), path := tmp_path / "log.parquet"
    )
    chunk = pyarrow.parquet.read_metadata(path).row_group(0).column(3)
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset : chunk.data_page_offset + 12] = b"\xff" * 12
    path.write_bytes(content)
    assert omissions(str(path)) == []


def tallied(name="count", features=("shop",)):
    log = mediated().assign(shop=np.arange(12_000) % 6, browsed=0)
    return log.groupby(["g", *features, "arm", "r"]).size().rename(name).reset_index()


@pytest.mark.parametrize("name", ["count", "how_many"])
@pytest.mark.parametrize("listed", [["shop"], []])
def test_a_table_of_counts_is_named(name, listed):
    answer = study_of(tallied(name), *listed).answer()
    assert answer.heading.endswith("but the rows look like counts")
    assert f"`count: {name}`" in answer.lead
    mended = study_of(tallied(name), *listed, count=name).answer()
    assert (mended.heading, mended.warnings) == ("unfair in what the campaign adds", ())


def test_a_table_of_mean_rewards_is_named():
    log = mediated().assign(shop=np.arange(12_000) % 10)
    means = log.groupby(["g", "shop", "arm"]).r.agg(r="mean", n="size").reset_index()
    assert omissions(means, "shop") == [("count", "n")]


def test_a_ramp_up_is_seen_in_a_table_of_counts():
    assert omissions(ramped().value_counts().reset_index(), count="count") == [("users", "sent")]


@pytest.mark.parametrize("name", ["user_id", "who"])
def test_users_repeated_by_a_join_are_named(name, monkeypatch):
    users = mediated(1_500).drop(columns="browsed").assign(**{name: np.arange(1_500)})
    log = users.loc[users.index.repeat(np.random.default_rng(0).integers(1, 8, 1_500))]
    monkeypatch.setattr(unlisted, "MOST_ROWS", 2_000)
    answer = study_of(log).answer()
    assert f"`cluster: {name}`" in answer.lead
    # Copies of m rows have the design effect E[m²] / E[m], which is 5 here.
    assert float(re.search(r"about (\S+) times", answer.warnings[0])[1]) == pytest.approx(
        2.2, abs=0.2
    )
    assert omissions(log, cluster=name) == []


def test_sites_that_share_an_arm_are_named_and_others_are_not():
    rng = np.random.default_rng(0)
    site, g = rng.integers(60, size=4_000), rng.integers(2, size=4_000)
    log = pd.DataFrame(
        {"g": g, "site": site, "r": rng.normal(size=60)[site] + rng.normal(size=4_000)}
    )
    assert omissions(log.assign(arm=rng.integers(2, size=60)[site])) == [("cluster", "site")]
    assert omissions(log.assign(arm=rng.integers(2, size=4_000))) == []


def test_the_age_behind_an_age_group_is_no_id():
    rng = np.random.default_rng(0)
    age, arm = rng.integers(18, 80, 4_000), rng.integers(2, size=4_000)
    assert not omissions(
        pd.DataFrame({"g": age > 50, "age": age, "arm": arm, "r": coin(rng, age / 90)})
    )


@pytest.mark.slow
def test_clean_logs_seldom_raise_an_alarm():
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "false_alarms.py"))
    found = [benchmark["alarms"](*benchmark["clean_log"](seed, 10_000)) for seed in range(60)]
    assert sum(map(bool, found)) <= 3, found


@pytest.mark.parametrize(
    ("file", "group", "arm", "reward", "expected"),
    [
        ("swap/hillstrom", "zip_code", "segment", "visit", []),
        ("swap/open-bandit-random-men", "user_feature_0", "item_id", "click", []),
        ("experiments/resumes", "race", None, "received_callback", []),
        ("experiments/legislators", "leg_black", "treat_out", "responded", []),
        ("experiments/starbucks", "V1", "Promotion", "purchase", []),
        (
            "experiments/schools",
            "is.female",
            "treatment",
            "outcome.test.score",
            [("cluster", "school")],
        ),
    ],
)
def test_real_experiments_raise_only_true_alarms(shared, file, group, arm, reward, expected):
    keys = {"users": [group], "sensitive": group, "arms": arm, "reward": reward, "control": None}
    assert omissions(str(shared / f"{file}.csv"), **keys) == expected


@pytest.mark.slow
def test_the_command_gives_both_verdicts(tmp_path):
    mediated().to_csv(tmp_path / "log.csv", index=False)
    keys = KEYS | {"log": "log.csv", "users": ["g", "browsed"], "thresholds": [0.06]}
    del keys["name"]
    (tmp_path / "s.yaml").write_text(json.dumps(keys))
    printed = " ".join(fairbandit(tmp_path, "verdict", "s.yaml").split())
    assert "but unfair if browsed was measured after the option was chosen" in printed
    assert printed.count("The verdict turns on 'browsed'") == 1
