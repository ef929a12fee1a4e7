"""The exceptions that users are meant to see."""

import difflib
from collections.abc import Iterable


class FairbanditError(ValueError):
    """Bad input. The message names the cause and is shown without a traceback."""


class NoRows(FairbanditError):
    """A table has a header and nothing else, as a quiet night's export may."""


class Unreachable(FairbanditError):
    """A server did not deliver a file. Unlike a wrong file, this may pass with time."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the known name nearest to `word`, or else with the names to choose from."""
    by_case = {name.casefold(): name for name in known}
    if nearest := difflib.get_close_matches(word.casefold(), by_case, n=1):
        return f"Did you mean {by_case[nearest[0]]!r}?"
    return f"Choose from {listing(by_case.values())}." if by_case else "There is none to choose."


def listing(names: Iterable[str], most: int = 12) -> str:
    """Quoted names for a message, cut short after `most`."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
