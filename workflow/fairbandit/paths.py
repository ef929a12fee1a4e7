"""Where the package's own files are, and names that are safe on any file system."""

import hashlib
import re
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workflow inside the package; in a checkout it is two folders up.
WORKFLOW = PACKAGE / "_workflow" if (PACKAGE / "_workflow").is_dir() else PACKAGE.parents[1]
SNAKEFILE = str(WORKFLOW / "Snakefile")
RESOURCES = WORKFLOW / "resources"
BUNDLED_STUDIES = WORKFLOW / "config" / "studies"


def user_cache() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("fairbandit")


def slug(text: str) -> str:
    """A file name for any text. Different texts get different names, also where case is ignored."""
    if re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,59}", text):
        return text
    readable = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40]
    return f"{readable}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
