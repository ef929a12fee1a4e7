"""What the Snakefile needs: a checked plan, the command for each step, and the run's last words."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from fairbandit.errors import FairbanditError
from fairbandit.paths import user_cache
from fairbandit.runner import lock
from fairbandit.runner.plan import Plan

RESULTS = Path("results")
# Snakemake fills in and quotes the rule's files; `Command` is already quoted.
SHELL = "{params.command} {params.job:q} --log {log:q} --input {input:q} --output {output:q}"


class Command:
    """The start of every job's command line, with the whole config in it.

    Snakemake reruns a job when a parameter changes, but only looks at those of built-in types. So
    this one is a class, and what counts is the job's digest.
    """

    def __init__(self, plan: Plan) -> None:
        variables = {
            "MPLCONFIGDIR": os.environ.get("MPLCONFIGDIR") or str(user_cache() / "matplotlib"),
            "PYTHONUTF8": "1",
        }
        words = ["env", *(f"{name}={value}" for name, value in variables.items()), sys.executable]
        self._text = shlex.join(
            [*words, "-P", "-m", "fairbandit.steps", f"--config={json.dumps(plan.given)}"]
        )

    def __str__(self) -> str:
        return self._text


def load_plan(config: Mapping[str, Any], *, check: bool) -> Plan:
    """Ends the process with one message, and no traceback, if the config or a study is at fault."""
    try:
        plan = Plan(config)
        if check:
            from fairbandit.runner.check import preflight

            preflight(plan)
            lock.acquire()
    except FairbanditError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    return plan


def step_params(plan: Plan) -> Callable[[str], dict[str, Any]]:
    """Gives a rule's `params`, from the name of the module in `fairbandit.steps` that it runs."""
    command = Command(plan)

    def params(step: str) -> dict[str, Any]:
        def job(wildcards: Any) -> list[str]:
            target = wildcards.get("study") or wildcards.get("source") or ""
            batch = int(wildcards.get("batch") or 0)
            digest = plan.digest(step, target, batch)
            return [step, f"--target={target}", f"--batch={batch}", f"--digest={digest}"]

        return {"command": command, "job": job}

    return params


def any_of(names: Iterable[str]) -> str:
    """A wildcard constraint."""
    return "|".join(map(re.escape, names)) or "(?!)"


def start() -> None:
    """Make sure that this is the folder's only run, and clear away what a killed one left."""
    if not lock.claim():
        sys.exit("error: another run is using this folder. Run again when it has ended.")
    for path in RESULTS.rglob(".*.partial"):
        path.unlink(missing_ok=True)


def print_summary() -> None:
    summary, report = RESULTS / "summary.txt", RESULTS / "report.html"
    if summary.is_file() and report.is_file():
        print(f"\n{summary.read_text(encoding='utf-8')}\nThe report is {report}", file=sys.stderr)


def print_errors(since: float) -> None:
    """Repeat the steps' own messages, which Snakemake's account of the failure has pushed up."""
    for path in sorted((RESULTS / "logs").rglob("*.log")):
        if path.stat().st_mtime >= since:
            message = path.read_text(encoding="utf-8", errors="replace").partition("ERROR: ")[2]
            if message:
                print(f"error: {message.strip()}", file=sys.stderr)
