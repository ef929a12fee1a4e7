"""Each job's settings file: its rule's params and its studies, named by a digest.

Snakemake notices changed params only while it has its records and is not told to go by times
alone, and it never notices a change to imported code. A new input file it always notices. So the
digest covers the params, the study's keys that they name, and the code. A job removes its earlier
settings, so that a return to those counts as new too.
"""

import importlib.machinery
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from fairbandit.config.load import Variant
from fairbandit.config.policy import PolicySpec
from fairbandit.errors import FairbanditError
from fairbandit.io import fingerprint
from fairbandit.io.atomic import write_text
from fairbandit.paths import RESOURCES
from fairbandit.studies.study_type import module_of

FOLDER = Path(".snakemake", "fairbandit", "settings")
ALWAYS = ("log", "network", "user_table", "item_table", "random")  # They tell a study's type.
_TEMPLATES = {"page": "report/*", "paper": "paper/*"}


def settings_file(
    step: str,
    job: str,
    variants: Sequence[Variant],
    keys: Sequence[str],
    params: Mapping[str, Any],
    *,
    subject: str = "",
    is_remote: bool = False,
) -> Path:
    """Without `keys`, the job is shown the whole of its studies. `job` tells it from all others."""
    keys = [*ALWAYS, *keys] if keys else []
    modules = sorted({module_of(variant.spec) for variant in variants})
    templates = sorted(RESOURCES.glob(_TEMPLATES[step])) if step in _TEMPLATES else []
    digest = fingerprint.digest(
        fingerprint.code(f"fairbandit.runner.jobs.{step}", *modules),
        [file.read_bytes() for file in templates],
        [(v.folder, v.spec.slice(keys) if keys else v.spec.model_dump()) for v in variants],
        params,
    )
    path = FOLDER / f"{step}-{fingerprint.digest(job)}" / f"{digest}.json"
    if not path.is_file():
        if is_remote and path.parent.is_dir():
            raise FairbanditError("a study or the code changed during the run. Run again.")
        documents = {variant.folder: (variant.document, variant.changes) for variant in variants}
        content = {"subject": subject, "params": params, "keys": keys, "variants": documents}
        write_text(path, json.dumps(content, default=str))
    return path


@cache
def checksum(path: str) -> str:
    """A file's size and time can stay the same through an edit, so its content is what counts."""
    return fingerprint.sha256_of(Path(path))


def policy_digest(policy: PolicySpec) -> str:
    """For a user's own class, this covers every Python file in its folder or package."""
    where = (policy.user_class or "").rpartition(":")[0]
    files: list[Path] = []
    if where.endswith(".py"):
        files = sorted(Path(where).parent.glob("*.py"))
    elif where and (module := importlib.machinery.PathFinder.find_spec(where.partition(".")[0])):
        folders = module.submodule_search_locations or []
        files = sorted(file for folder in folders for file in Path(folder).rglob("*.py")) or [
            Path(module.origin or "")
        ]
    return fingerprint.digest(
        policy.model_dump(), [file.read_bytes() for file in files if file.is_file()]
    )
