"""No row, group or label of a log is lost in silence."""

import numpy as np
import pandas as pd
import pytest

from fairbandit.config.parts import Feature, TableSpec
from fairbandit.config.schema import StudySpec
from fairbandit.data.binning import MISSING
from fairbandit.data.log import read_log
from fairbandit.data.rows import count_table
from fairbandit.errors import FairbanditError
from fairbandit.io.archive import content_digest
from fairbandit.io.table import Labels, Numbers

ROWS = 600
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "group": np.tile(["a", "b", "c"], ROWS // 3),
        "age": RNG.integers(18, 70, ROWS),
        "offer": RNG.choice(["none", "mail"], ROWS),
        "bought": RNG.integers(2, size=ROWS),
    }
)
ROLES = {"users": ["group", "age"], "sensitive": "group", "arms": ["offer"], "reward": "bought"}
IS_C = FRAME.group == "c"


@pytest.fixture
def read(tmp_path):
    def read(rows, table=(), **keys):
        text = rows.to_csv(index=False) if isinstance(rows, pd.DataFrame) else rows
        (path := tmp_path / "log.csv").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        keys = {"name": "x", "policies": "ucb", "log": {"path": path, **dict(table)}} | ROLES | keys
        return read_log(StudySpec.parse(keys, "study"), {})

    return read


def named(log, name):
    return np.array(log.variables[name].levels)[log.codes[name]].tolist()


def test_a_clean_log_is_read_whole_and_without_a_word(read, caplog):
    log = read(FRAME)
    assert (log.dropped, log.losses, log.cautions, caplog.messages) == ({}, (), (), [])
    assert log.raw["age"].values.tolist() == FRAME.age.tolist()
    assert log.reward.tolist() == FRAME.bought.tolist()
    assert [log.arm_labels(arm)["offer"] for arm in log.arm] == FRAME.offer.tolist()


@pytest.mark.parametrize("name", ["group", "age", "offer"])
def test_an_empty_feature_is_a_level_and_its_row_stays(name, read):
    log = read(FRAME.assign(**{name: FRAME[name].mask(IS_C)}))
    assert (len(log), log.variables[name].levels[-1]) == (ROWS, MISSING)
    assert [level == MISSING for level in named(log, name)] == IS_C.tolist()


def test_blank_rewards_stay_blank_until_the_study_settles_them(read):
    blank = IS_C & (FRAME.bought == 0)
    rows = FRAME.assign(bought=FRAME.bought.mask(blank))
    assert np.isnan(read(rows).reward).tolist() == blank.tolist()
    filled = read(rows, reward={"name": "bought", "blank": 0})
    assert (filled.reward.tolist(), filled.filled) == (FRAME.bought.tolist(), blank.sum())
    dropped = read(rows, reward={"name": "bought", "blank": "drop"})
    assert [(loss.group, loss.rows) for loss in dropped.losses] == [("c", blank.sum())]
    assert (
        f"unevenly by group ({blank.sum()}: no value for bought): 'c' lost" in dropped.cautions[0]
    )


@pytest.mark.parametrize(
    ("rows", "keys", "said"),
    [
        (FRAME, {"table": {"keep": 'group != "c"'}}, "Every row with group = 'c' was dropped"),
        (FRAME.assign(p=np.where(IS_C, None, 0.5)), {"propensity": "p"}, "200: no value for p"),
        (FRAME, {"table": {"keep": 'group != "c" or age > 40'}}, "dropped unevenly by group"),
        (FRAME.assign(n=np.where(IS_C, 0, FRAME.index)), {"table": {"id": "n"}}, "repeated n"),
        (FRAME.to_csv(index=False).replace("\nc,", "\nc, mixed,", 90), {}, "'c' lost 90 of 200"),
        (FRAME.to_csv(index=False).replace("\nc,", "\nc, mixed,"), {}, "broken row is line 4 of"),
        (FRAME.assign(p=[None] * 60 + [0.5] * 540), {"propensity": "p"}, "'a' lost 20 of 200"),
    ],
    ids=["keep", "propensity", "uneven", "id", "broken", "unreadable", "many"],
)
def test_rows_that_one_group_loses_are_named(rows, keys, said, read, caplog):
    (caution,) = read(rows, **keys).cautions
    assert said in caution and caution in caplog.messages


def test_rows_that_all_groups_lose_by_choice_are_only_counted(read):
    log = read(FRAME, {"keep": "age > 40"})
    lost = FRAME.group[FRAME.age <= 40].value_counts().to_dict()
    assert ({loss.group: loss.rows for loss in log.losses}, log.cautions) == (lost, ())


def test_a_table_of_users_says_which_group_it_loses(tmp_path, caplog):
    FRAME.assign(age=FRAME.age.mask(IS_C)).to_csv(path := tmp_path / "users.csv", index=False)
    count_table(path, TableSpec(path=path), {"group": Feature(), "age": Feature()}, "group")
    assert "Every row with group = 'c' was dropped (200: no value for age)" in caplog.text


@pytest.mark.parametrize("footer", ["Total,,,300", ",26000,,300", "Total,,,3\n,,,\nSource: CRM,,,"])
def test_what_a_spreadsheet_has_below_the_table_is_no_group(footer, read):
    log = read(FRAME.to_csv(index=False) + footer)
    assert (len(log), log.variables["group"].levels, log.cautions) == (ROWS, tuple("abc"), ())


def test_a_brand_called_total_keeps_its_last_row(read):
    brand = pd.DataFrame({"brand": np.where(FRAME.index % 100 == 99, "Total", "Other")})
    assert len(read(brand.join(FRAME))) == ROWS


@pytest.mark.parametrize(
    "codes",
    [
        ["1234567890123456781", "1234567890123456782", "2234567890123456781"],
        ["1234567890123456", "2234567890123457"],
        ["007", "07", "7"],
        [f"{number:02}" for number in range(12)],
        ["1 234 567 890 123 456 781", "1 234 567 890 123 456 782"],
        [str(number) for number in range(1, 51)],
    ],
)
def test_groups_keep_their_codes_as_written(codes, read):
    log = read(FRAME.assign(group=(written := codes * (ROWS // len(codes)))))
    assert (named(log, "group"), log.cautions) == (written, ())


def test_keep_tells_long_ids_apart(read):
    shop = ["1234567890123456781", "1234567890123456782"] * (ROWS // 2)
    assert len(read(FRAME.assign(shop=shop), {"keep": f'shop == "{shop[0]}"'})) == ROWS // 2
    with pytest.raises(FairbanditError, match="shop"):
        read(FRAME.assign(shop=shop), {"keep": f"shop > {shop[0]}"})


def test_default_bins_of_a_sensitive_attribute_are_named(read):
    log = read(FRAME, sensitive=["group", "age"])
    assert log.sensitive == ("group", "age")
    assert f"its quartiles: {', '.join(log.variables['age'].levels)}." in log.cautions[0]


@pytest.mark.parametrize(
    ("labels", "expected", "said"),
    [
        (["yes", "no", "yes.", "No."], [1, 0, 1, 0], "'yes.' counts as a success"),
        (["yes", "no", "Y", "no"], [1, 0, 0, 0], "'no', 'Y' as failures"),
        (["yes", "no", "NULL", ""], [1, 0, np.nan, np.nan], None),
    ],
)
def test_the_labels_of_a_reward(labels, expected, said, read):
    log = read(FRAME.assign(bought=labels * 150), reward={"name": "bought", "success": "YES"})
    np.testing.assert_array_equal(log.reward, expected * 150)
    assert log.success == "yes"
    assert said in log.cautions[0] if said else not log.cautions


def test_a_label_in_two_encodings_is_reported(read):
    text = FRAME.assign(group=FRAME.group.replace("a", "Zürich")).to_csv(index=False)
    log = read(text.encode() + text.encode("cp1252"))
    assert "is read as windows-1252" in log.cautions[0] and "has both" in log.cautions[1]


@pytest.mark.parametrize(
    ("name", "values", "looks"),
    [
        ("n", np.arange(ROWS) + 1000, "an id"),
        ("n", RNG.integers(10**11, 10**12 / 2, ROWS), "an id"),
        ("n", [f"u{number:x}" for number in range(ROWS)], "an id"),
        ("userId", RNG.integers(200, size=ROWS), "an id"),
        ("n", 1_780_000_000_000 + 60_000 * RNG.integers(9999, size=ROWS), "a date"),
        ("n", pd.date_range("2026-01-01", periods=30).repeat(20), None),
        ("n", pd.date_range("2026-01-01", periods=ROWS, freq="min"), "a date"),
        ("income", RNG.integers(20_000, 200_000, ROWS), None),
        ("paid", RNG.integers(300, size=ROWS), None),
        ("score", RNG.normal(size=ROWS), None),
    ],
)
def test_an_id_or_a_time_listed_as_a_feature(name, values, looks, read):
    cautions = read(FRAME.assign(**{name: values}), users=["group", name]).cautions
    assert f"{name!r} looks like {looks}" in cautions[0] if looks else not cautions


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [
        ("p", 0, "holds 0 on line 9"),
        ("p", 50, "holds 50 on line 9"),
        ("bought", 1e300, "on line 9"),
    ],
)
def test_an_extreme_value_is_refused_with_its_line(column, value, said, read):
    rows = FRAME.assign(p=0.5, bought=FRAME.bought * 1.0)
    rows.loc[7, column] = value
    rows.loc[3, "p"] = None  # Dropping an earlier row must not shift the line.
    with pytest.raises(FairbanditError, match=said):
        read(rows, propensity="p")


def test_a_reward_of_ones_and_blanks_is_told_its_cure(read):
    with pytest.raises(FairbanditError, match=r"set `reward\.blank: 0`"):
        read(FRAME.assign(bought=FRAME.bought.replace(0, None)))


def test_no_code_depends_on_the_order_of_the_rows(read):
    rows = FRAME.assign(home=RNG.choice([None, *(f"h{n}" for n in range(40))], ROWS))

    def content(log):
        return content_digest(sorted(zip(log.cluster, log.arm, *log.codes.values(), strict=True)))

    log = read(rows, cluster="home")
    assert content(log) == content(read(rows[::-1], cluster="home"))
    assert log.cluster.max() + 1 == rows.home.nunique() + rows.home.isna().sum()


def test_a_log_without_arms_has_one_and_a_wide_one_is_not_refused(read):
    wide = pd.DataFrame(RNG.normal(size=(ROWS, 40))).add_prefix("u")
    log = read(FRAME.join(wide), users=["group", *wide], arms=None)
    assert (log.arms.shape, log.items.counts.tolist()) == ((1, 0), [ROWS])


def test_new_values_get_the_levels_of_the_old_ones(read):
    users = {"group": {"groups": {"b": "a"}, "other": "rest"}, "age": {"cuts": [30, 99.5]}}
    group, age = map(read(FRAME, users=users).binnings.get, users)
    assert [age.code(x) for x in (30, "30.5", 100, None, "<=30", "old")] == [0, 1, -1, -1, 0, -1]
    assert age.codes(Numbers(np.array([30, 31, 100, np.nan]))).tolist() == [0, 1, -1, -1]
    assert group.codes(Labels(np.array([0, 1, -1]), (" A", "new"))).tolist() == [1, 0, -1]
