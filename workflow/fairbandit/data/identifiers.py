"""Recognising an id or a timestamp that is listed as a feature."""

import re

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.data.table import FEW, MOST_CODES, Column, Labels

_SAMPLE = 50_000  # Rows that are enough to tell.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}\b|\d\d?:\d\d:\d\d")
_EPOCH = (9e8, 2.2e9)  # Seconds since 1970, from 1998 to 2039.


def identifier_caution(name: str, column: Column, *, is_arm: bool) -> str | None:
    """A sentence if `column` tells rows apart and describes nobody. Items do have ids."""
    if isinstance(column, Labels):
        count, rows = len(column.labels), int(np.count_nonzero(~column.missing))
        is_time = count > FEW and all(map(_DATE.match, column.labels[:FEW]))
        is_id = count > max(FEW, rows / 2)
        could_be_id = count > MOST_CODES
    else:
        values = column.values[:: len(column.values) // _SAMPLE + 1]
        values = values[~np.isnan(values)]
        seen = np.unique(values)
        if len(seen) <= FEW:
            return None
        is_time, is_whole = _are_times(seen), bool((seen == seen.round()).all())
        # Serial numbers leave few gaps, and other ids are longer than any amount.
        is_serial = seen[-1] - seen[0] < 2 * len(column.values)
        is_id = is_whole and len(seen) > 0.9 * len(values) and (is_serial or seen[0] >= 1e7)
        could_be_id = is_whole and len(seen) > MOST_CODES
    if is_time and (is_id or not is_arm):
        return (
            f"{name!r} looks like a date or a time, which describes no user and no arm. Leave it "
            "out of the features, or add a column with its weekday or hour and list that."
        )
    if is_id or (could_be_id and not is_arm and _ID_NAME.search(name)):
        return (
            f"{name!r} looks like an id, which describes no user and no arm. Leave it out of the "
            "features. If a log's rows with the same id belong together, name it as `cluster`."
        )
    return None


def _are_times(seen: Floats) -> bool:
    """In seconds, milliseconds, microseconds or nanoseconds."""
    return any(
        _EPOCH[0] < seen[0] / unit < seen[-1] / unit < _EPOCH[1] for unit in 1e3 ** np.r_[:4]
    )
