"""Where a table is: in a file, a folder, a glob, a list of these, or a DataFrame."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, Self

from fairbandit.errors import FairbanditError

# Formats that keep old versions of their rows among the current files, by what gives each away.
_VERSIONED = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}


class InMemory:
    """A pandas DataFrame as it is now. A study that holds one is copied without its rows."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame.copy(deep=False)  # pandas copies a column before it changes one.

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __str__(self) -> str:
        return "the DataFrame"


Location = Path | tuple[Path, ...] | InMemory


def files_at(location: Location) -> list[Path]:
    """The files that a location stands for, each of them once.

    A plain path stays even if nothing is there, for its reader to refuse.
    """
    if isinstance(location, InMemory):
        return []
    paths = location if isinstance(location, tuple) else (location,)
    found: dict[str, Path] = {}
    for file in (file for path in paths for file in _expanded(path)):
        found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def name_of(location: Location, *, short: bool = False) -> str:
    """What messages call a location. If it is to be `short`, a file's folders are left out."""
    if isinstance(location, tuple):
        more = f" and {len(location) - 1:,} more" if len(location) > 1 else ""
        return name_of(location[0], short=short) + more
    return location.name if short and isinstance(location, Path) else str(location)


def is_clutter(path: PurePath) -> bool:
    """Whether this is something that an operating system or Excel leaves among files."""
    return any(
        part.startswith((".", "~$")) or part in ("__MACOSX", "Thumbs.db", "desktop.ini")
        for part in path.parts
    )


def _expanded(path: Path) -> list[Path]:
    if path.is_dir():
        if not (files := list(_below(path))):
            raise FairbanditError(f"{path} is a folder without files.")
    elif path.exists() or not re.search(r"[*?[]", str(path)):
        return [path]
    else:
        # The folders that exist are no pattern, whatever brackets their names have.
        root = next(folder for folder in path.parents if folder.is_dir())
        pattern = path.relative_to(root)
        if any("**" in part and part != "**" for part in pattern.parts):
            raise FairbanditError(f"{path}: `**` must stand alone, as in logs/**/*.csv.")
        matches = sorted(root.glob(str(pattern)))
        files = [file for match in matches if _is_data(match, root) for file in _below(match)]
        if not files:
            raise FairbanditError(f"no file matches {path}. Check the path.")
    # A pattern or a partition's folder leads to a table's files without passing its top folder.
    parts = (file.resolve() for file in files if file.suffix == ".parquet")
    for folder in {folder for file in parts for folder in file.parents}:
        _refuse_versioned(folder)
    return files


def _refuse_versioned(folder: Path) -> None:
    for marker, name in _VERSIONED.items():
        if any(folder.glob(marker)):
            raise FairbanditError(
                f"{folder} is {name} table, whose files also hold rows "
                "that were deleted or replaced. Export its current rows as plain Parquet."
            )


def _below(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    _refuse_versioned(path)
    for entry in sorted(path.iterdir()):
        if _is_data(entry, path):
            yield from _below(entry)


def _is_data(path: Path, root: Path) -> bool:
    """Spark and its kin begin the names of their own files, such as `_SUCCESS`, with `_`."""
    below = path.relative_to(root)
    return not is_clutter(below) and not any(re.fullmatch("_[^=]*", part) for part in below.parts)
