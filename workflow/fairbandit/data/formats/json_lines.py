"""JSON Lines: a record on each line. A nested value is the column `outer.inner`."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from fairbandit.data.formats.collector import Collector
from fairbandit.data.formats.texts import STORED, from_strings
from fairbandit.errors import FairbanditError

# Numbers stay as they are written, so that a long id keeps its digits.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda text: text + STORED, parse_constant=str
)
_WORDS = {None: "", True: "true", False: "false"}


def read_json_lines(texts: Iterator[str], file: str, into: Collector) -> str:
    """The columns are the keys that occur in the first block. An absent key is an empty cell."""
    names: list[str] = []
    for numbers, records in _records(texts, file):
        if not names:
            names = list(dict.fromkeys(name for record in records for name in record))
            into.begin(file, "line", names or [""])
        arrays = {
            at: from_strings(_text(record.get(names[at]), at, into) for record in records)
            for at in into.positions
        }
        into.add(np.array(numbers), arrays)
        if into.rows >= into.most_rows:
            break
    return "JSON Lines"


def _records(texts: Iterator[str], file: str) -> Iterator[tuple[list[int], list[dict[str, Any]]]]:
    """Each block's records, with the numbers of their lines."""
    first = 1
    for text in texts:
        lines = text.split("\n")[:-1]
        numbered = {number: line for number, line in enumerate(lines, first) if line.strip()}
        first += len(lines)
        if numbered:
            yield list(numbered), [_record(line, at, file) for at, line in numbered.items()]


def _record(line: str, number: int, file: str) -> dict[str, Any]:
    try:
        if isinstance(record := _DECODER.decode(line), dict):
            return _flat(record) if line.count("{") > 1 else record
    except (ValueError, RecursionError):
        pass
    raise FairbanditError(
        f"{file}, line {number}: {line[:40]!r} is not one whole JSON record. "
        "Correct or remove the line; the file may be cut short."
    )


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _text(value: Any, position: int, into: Collector) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, list):
        return _WORDS[value]
    if position in into.interpreted:
        raise FairbanditError(
            f"{into.file}, column {into.names[position]!r}: its cells are lists. "
            "Save it with one value a cell."
        )
    return json.dumps(value, ensure_ascii=False).replace("\\u001d", "")
