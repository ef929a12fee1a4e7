"""The order of imports, the names of classes, and what a digest of code covers."""

import ast
import importlib.util
import subprocess
import sys
from collections import Counter

from fairbandit.io import fingerprint
from fairbandit.paths import PACKAGE
from fairbandit.runner.jobs import STEPS

# From the lowest up. A module imports only from its own layer and from lower ones.
LAYERS = [
    "errors",
    "catalogue",
    "limits",
    "paths",
    "arrays",
    "randomness",
    "causal",
    "io",
    "config",
    "data",
]
LAYERS += ["bandit", "estimation", "fairness"]
LAYERS += ["policy_learning", "studies", "report", "deployment", "runner", "api", "cli", "__main__"]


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
    covered = fingerprint.imported_by("fairbandit.bandit.simulation")
    kernels = {name for name in modules() if ".kernel." in name}
    assert kernels - covered == {"fairbandit.bandit.kernel.propensities"}  # No trial runs it.
    assert not [name for name in covered if ".report" in name]


def test_only_the_last_stages_depend_on_a_figure():
    for stage in STEPS.keys() - {"figures", "report"}:
        covered = fingerprint.imported_by(f"fairbandit.runner.jobs.{stage}")
        assert "fairbandit.report.style" not in covered, stage


def test_the_jobs_of_small_steps_import_no_heavy_library():
    stages = ", ".join(
        f"fairbandit.runner.jobs.{x}" for x in ("sources", "data", "causal", "bandit")
    )
    code = f"import sys, {stages}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "matplotlib", "pandas", "sklearn", "causallearn", "requests"} & {*loaded}


def test_imports_run_one_way():
    for module in modules():
        layer = LAYERS.index(module.split(".")[1])
        for name in imports_of(module):
            if name.startswith("fairbandit."):
                assert LAYERS.index(name.split(".")[1]) <= layer, (module, name)
            elif name.startswith("snakemake"):
                assert layer >= LAYERS.index("runner"), module


def test_a_class_name_means_one_thing():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []
