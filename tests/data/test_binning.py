import numpy as np
import pandas as pd
import pytest

from fairbandit import FairbanditError
from fairbandit.config.parts import Feature, TableSpec
from fairbandit.data.rows import count_table

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": RNG.integers(18, 70, 500),  # With ties at every cut.
        "spend": RNG.exponential(80, 500).round(2),
        "kids": RNG.choice([0, 1, 2, 10], 500),
        "job": RNG.choice(["admin.", "cook", "nurse", "pilot"], 500),
    }
)


@pytest.fixture
def count(tmp_path):
    def count(content, features, **table):
        path = tmp_path / "rows.csv"
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        rules = {name: Feature.parse(rule, name) for name, rule in features.items()}
        return count_table(path, TableSpec.parse({"path": path, **table}, "table"), rules)

    return count


def as_dict(counts):
    return dict(zip(map(tuple, counts.codes.tolist()), counts.counts.tolist(), strict=True))


def codes_of(labels):
    return pd.factorize(labels, sort=True)[0]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"column": "age", "above": "median"}, FRAME.age > FRAME.age.median()),
        ({"column": "spend", "above": "mean"}, FRAME.spend > FRAME.spend.mean()),
        ({"column": "age", "above": 40}, FRAME.age > 40),
        ({"column": "age", "cuts": [30, 45]}, pd.cut(FRAME.age, [0, 30, 45, 99], labels=False)),
        ({"column": "age", "quantiles": 5}, pd.qcut(FRAME.age, 5, labels=False)),
        ({"column": "spend"}, pd.qcut(FRAME.spend, 4, labels=False)),
        ({"column": ["children", "kids"]}, codes_of(FRAME.kids)),
        ({"column": "age", "as_labels": True}, codes_of(FRAME.age)),
        ({"column": "job"}, codes_of(FRAME.job)),
        (
            {"column": "kids", "values": [10, 2, 1.0, 0]},
            FRAME.kids.map({10: 0, 2: 1, 1: 2, 0: 3}),
        ),
        (
            {"column": "job", "groups": {"z": ["PILOT", " cook"], "a": ["nurse", "admin."]}},
            FRAME.job.isin(["nurse", "admin."]),
        ),
        (
            {"column": "job", "groups": {"air": "pilot", "care": "nurse"}, "other": "rest"},
            FRAME.job.map({"pilot": 1, "nurse": 2}).fillna(0),
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_rule_gives_the_joint_counts_of_plain_pandas(rule, expected, count):
    counts = count(FRAME, {"x": rule, "spend": {"above": 50}})
    oracle = pd.DataFrame({"x": expected, "spend": FRAME.spend > 50}).astype(int)
    assert as_dict(counts) == oracle.value_counts().to_dict()


def test_levels_say_what_they_hold_and_keep_their_numbers_when_one_is_empty(count, caplog):
    (age,) = count("age\n10\n20\n70\n", {"age": {"cuts": [10, 30, 60.5]}}).variables
    assert (age.levels, age.numbers) == (("<=10", "(10, 30]", ">60.5"), (0, 1, 3))
    assert "no row has '(30, 60.5]'" in caplog.text


@pytest.mark.parametrize(
    ("rule", "warning"),
    [
        ({"column": "age", "above": 99}, "'x' comes out constant: it is '<=99' in every row"),
        ({"column": "kids", "quantiles": 9}, "'x' has 4 levels, not 9"),
        (
            {"column": "job", "groups": {"a": ["admin", "cook"]}, "other": "b"},
            "no row has the label 'admin'. Did you mean 'admin.'?",
        ),
    ],
)
def test_a_rule_that_misses_its_aim_is_reported(rule, warning, count, caplog):
    count(FRAME, {"x": rule})
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (
            {"groups": {"a": ["admin.", "cook"], "b": "nurse"}},
            f"rows.csv: 'job' has 'pilot' in {sum(FRAME.job == 'pilot')} rows",
        ),
        ({"values": ["cook", "nurse", "pilot"]}, "'job' has 'admin.' in"),
        ({"groups": {"a": "cook", "b": "Cook"}, "other": "c"}, "'Cook' is in two groups"),
        ({"above": "median"}, "column 'job', line 2"),
    ],
)
def test_labels_that_a_rule_does_not_expect_are_refused(rule, message, count):
    with pytest.raises(FairbanditError, match=message):
        count(FRAME, {"job": rule})


def test_labels_that_look_alike_are_reported(count, caplog):
    assert count("sex\nMale\nFemale\nMale.\n", {"sex": {}}).variables[0].size == 3
    assert "'sex' has both 'Male' and 'Male.'" in caplog.text


MESSY = """\
id,views,kind
a,10,clip
b,?,clip
c,20,

a,30,film
d,0,trailer
e,40,film,extra
f
g,50,Unknown
h,60,film
b,70,film
"""


def test_each_dropped_row_is_counted_once_by_its_cause(count):
    features = {"views": {"above": "median"}, "kind": {"values": ["clip", "film"]}}
    counts = count(MESSY, features, id="id", keep="views > 0", missing="unknown")
    assert counts.dropped == {
        "too few fields": 1,
        "too many fields": 1,
        "no value for views": 1,
        "no value for kind": 2,
        "not views > 0": 1,
        "a repeated id": 1,
    }
    # The median is that of the rows kept: the first `a`, `h`, and the only whole `b`.
    assert counts.variables[0].levels == ("<=60", ">60")
    assert as_dict(counts) == {(0, 0): 1, (0, 1): 1, (1, 1): 1}


def test_keep_compares_labels_and_numbers(count):
    counts = count(FRAME, {"kids": {}}, keep='job != "Pilot" and age >= 30')
    kept = FRAME[(FRAME.job != "pilot") & (FRAME.age >= 30)]
    assert counts.counts.tolist() == kept.kids.value_counts().sort_index().tolist()


def test_a_table_of_which_nothing_is_left_says_why(count):
    with pytest.raises(FairbanditError, match=r"no row is left.*500: not age < 0"):
        count(FRAME, {"age": {}}, keep="age < 0")
