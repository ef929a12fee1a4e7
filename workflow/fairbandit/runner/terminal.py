"""What a run shows on the terminal: progress, then the answer. Snakemake's log keeps the rest."""

import logging
import sys
import time
from pathlib import Path
from typing import Any

_QUIET_FOR = 10  # Seconds between lines of progress, where a line cannot be redrawn.
# Snakemake's account of a failed job, which has already said what went wrong.
_ECHOES = ("CalledProcessError", "Exiting because a job", "At least one job did not complete")


class Terminal(logging.Handler):
    def __init__(self, workflow: Any, results: Path) -> None:
        super().__init__()
        self._workflow, self._results, options = workflow, results, workflow.output_settings
        self._is_brief = not (options.verbose or options.printshellcmds or options.quiet)
        self._has_started, self._last_said = False, time.monotonic()
        self._failed: set[str] = set()
        if options.dryrun:
            return
        logger = logging.getLogger("snakemake.logging")
        for handler in logger.handlers:
            if self._is_brief and handler.name == "DefaultStreamHandler":
                handler.addFilter(self._is_shown)
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        details = vars(record)
        event = str(details.get("event"))
        if record.getMessage().startswith("Nothing to be done"):
            self._say("Nothing to be done: the results are up to date." * self._is_brief)
            self.answer()
        elif event == "job_error":
            self._explain(details["rule_name"], [str(file) for file in details["log"]])
        elif event == "run_info" and self._is_brief:
            self._say(f"Steps to run: {details['stats']['total']}. .snakemake/log has the detail.")
        elif event == "progress" and self._is_brief:
            self._progress(details["done"], details["total"])

    def answer(self) -> None:
        """Only if this run asked for the report: an earlier one may be of other studies."""
        summary = self._results / "summary.txt"
        if summary.is_file() and any(job.rule.name == "page" for job in self._workflow.dag.jobs):
            text = summary.read_text(encoding="utf-8")
            self._say(f"\n{text}\nThe report is {self._results / 'report.html'}")

    def _is_shown(self, record: logging.LogRecord) -> bool:
        event = str(vars(record).get("event"))
        self._has_started |= event == "workflow_started"
        if record.getMessage().startswith("Assuming unrestricted shared filesystem"):
            return False
        if event == "job_error" or any(echo in record.getMessage() for echo in _ECHOES):
            return False
        return record.levelno >= logging.WARNING or not self._has_started

    def _progress(self, done: int, total: int) -> None:
        line = f"{done} of {total} steps done"
        if sys.stderr.isatty():  # The cursor goes back, so that any other line overwrites this one.
            print(line, end="\r" if done < total else "\n", file=sys.stderr, flush=True)
        elif done == total or time.monotonic() - self._last_said > _QUIET_FOR:
            self._last_said = time.monotonic()
            self._say(line)

    def _explain(self, rule: str, logs: list[str]) -> None:
        """A job prints its own error, which a cluster's job or a long account would hide."""
        for file in (Path(name.partition(" (check log")[0]) for name in set(logs) - self._failed):
            text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
            if not (message := text.partition("ERROR: ")[2].strip()):
                self._say(f"error: the step {rule} failed. See {file} and .snakemake/log.")
            elif not (self._is_brief and self._workflow.local_exec):
                self._say(f"error: {message}")
        self._failed.update(logs)

    @staticmethod
    def _say(text: str) -> None:
        if text:
            print(text, file=sys.stderr)
