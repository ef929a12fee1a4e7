"""The words after `fairbandit run`, `check` and `verdict`, and the Snakemake command they lead to.

Snakemake would read every config value as YAML does, and takes no dots in a key. So the config
files and assignments are merged here, and Snakemake gets the result as one `--config`. Its parser
is slow to import, and is asked only where the words alone leave a doubt.
"""

import io
import itertools
import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple

from fairbandit.config.config import packed
from fairbandit.config.yaml_file import merged, nested, parse_yaml, read_yaml
from fairbandit.errors import FairbanditError
from fairbandit.paths import BUNDLED_STUDIES

_CONFIG_FILES, _ASSIGNMENTS = ("--configfile", "--configfiles"), ("--config", "-C")
_CORES = ("--cores", "--jobs", "--executor", "-c", "-j", "-e")
_STUDY_KEYS = {"users", "extends", "random"}  # Every study has one of them, and no config has.


class Profile(NamedTuple):
    """What the user's Snakemake profiles set, whether named by an option or by the environment."""

    options: Sequence[str] = ()  # Such as `--cores`.
    config: dict[str, Any] | None = None


def separate_studies(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The studies among a command's words, and the options, which may come in any order.

    Any word before the first option is a study. After it, a study is a YAML file or the name of a
    bundled study, unless it is an option's value. Other words are Snakemake's targets.
    """
    studies, options, option = list[str](), list[str](), ""
    for before, word in itertools.pairwise(["", *words]):
        option = word.partition("=")[0] if word.startswith("-") else option
        is_study = not word.startswith("-") and (not option or _is_study(word, option, before))
        (studies if is_study else options).append(word)
    return studies, options


def _is_study(word: str, option: str, before: str) -> bool:
    is_yaml = word.lower().endswith((".yaml", ".yml"))
    if not (is_yaml or word in (file.stem for file in BUNDLED_STUDIES.glob("*.yaml"))):
        return False
    if option in _ASSIGNMENTS:
        return "=" not in word
    if option in _CONFIG_FILES:  # It takes any number of files.
        return before != option and (not is_yaml or bool(_STUDY_KEYS & {*read_yaml(Path(word))}))
    return not (before == option and _needs_value(option))


def _needs_value(option: str) -> bool:
    from snakemake.cli import get_argument_parser

    try:
        with redirect_stderr(io.StringIO()):
            get_argument_parser().parse_known_args([option])
    except SystemExit:
        return True
    return False


def snakemake_command(
    workflow: Path, studies: list[str], options: list[str], config_file: Path | None
) -> list[str]:
    """The command that runs `studies`. Our defaults yield to `options`, and to any profile."""
    options = _with_bundled_profile(options, workflow)
    rest = _split(options)[2]
    if not any(word.startswith("--workflow-profile") for word in rest):
        rest = ["--workflow-profile=none", *rest]  # A checkout's would differ from an install's.
    profile = _profile(rest)
    config = _without_nulls(packed(gather_config(studies, options, config_file, profile.config)[0]))

    def given(*flags: str) -> bool:
        return any(word.startswith(flags) for word in (*rest, *profile.options))

    command = [sys.executable, "-P", "-m", "snakemake"]
    if settings := [f"{key}={_as_yaml(value)}" for key, value in config.items()]:
        command += ["--config", *settings]
    if not given("--scheduler"):
        command += ["--scheduler", "greedy"]  # The default starts a solver at every turn.
    if not given("--max-checksum-file-size"):
        command += ["--max-checksum-file-size", "0"]  # Or each output rereads all of its inputs.
    if not given(*_CORES):
        command += ["--cores", "all"]
    return [*command, "--snakefile", str(workflow / "Snakefile"), "--rerun-incomplete", *rest]


def _with_bundled_profile(options: list[str], workflow: Path) -> list[str]:
    """`--profile slurm` means ours, unless the current folder has a profile of that name."""
    words = [x for w in options for x in (w.split("=", 1) if w.startswith("--profile=") else [w])]
    for at, (flag, name) in enumerate(itertools.pairwise(words), 1):
        if (flag, name) == ("--profile", "slurm") and not any(Path(name).glob("config*.yaml")):
            words[at] = str(workflow / "config" / "slurm")
    return words


def _profile(options: list[str]) -> Profile:
    """Snakemake lets `--config` replace a profile's whole `config`, so ours must include that."""
    named = [word for word in options if "profile" in word and word != "--workflow-profile=none"]
    if not (named or os.environ.get("SNAKEMAKE_PROFILE")):
        return Profile()
    from snakemake.cli import parse_args

    try:
        with redirect_stderr(io.StringIO()):
            parser, found = parse_args(options)
    except (Exception, SystemExit):  # Snakemake itself is about to say what is wrong.
        return Profile()
    sources = parser.get_source_to_settings_dict()
    keys = (
        key for source in sources if source.startswith("config_file") for key in sources[source]
    )
    assignments = [_unquoted(assignment) for assignment in found.config or ()]
    return Profile(
        [f"--{key}" for key in keys], _laid_over({}, found.configfile or (), assignments)
    )


def _unquoted(assignment: str) -> str:
    """A profile's `seed: "1"` comes as `seed='1'`."""
    key, _, text = assignment.partition("=")
    with suppress(FairbanditError):
        text = parse_yaml(text, key) if text.startswith(("'", '"')) else text
    return f"{key}={text}"


def gather_config(
    studies: list[str],
    options: list[str],
    config_file: Path | None,
    of_profile: dict[str, Any] | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """The whole config with every value as text, and the options that are not about the config.

    Later ones win: `config_file`, a profile, `--configfile`, `--config`, and `studies`.
    """
    files, assignments, rest = _split(options)
    config = merged(read_yaml(config_file) if config_file else {}, of_profile or {})
    return _laid_over(config, files, assignments) | ({"studies": studies} if studies else {}), rest


def _laid_over(
    config: dict[str, Any], files: Sequence[str | Path], assignments: Sequence[str]
) -> dict[str, Any]:
    for change in (*(read_yaml(Path(file)) for file in files), *map(_assigned, assignments)):
        config = merged(config, change)
    return config


def _split(options: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The values of `--configfile`, those of `--config`, and everything else."""
    files, assignments, rest = list[str](), list[str](), list[str]()
    lists = dict.fromkeys(_CONFIG_FILES, files) | dict.fromkeys(_ASSIGNMENTS, assignments)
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
        raise FairbanditError(f"--config takes KEY=VALUE, as in trials=100, not {assignment!r}.")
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
