"""The Snakemake command line behind `fairbandit run`."""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

from fairbandit.config.config import packed
from fairbandit.config.yaml_file import merged, nested, parse_yaml, read_yaml
from fairbandit.errors import FairbanditError

_CORES = ("--cores", "--jobs", "--profile", "--executor", "-c", "-j", "-e")


def snakemake_command(
    workflow: Path, studies: list[str], options: list[str], config_file: Path | None
) -> list[str]:
    config, rest = gather_config(studies, options, config_file)

    def given(flags: tuple[str, ...]) -> bool:
        return any(word.startswith(flags) for word in rest)

    rest = [part for w in rest for part in (w.split("=", 1) if w.startswith("--profile=") else [w])]
    for i, (flag, name) in enumerate(itertools.pairwise(rest)):
        if (flag, name) == ("--profile", "slurm") and not any(Path(name).glob("config*.yaml")):
            rest[i + 1] = str(workflow / "config" / "slurm")
    command = [sys.executable, "-P", "-m", "snakemake"]
    config = _without_nulls(packed(config))
    if settings := [f"{key}={_as_yaml(value)}" for key, value in config.items()]:
        command += ["--config", *settings]
    if not given(("--scheduler",)):
        command += ["--scheduler", "greedy"]  # The default starts a solver at every turn.
    if not given(("--max-checksum-file-size",)):
        command += ["--max-checksum-file-size", "0"]  # Or each output rereads all of its inputs.
    if not given(_CORES):
        command += ["--cores", "all"]
    if not given(("--workflow-profile",)):
        command += ["--workflow-profile", "none"]  # A checkout's would differ from an install's.
    return [*command, "--snakefile", str(workflow / "Snakefile"), "--rerun-incomplete", *rest]


def gather_config(
    studies: list[str], options: list[str], config_file: Path | None
) -> tuple[dict[str, Any], list[str]]:
    """Config files and `--config` as one config, every value as text; and the other options."""
    files, assignments, rest = _split(options)
    config: dict[str, Any] = {}
    for file in ([config_file] if config_file else []) + list(map(Path, files)):
        config = merged(config, read_yaml(file))
    for assignment in assignments:
        config = merged(config, _assigned(assignment))
    return config | ({"studies": studies} if studies else {}), rest


def _split(options: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The values of `--configfile`, those of `--config`, and everything else."""
    files, assignments, rest = list[str](), list[str](), list[str]()
    lists = {
        "--configfile": files,
        "--configfiles": files,
        "--config": assignments,
        "-C": assignments,
    }
    current = rest
    for word in options:
        flag, equals, value = word.partition("=")
        if word.startswith("-"):
            current = lists.get(flag, rest)
        if current is rest or not word.startswith("-"):
            current.append(word)
        elif equals:
            current.append(value)
    return files, assignments, rest


def _assigned(assignment: str) -> dict[str, Any]:
    dotted, equals, text = assignment.partition("=")
    if not equals:
        raise FairbanditError(
            f"--config takes KEY=VALUE, not {assignment!r}. Name studies before any option."
        )
    *outer, key = dotted.split(".")
    if text.startswith(("[", "{")):  # With its key, since that decides how some values are read.
        text = parse_yaml(f"{json.dumps(key)}: {text}", f"--config {dotted}")[key]
    return nested([*outer, key], text)


def _without_nulls(value: Any) -> Any:
    """Snakemake would read them as the text `null`."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return value


def _as_yaml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
