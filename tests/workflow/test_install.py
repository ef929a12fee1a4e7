"""The installed tool, and the workflow as another Snakefile's module."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from commands import FAIRBANDIT, command, fairbandit
from fairbandit import __version__
from fairbandit.paths import WORKFLOW


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def source_of(kind, folder):
    """What to give pip: a wheel of the checkout as it stands, or a repository of it."""
    tree = folder / "tree"
    for name in ("workflow", "rules", "config", "resources"):
        shutil.copytree(WORKFLOW / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("Snakefile", "pyproject.toml", "README.md"):
        shutil.copy(WORKFLOW / name, tree)
    if kind == "wheel":
        command(folder, sys.executable, "-m", "pip", "wheel", "--no-deps", tree)
        return next(folder.glob("*.whl"))
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        command(tree, *git, *words)
    return f"git+{tree.as_uri()}"


def install(source, home):
    """In a new environment, which borrows this one's dependencies to save a download."""
    command(home.parent, sys.executable, "-m", "venv", "--without-pip", home)
    pip = (sys.executable, "-m", "pip", "--python", home / "bin" / "python")
    command(home.parent, *pip, "install", "--no-deps", source)
    packages = next(home.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    command(home.parent, "chmod", "-R", "a-w", packages)
    return home / "bin" / "fairbandit"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_install_runs_in_an_empty_folder_and_writes_nowhere_else(kind, tmp_path):
    environment, work, home = (tmp_path / f"my {name}" for name in ("env", "work", "home"))
    tool = install(source_of(kind, tmp_path), environment)
    shutil.rmtree(tmp_path / "tree")
    before = stamps(environment)
    work.mkdir()
    home.mkdir()
    bare = {"PATH": os.defpath, "HOME": home, "XDG_CACHE_HOME": "", "PYTHONPATH": ""}
    bare |= {"XDG_CONFIG_HOME": "", "VIRTUAL_ENV": "", "PYTHONDONTWRITEBYTECODE": ""}
    if kind == "git":
        assert "Next: fairbandit run" in command(work, tool, "init", **bare)
        assert "example: " in command(work, tool, "run", **bare)
    else:
        said = command(work, tool, "run", "--config", "trials=2", "rounds=100", **bare)
        assert "adult-video-biased: " in said
        assert (work / "results" / "paper" / "table2.tex").is_file()
    assert (work / "results" / "report.html").is_file()
    assert stamps(environment) == before
    assert [path.name for path in home.iterdir()] == [".cache"]
    assert {path.name for path in work.iterdir()} <= {"results", ".snakemake", "config"}


@pytest.mark.slow
@pytest.mark.parametrize("resolution", ["highest", "lowest-direct"])
def test_the_wheel_needs_only_what_it_declares(resolution, tmp_path):
    """Without the lock file, whose test and lint tools bring packages of their own."""
    uv, python = (pytest.importorskip("uv").find_uv_bin(), "pip"), tmp_path / "env/bin/python"
    command(tmp_path, sys.executable, "-m", "venv", "--without-pip", "env")
    wheel = source_of("wheel", tmp_path)
    # To uv, only the requirements that it is given itself are direct ones.
    declared = ("-r", "tree/pyproject.toml", "--resolution", resolution)
    command(tmp_path, *uv, "install", "--python", python, *declared, wheel)
    tool, bare = python.with_name("fairbandit"), {"PYTHONPATH": ""}
    command(tmp_path, tool, "init", **bare)
    command(tmp_path, tool, "run", "--cores", 1, "verdicts", **bare)
    said = command(tmp_path, tool, "run", "--report", "report.zip", "--", "verdicts", **bare)
    assert "RuntimeWarning" not in said
    assert any(name.endswith("verdict.csv") for name in ZipFile(tmp_path / "report.zip").namelist())
    command(tmp_path, python, "-W", "error", "-c", "import fairbandit.io.download", **bare)


@pytest.mark.slow
def test_the_workflow_is_a_module_of_another(tmp_path):
    page = (WORKFLOW / "docs" / "library.md").read_text(encoding="utf-8")
    (tmp_path / "Snakefile").write_text(page.partition("```snakemake\n")[2].partition("```")[0])
    command(tmp_path, sys.executable, "-m", "snakemake", "--cores", 2)
    assert "Job ads" in (tmp_path / "fair" / "results" / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("words", [["--version"], ["--help"], ["run", "--help"]], ids=" ".join)
def test_help_and_version_load_no_heavy_library(words, tmp_path):
    variables = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([*FAIRBANDIT, *words], env=variables, capture_output=True, text=True)
    assert (__version__ if "--version" in words else "usage: fairbandit") in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in loaded
    assert loaded.isdisjoint({"numpy", "pydantic", "snakemake"})


def test_init_keeps_what_is_there_and_its_example_passes_the_check(tmp_path):
    fairbandit(tmp_path, "init")
    config = tmp_path / Path("config/config.yaml")
    config.write_text(edited := f"{config.read_text()}trials: 7\n")
    assert "Kept config/config.yaml" in fairbandit(tmp_path, "init")
    assert config.read_text() == edited
    assert "7 trials" in fairbandit(tmp_path, "check")
