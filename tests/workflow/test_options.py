"""The words after `fairbandit run`, and what a profile or the environment adds to them."""

import json
import re
import tomllib

import pytest
from snakemake.cli import parse_args, parse_config

from commands import fairbandit
from fairbandit.cli.snakemake_options import separate_studies, snakemake_command
from fairbandit.io import fingerprint
from fairbandit.paths import WORKFLOW
from small_study import prepare


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    (tmp_path / "a.yaml").write_text("extends: job-ads")
    (tmp_path / "c.yaml").write_text("seed: 3\nrounds: 30")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "config.yaml").write_text(
        "cores: 1\nconfigfile: c.yaml\n"
        "config: {trials: 7, seed: '4', sources: {adult: {path: b.csv}}, thresholds: [0.1]}"
    )
    return tmp_path


@pytest.mark.parametrize(
    "marked",
    [
        "<a.yaml> <other> --cores 2",
        "--cores 2 <a.yaml> <missing.yml>",
        "-c2 <job-ads> -n <a.yaml>",
        "-np <job-ads> --cores=2 results/report.html graphs",
        "--config trials=2 studies=a.yaml <a.yaml>",
        "--configfile c.yaml c.yaml <a.yaml> <job-ads>",
        "--until graph <a.yaml> --quiet <job-ads>",
        "--directory job-ads <job-ads> --profile mine/config.yaml",
    ],
)
def test_studies_and_options_come_in_any_order(marked):
    studies, options = separate_studies(re.sub("[<>]", "", marked).split())
    assert studies == re.findall("<(.*?)>", marked)
    assert options == re.sub("<.*?>", "", marked).split()


def as_snakemake_sees(*options):
    found = parse_args(snakemake_command(WORKFLOW, ["a.yaml"], list(options), None)[4:])[1]
    return found.cores, parse_config(found.config)


@pytest.mark.parametrize("by_variable", [False, True])
def test_a_profile_keeps_its_config_and_its_cores_unless_told_otherwise(by_variable, monkeypatch):
    named = () if by_variable else ("--profile", "mine")
    if by_variable:
        monkeypatch.setenv("SNAKEMAKE_PROFILE", "mine")
    config = {"trials": 7, "seed": 4, "rounds": 30, "thresholds": ["0.1"]}
    config |= {"sources": {"adult": {"path": "b.csv"}}, "studies": ["a.yaml"]}
    assert as_snakemake_sees(*named) == (1, config)
    overridden = as_snakemake_sees(*named, "-c3", "--config", "trials=9")
    assert overridden == (3, config | {"trials": 9})


def test_a_profile_without_cores_gets_them_all(folder):
    (folder / "mine" / "config.yaml").write_text("keep-going: true")
    assert as_snakemake_sees("--profile", "mine")[0] == as_snakemake_sees()[0] >= 1


def test_each_library_that_can_change_a_result_is_in_the_digests():
    project = tomllib.loads((WORKFLOW / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    plumbing = "jinja2 matplotlib platformdirs pydantic pyyaml requests snakemake tenacity urllib3"
    assert needed - {*plumbing.split(), "threadpoolctl"} == set(fingerprint.LIBRARIES)


def test_a_run_does_without_a_usable_cache_and_records_its_libraries(folder):
    words = ("run", "--cores", 1, "results/provenance.json", "small.yaml")
    said = fairbandit(prepare(folder), *words, XDG_CACHE_HOME=folder / "a.yaml")
    assert "cannot be written" in said and "Set XDG_CACHE_HOME" in said
    record = json.loads((folder / "results" / "provenance.json").read_bytes())
    assert list(record["studies"]) == ["small"]
    assert {"scikit-learn", *fingerprint.LIBRARIES} <= record["versions"].keys()
