"""Every example in a docstring of the package runs, and prints what it shows."""

import doctest
import importlib
import inspect

import pytest

import fairbandit
from fairbandit.paths import PACKAGE

MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_docstrings_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    failed, attempted = doctest.testmod(module, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert attempted and not failed


def test_every_method_of_a_study_has_an_example_and_explains_its_parameters():
    methods = inspect.getmembers(fairbandit.Study, inspect.isfunction)
    for name, function in [("load_study", fairbandit.load_study), *methods]:
        if not name.startswith("_"):
            text = inspect.getdoc(function)
            assert ">>> " in text, name
            headings = {word for line in text.splitlines() for word in line.lstrip("*").split(", ")}
            assert set(inspect.signature(function).parameters) - {"self"} <= headings, name
