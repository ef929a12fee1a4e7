import math
import random
from contextlib import suppress

import numpy as np
import pytest

from fairbandit import FairbanditError
from fairbandit.causal.network import Variable
from fairbandit.config.formula import Coded, Formula

OPERANDS = {
    "x": np.float64(3),
    "y": np.float64(-2),
    "class": np.float64(5),
    "v0": np.float64(7),
    "größe": np.float64(11),
    "hours-per-week": np.float64(40),
    "max": np.float64(13),
    "job": Coded(Variable("job", ("cook", "x + y", "it's")), np.array(1)),
    "dose": Coded(Variable("dose", ("10", "20"), (10.0, 20.0)), np.array(1)),
}


def value(text):
    return float(Formula(text).evaluate(OPERANDS))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * x", 7),
        ("-x ** 2", -9),
        ("2 ** x ** 2", 512),
        ("x - y - 1", 4),
        ("x / 2", 1.5),
        ("y % x", 1),
        ("1e-3 * x + .5", 0.503),
        ("x +\n y", 1),
        ("y < 0 < x", 1),
        ("y < x < 0", 0),
        ("(x > 0) + (y < 0)", 2),
        ("-(x > 0)", -1),
        ("x and not (y or 0)", 0),
        ("x if y > 0 else (10 if x else 20)", 10),
        ("min(x, y, 0) + max(x) + abs(y)", 3),
        ("log(exp(x)) * sqrt (4)", 6),
        ("class + v0 * größe", 82),
        ("max(max, x)", 13),
        ("`hours-per-week` / `x`", 40 / 3),
        ('job == "x + y"', 1),
        ("""("COOK" != job) + (job == "it's")""", 1),
        ("dose / 2 + (dose == 20) + (dose == '20')", 12),
        ("9 ** 9 ** 9", math.inf),
    ],
)
def test_values(text, expected):
    assert value(text) == pytest.approx(expected)


def random_formula(rng, depth):
    """The text of a random formula, and its value."""
    if not depth:
        return rng.choice([("x", 3), ("y", -2), ("0.5", 0.5), ("0", 0)])
    (a, i), (b, j), (c, k) = (random_formula(rng, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            (f"({a} - {b} * {c})", i - j * k),
            (f"({a} if {b} else {c})", i if j else k),
            (f"({a} <= {b} != {c})", int(i <= j != k)),
            (f"max({a}, -{b}, {c})", max(i, -j, k)),
            (f"({a} or {b} and {c})", int(bool(i or (j and k)))),
        ]
    )


def test_random_formulas():
    rng = random.Random(0)
    for text, expected in (random_formula(rng, 4) for _ in range(300)):
        assert value(text) == pytest.approx(expected), text


def test_names_are_listed_once_in_order_and_labels_are_not_names():
    assert Formula("y * abs(`a b`) + y + 1e5 + (job == 'x')").names == ["y", "a b", "job"]


@pytest.mark.parametrize(
    "text",
    [
        *("", "x +", "x y", "(x", "x = 1", "x; y", "1j", "...", "x @ y", "x << 1", "x in y"),
        *("x.real", "x[0]", "[x]", "{x}", "x, y", "lambda: 1", "(x := 1)", "[x for x in y]"),
        *("f'{x}'", "abs(x, y)", "min()", "min(*x)", "max(x, key=y)", "`x`(1)", "abs(x)(y)"),
    ],
)
def test_only_arithmetic_is_admitted(text):
    with pytest.raises(FairbanditError, match="the formula"):
        Formula(text)


def test_a_formula_is_never_run_as_python(tmp_path):
    target = tmp_path / "written"
    for text in (f"open('{target}', 'w')", f"__import__('os').mkdir('{target}')"):
        with pytest.raises(FairbanditError, match="calls"):
            value(text)
    assert not target.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x ^ 2", r"Write \*\* for a power"),
        ("sqr(x)", "Did you mean 'sqrt'"),
        ("job + 1", 'Compare it with a label: job == "cook"'),
        ("job == 'cok'", "Did you mean 'cook'"),
        ("x + 'cook'", "uses the label 'cook' as a number"),
        ("job < 'cook'", "as a number"),
        pytest.param("9" * 400, "too large", id="huge"),
        pytest.param("x + " * 3000 + "x", "the limit is 10,000", id="long"),
        pytest.param("-" * 9000 + "x", "nested too deeply", id="deep"),
    ],
)
def test_a_refusal_names_the_cure(text, message):
    with pytest.raises(FairbanditError, match=message):
        value(text)


def test_a_comment_does_not_swallow_the_next_line():
    with suppress(FairbanditError):  # To refuse it is safe too.
        assert value("x  # the first term\n+ y") == 1


def test_a_long_sum_needs_no_recursion():
    assert value(" + ".join("x" * 1500)) == 4500
