"""Starting a run: a checked plan, the folder's lock, and the command that runs a job."""

import fcntl
import json
import os
import platform
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairbandit.config.config import unpacked
from fairbandit.config.yaml_file import check_size
from fairbandit.errors import FairbanditError
from fairbandit.paths import user_cache
from fairbandit.runner import warm
from fairbandit.runner.plan import Plan
from fairbandit.studies.study_type import module_of

if TYPE_CHECKING:
    from snakemake.workflow import Workflow

BUSY = (
    "error: another run is using this folder. Run again when it has ended, or give this run a "
    "folder of its own with --directory."
)
_START = "FAIRBANDIT_STARTED_IN"
_ENVIRONMENT = {
    "MPLCONFIGDIR": os.environ.get("MPLCONFIGDIR") or str(user_cache() / "matplotlib"),
    "PYTHONUTF8": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}
_WORDS = ["env", *map("=".join, _ENVIRONMENT.items()), sys.executable, "-PS", warm.__file__]
# How a rule's command starts. Python would meet Ctrl-C with a traceback while it is starting up, so
# the signal is ignored until the script takes it over.
RUN = "trap '' INT; " + shlex.join(_WORDS).replace("{", "{{").replace("}", "}}")


def load_plan(config: Mapping[str, Any], workflow: "Workflow", results: Path) -> Plan:
    """Ends the process with one message, and no traceback, if the config or a study is at fault."""
    # Snakemake has already changed its folder. A cluster's jobs inherit this variable.
    start = os.environ.get("PWD", ".") if workflow.is_main_process else os.environ.get(_START, ".")
    os.environ[_START] = start
    try:
        check_size(config, "the config")
        is_text = "policies" in workflow.config_settings.config
        config = unpacked(config, from_command_line=is_text)
        plan = Plan(_found_from(Path(start), config))
        if workflow.is_main_process:
            from fairbandit.runner.check import preflight

            preflight(plan)
            if not workflow.output_settings.dryrun and _lock_folder():
                for path in results.rglob(".*.partial"):  # What a killed run left.
                    path.unlink(missing_ok=True)
                warm.start(_ENVIRONMENT, sorted(set(map(module_of, plan.studies.values()))))
        else:  # A cluster's job must do its work where it was put.
            os.environ.pop(warm.ADDRESS, None)
    except FairbanditError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    return plan


def folder_is_busy() -> bool:
    """Whether a run that is still alive on this machine has the folder's lock."""
    return not _lock_folder()


def refuse_to_share_the_folder() -> None:
    """Snakemake would let two runs share a folder if their files differ, but ours tidy it."""
    if not _lock_folder():
        sys.exit(BUSY)


def _found_from(start: Path, config: Mapping[str, Any]) -> dict[str, Any]:
    """With `--directory`, a path that is not there is taken from where the command was typed."""

    def found(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: found(item) if key not in ("url", "sha256") else item
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [found(item) for item in value]
        is_moved = (
            isinstance(value, str) and not Path(value).is_file() and (start / value).is_file()
        )
        return str(start / value) if is_moved else value

    if (mirror := os.environ.get("FAIRBANDIT_MIRROR")) and not Path(mirror).is_dir():
        os.environ["FAIRBANDIT_MIRROR"] = str(start / mirror)
    given: dict[str, Any] = json.loads(json.dumps(config, default=str))
    return given | {key: found(given[key]) for key in ("studies", "sources") if key in given}


_FOLDER = Path(".snakemake")
_OURS = _FOLDER / "fairbandit"
_held: list[int] = []


def _lock_folder() -> bool:
    """Take the folder's lock until this process ends. False if another process has it.

    Snakemake's lock is a set of files, which outlive `kill -9`. Ours is held by the kernel, which
    lets go of it when the process ends. So whoever gets ours knows that those files are stale.
    """
    if _held:
        return True
    try:
        _OURS.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(_OURS / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    except OSError:  # Not every file system has such locks. Snakemake's own then stands alone.
        return True
    _held.append(descriptor)
    # A shared file system may not show one machine another's lock, so ours names its machine.
    if os.read(descriptor, 1024) == platform.node().encode():
        for inputs in _locks():
            inputs.with_name(inputs.name.replace("input", "output")).unlink(missing_ok=True)
            inputs.unlink()
    if not _locks():
        os.ftruncate(descriptor, os.pwrite(descriptor, platform.node().encode(), 0))
    return True


def _locks() -> list[Path]:
    """Snakemake's locks of this workflow, whose every run lists a file in our folder."""
    found = (_FOLDER / "locks").glob("*.input.lock")
    return [inputs for inputs in found if os.fsencode(_OURS) in inputs.read_bytes()]
