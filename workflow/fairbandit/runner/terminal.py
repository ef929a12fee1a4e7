"""What a run shows on the terminal: progress, then the answer. Snakemake's log keeps the rest."""

import logging
import os
import re
import signal
import sys
import threading
import time
import warnings
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from fairbandit.runner import launch

if TYPE_CHECKING:
    from snakemake.workflow import Workflow

_QUIET_FOR = 10  # Seconds between lines of progress, where a line cannot be redrawn.
# Snakemake's account of a failed job, which has already said what went wrong.
_ECHOES = ("CalledProcessError", "Exiting because a job", "At least one job did not complete")
_STOPPED = re.compile(r"died with <Signals\.SIG(INT|TERM)|non-zero exit status (130|143)\b")


class Terminal(logging.Handler):
    """Listens to Snakemake's log, and shows in its place only what a user needs."""

    def __init__(self, workflow: "Workflow", results: Path) -> None:
        super().__init__()
        self._workflow, self._results, options = workflow, results, workflow.output_settings
        self._is_brief = not (options.verbose or options.printshellcmds or options.quiet)
        self._has_started, self._last_said = False, time.monotonic()
        self._failed, self._is_interrupted = set[str](), False
        # Snakemake drops a coroutine of its own when it puts off working out `input.size_mb`.
        warnings.filterwarnings("ignore", "coroutine 'InputFiles.* never awaited", RuntimeWarning)
        if options.dryrun:
            return
        logger = logging.getLogger("snakemake.logging")
        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(self._is_shown)
        logger.addHandler(self)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._on_ctrl_c)

    def _on_ctrl_c(self, number: int, frame: FrameType | None) -> None:
        self._note_interruption()
        signal.default_int_handler(number, frame)

    def _note_interruption(self) -> None:
        """A signal reaches the jobs too, and Snakemake takes their ending for a failure."""
        if not self._is_interrupted:
            self._is_interrupted = True
            os.write(2, b"\nInterrupted. Finished work is kept: run again to go on.\n")

    def emit(self, record: logging.LogRecord) -> None:
        """Show what one record of Snakemake's log means for the user, if anything."""
        details = vars(record)
        event = str(details.get("event"))
        if _STOPPED.search(record.getMessage()):  # It can come before our own signal does.
            self._note_interruption()
        if self._is_interrupted:
            return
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
        if "Directory cannot be locked" in record.getMessage() and launch.folder_is_busy():
            self._say(launch.BUSY)  # Snakemake's advice to --unlock would let two runs collide.
            return False
        if not self._is_brief or self._is_interrupted:
            return not self._is_brief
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
