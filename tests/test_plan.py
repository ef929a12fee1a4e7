"""What each job's digest covers. tests/workflow/test_reruns.py has Snakemake act on them."""

import ast
import importlib.util
import os

import pytest

from fairbandit.bandit.batches import blocks
from fairbandit.paths import PACKAGE
from fairbandit.runner.plan import KEYS, Plan
from fairbandit.support import fingerprint

STUDY = "extends: adult-video\n"
LEARNING = {"binarize", "sample", "graph", "cpts", "separator", "compile"}
SHOWN = {"figures", "ablation"}
# From the lowest up. A module imports only from its own layer and from lower ones.
LAYERS = ("causal", "study", "data", "bandit", "offline")


def digests(folder, text="", **config):
    (folder / "mine.yaml").write_text(STUDY + text)
    plan = Plan({"studies": [str(folder / "mine.yaml")], **config})
    return {step: plan.digest(step, "mine") for step in KEYS}


def changed(folder, text="", **config):
    before, after = digests(folder), digests(folder, text, **config)
    return {step for step in KEYS if before[step] != after[step]}


@pytest.mark.parametrize(
    "config",
    [{"thresholds": [0.25]}, {"trials": 40}, {"rounds": 10}, {"policies": ["d-ts"]}],
    ids=str,
)
def test_the_experiment_is_no_concern_of_learning(config, tmp_path):
    steps = changed(tmp_path, **config)
    assert steps.isdisjoint(LEARNING)
    assert steps >= {"simulate", "aggregate"}


@pytest.mark.parametrize("text", ["title: New", "description: New", "reward: {label: New}"])
def test_a_caption_only_redraws(text, tmp_path):
    assert changed(tmp_path, text) == SHOWN


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("item_table: {keep: views > 1}", "binarize"),
        ("seed: 1", "sample"),
        ("reward: {noise: 0.2}", "sample"),
        ("graph: {alpha: 0.05}", "graph"),
        ("smoothing: 2", "cpts"),
        ("safe: none", "compile"),
    ],
)
def test_a_key_reaches_the_step_that_reads_it(text, step, tmp_path):
    assert step in changed(tmp_path, text)


def test_a_step_cannot_read_a_key_that_its_digest_leaves_out():
    with pytest.raises(AttributeError):
        _ = Plan({}).view("graph", "adult-video").thresholds


def test_a_file_counts_as_changed_also_when_an_older_one_takes_its_place(tmp_path):
    (file := tmp_path / "adult.csv").write_text("a")
    plan = Plan({"sources": {"adult": {"path": str(file)}}})
    before = plan.digest("fetch", "adult")
    file.write_text("b")
    os.utime(file, (1, 1))
    assert plan.digest("fetch", "adult") != before


def test_an_edit_beside_a_users_class_counts(tmp_path):
    text = "policies: [{name: mine, class: 'mine.py:Mine'}]"
    (tmp_path / "mine.py").write_text("from helper import Mine")
    (tmp_path / "helper.py").write_text("class Mine: ...")
    before = digests(tmp_path, text)
    (tmp_path / "helper.py").write_text("class Mine: pass")
    assert digests(tmp_path, text)["simulate"] != before["simulate"]


@pytest.mark.parametrize("batch", [1, 400_000, 10**9])
def test_batches_hold_every_block_of_every_policy_once(batch):
    plan = Plan({"studies": ["job-ads"], "trials": 25, "batch": batch})
    jobs, study = plan.batches("job-ads"), plan.studies["job-ads"]
    packed = [(block, p.name) for job in jobs for block, policies in job.items() for p in policies]
    assert packed == [(block, p.name) for block in blocks(25) for p in study.policies]
    assert (len(jobs) == 1) == (batch == 10**9)


def imports_of(module):
    path = PACKAGE.joinpath(*module.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            if node.module.startswith("fairbandit") and is_package(node.module):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from filter(importlib.util.find_spec, names)


def is_package(module):
    return PACKAGE.joinpath(*module.split(".")[1:]).is_dir()


def modules():
    files = (path.relative_to(PACKAGE.parent) for path in PACKAGE.rglob("*.py"))
    return [".".join(file.with_suffix("").parts) for file in files if file.stem != "__init__"]


def test_a_digest_of_code_follows_every_import():
    for module in modules():
        own = {name for name in imports_of(module) if name.startswith("fairbandit.")}
        assert own <= fingerprint.imported_by(module), module


def test_stored_trials_depend_on_every_kernel_and_on_no_figure():
    covered = fingerprint.imported_by("fairbandit.bandit.simulation", "fairbandit.bandit.blocks")
    assert covered >= {name for name in modules() if ".kernel." in name}
    assert not [name for name in covered if ".report" in name]


def test_imports_run_one_way():
    for module in modules():
        if (layer := module.split(".")[1]) in LAYERS:
            higher = (*LAYERS[LAYERS.index(layer) + 1 :], "report", "steps", "plan", "api")
            banned = ("snakemake", *(f"fairbandit.{name}" for name in higher))
            assert not [name for name in imports_of(module) if name.startswith(banned)], module
