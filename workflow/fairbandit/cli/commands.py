"""The `fairbandit` command. Heavy imports wait until a command needs them."""

import argparse
import io
import logging
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from fairbandit import __version__
from fairbandit.cli import apply, evaluate, init, loop, verdict
from fairbandit.errors import FairbanditError
from fairbandit.paths import WORKFLOW, user_cache

if TYPE_CHECKING:
    from fairbandit.config.load import Variant
    from fairbandit.runner.plan import Plan

CONFIG = Path("config/config.yaml")
_RUN_HELP = """\
Runs the workflow in the current folder, and writes to results/. Without a study, it runs those of
config/config.yaml if there is one, and else the four bundled studies.

Studies and options may come in any order. The options are Snakemake's, for example:
  --cores 2                             all cores by default
  --config trials=1000 seed=1           config keys; also sources.adult.path=adult.test
  --configfile other.yaml
  --directory out                       write to out/results
  --verbose, --printshellcmds           show Snakemake's account of every job
  --dry-run, --unlock, --report report.zip
  --profile slurm                       submit the batches to Slurm
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` spell, or the process's own. Returns its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words[:1] in (["run"], ["check"], ["verdict"]) and not {"-h", "--help"} & set(words):
            from fairbandit.cli.snakemake_options import separate_studies

            if words[0] == "verdict":
                return _verdict(words[1:])
            return {"run": _run, "check": _check}[words[0]](*separate_studies(words[1:]))
        given = _parse(words)
        if given.command == "apply":
            return apply.apply(given)
        if given.command == "evaluate":
            return evaluate.evaluate(given, CONFIG if CONFIG.is_file() else None)
        if given.command == "start":
            return loop.start(given, CONFIG if CONFIG.is_file() else None)
        if given.command == "update":
            return loop.update(given)
        if given.command == "export":
            return _export(given, CONFIG if CONFIG.is_file() else None)
        return init.init(CONFIG)
    except BrokenPipeError:  # As in `fairbandit check | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (FairbanditError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parse(words: list[str]) -> argparse.Namespace:
    given, others = _parser().parse_known_args(words)
    if given.command == "export" and not any(word.startswith("-") for word in others):
        given.setting += others  # argparse leaves those that follow an option.
    elif others:
        _parser().error(f"unrecognized arguments: {' '.join(others)}")
    return given


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fairbandit",
        description="Is anyone treated unfairly by a recommender, and what would fairness cost?",
    )
    parser.add_argument("--version", action="version", version=f"fairbandit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run studies, and write results/report.html",
        description=_RUN_HELP,
        usage="fairbandit run [STUDY.yaml ...] [Snakemake options]",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    check = commands.add_parser(
        "check",
        help="check studies and say what they mean, without running them",
        usage="fairbandit check [STUDY.yaml ...] [--config KEY=VALUE ...] [--configfile FILE]",
    )
    answer = commands.add_parser(
        "verdict",
        help="print a log's answer, without Snakemake or any simulation",
        description="Says who is behind in a log, by how much and why. Studies and options may "
        "come in any order. The exit status is 0, or 2 for an error, or 3 under --fail-on.",
        usage="fairbandit verdict [STUDY.yaml ...] [--json] [--fail-on VERDICTS] "
        "[--report PAGE.html] [--config KEY=VALUE ...] [--configfile FILE]",
    )
    verdict.add_arguments(answer)
    for command in (run, check, answer):
        command.add_argument(
            "studies",
            nargs="*",
            metavar="STUDY.yaml",
            help="a study file, or a bundled study's name",
        )
    loop.add_start_arguments(commands.add_parser("start", help="save a new bandit policy"))
    apply.add_arguments(commands.add_parser("apply", help="give users arms, by rules or a policy"))
    loop.add_update_arguments(commands.add_parser("update", help="teach a saved policy outcomes"))
    evaluate.add_arguments(
        commands.add_parser("evaluate", help="value your own decisions on a log")
    )
    _add_export_arguments(commands.add_parser("export", help="write a random model as a study"))
    commands.add_parser(
        "init", help="write a config and two example studies into the current folder"
    )
    return parser


def _run(studies: list[str], options: list[str]) -> int:
    from fairbandit.cli.snakemake_options import snakemake_command

    command = snakemake_command(WORKFLOW, studies, options, CONFIG if CONFIG.is_file() else None)
    # Snakemake's own helpers, such as the cluster's job script, look for it on the PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    variables = {"PATH": path, "PWD": str(Path.cwd()), **_usable_cache()}
    os.execve(sys.executable, command, os.environ | variables)


def _usable_cache() -> dict[str, str]:
    """Snakemake cannot start without a cache, and on a cluster the home may be read-only."""
    home = user_cache().parent
    try:
        (home / "snakemake").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home / "snakemake").close()
    except OSError as error:
        own = Path(".snakemake", "cache")
        own.mkdir(parents=True, exist_ok=True)
        print(
            f"warning: the cache folder {home} cannot be written ({error.strerror}), so {own} is "
            "used instead. Set XDG_CACHE_HOME to a folder that you can write to.",
            file=sys.stderr,
        )
        return {"XDG_CACHE_HOME": str(own.absolute())}
    return {}


def _check(studies: list[str], options: list[str]) -> int:
    from fairbandit.runner.check import check

    for name, lines in check(_plan("check", studies, options), thorough=True).items():
        print(f"{name}: ready to run", *lines, sep="\n  ")
    return 0


def _verdict(words: list[str]) -> int:
    from fairbandit.cli.snakemake_options import separate_studies

    given, others = verdict.own_options(words)
    # The warnings are part of the answer, and must not be lost when it is saved or piped. In JSON
    # they are inside it.
    warn_to = sys.stderr if given.json else sys.stdout
    return verdict.verdict(_plan("verdict", *separate_studies(others), warn_to), given)


def _plan(
    command: str, studies: list[str], options: list[str], warn_to: TextIO | None = None
) -> "Plan":
    from fairbandit.cli.snakemake_options import gather_config
    from fairbandit.runner.plan import Plan

    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING, stream=warn_to)
    config, rest = gather_config(studies, options, CONFIG if CONFIG.is_file() else None)
    if rest:
        own = "--json, --fail-on, --report, " * (command == "verdict")
        raise FairbanditError(f"`{command}` takes {own}--config and --configfile, not {rest[0]}.")
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal's encoding may lack a letter.
        sys.stdout.reconfigure(errors="backslashreplace")
    return Plan(config)


def _add_export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY.yaml", help="a `random` study")
    parser.add_argument("replicate", type=int, help="the model's number, as in models.parquet")
    parser.add_argument("setting", nargs="*", metavar="KEY=VALUE", help="for each varied key")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.yaml")
    for flag, what in ("--config", "KEY=VALUE"), ("--configfile", "FILE"):
        parser.add_argument(flag, nargs="+", default=[], metavar=what, help="as for the run")


def _export(given: argparse.Namespace, config_file: Path | None) -> int:
    from fairbandit.cli.snakemake_options import gather_config
    from fairbandit.config.config import resolve_config
    from fairbandit.config.load import load_variants, locate
    from fairbandit.config.random_model import exported
    from fairbandit.io.atomic import write_text

    path = locate(given.study)
    if given.output.resolve() == path.resolve():
        raise FairbanditError(f"{path} is the study itself. Name another file after -o.")
    options = ["--configfile", *given.configfile, "--config", *given.config]
    config = resolve_config(gather_config([given.study], options, config_file)[0])
    changes = {key: value for key, _, value in (word.partition("=") for word in given.setting)}
    variant = _with_setting(load_variants(path, config.overrides), changes).redrawn(given.replicate)
    write_text(given.output, exported(variant))
    print(f"Wrote {given.output}: model {given.replicate} under seed {variant.spec.seed}.")
    return 0


def _with_setting(variants: Sequence["Variant"], changes: Mapping[str, str]) -> "Variant":
    spec, example = variants[0].spec, variants[-1].changes
    for variant in variants:
        if variant.changes == changes and changes.keys() == spec.vary.keys():
            return variant
    if not example:
        raise FairbanditError(f"{spec.name} varies nothing, so it takes no KEY=VALUE.")
    typed = " ".join(f"{key}={value}" for key, value in example.items())
    raise FairbanditError(
        f"name one of the settings of {spec.name} after the model's number, as in {typed}."
    )
