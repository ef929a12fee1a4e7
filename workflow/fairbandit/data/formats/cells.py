"""A column as every format hands it over: the texts that occur, and a code for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairbandit.arrays import Bools, Ints
from fairbandit.data.formats.texts import STORED, Texts, as_text, to_bools, to_numpy, trim
from fairbandit.data.table import Places
from fairbandit.errors import FairbanditError


@dataclass(frozen=True)
class CellTexts:
    texts: Texts  # (texts,) without padding, and so not always distinct
    codes: Ints  # (rows,) position in `texts`
    counts: Ints  # (texts,) rows that hold each text
    typed: Bools  # (texts,) stored as a number, so that its point is a decimal point
    name: str
    places: Places

    def first(self, chosen: Bools) -> tuple[str, str, str]:
        """The file, the place and the text of the first row that holds a `chosen` text."""
        row = int(np.argmax(chosen[self.codes]))
        text = self.texts[int(self.codes[row])].as_py()
        return *self.places.find(row), text if len(text) <= 60 else text[:60] + "…"

    def about(self, chosen: Bools, complaint: str) -> str:
        file, place, text = self.first(chosen)
        return f"{file}, column {self.name!r}, {place}: {text!r} {complaint}"

    def refusal(self, chosen: Bools, complaint: str) -> FairbanditError:
        return FairbanditError(self.about(chosen, complaint))


def encoded(array: Any) -> Any:
    """Some rows of a column as a dictionary array of texts, which takes far less room."""
    cells = pc.dictionary_encode(array, null_encoding="encode")
    return pa.DictionaryArray.from_arrays(cells.indices, as_text(cells.dictionary, marked=True))


def joined(pieces: list[Any], name: str, places: Places) -> CellTexts:
    """One column from its consecutive `encoded` pieces."""
    cells = pa.chunked_array(pieces).unify_dictionaries().combine_chunks()
    texts, codes = pc.replace_substring(cells.dictionary, "\r", "\n"), to_numpy(cells.indices)
    typed = to_bools(pc.ends_with(texts, STORED))
    return CellTexts(trim(texts), codes, np.bincount(codes), typed, name, places)
