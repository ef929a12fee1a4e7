"""Signs that two groups became one, when their file was saved or as it is read."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from fairbandit.errors import listing


def merged_groups(name: str, texts: Iterable[str]) -> Iterator[str]:
    """Cautions about the distinct `texts` of a sensitive attribute."""
    alike: defaultdict[object, set[str]] = defaultdict(set)
    for text in texts:
        text = re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", text))
        key: object = text.casefold()
        with suppress(ValueError):
            key = float(text) if "." in text else key  # Such as the codes 1.1 and 1.10.
        alike[key].add(text)
    if merged := sorted(sorted(same) for same in alike.values() if len(same) > 1):
        yield (
            f"{name!r}: {listing(merged[0], 4)} count as one group. If they are not, rename them."
        )
    if lost := sorted(x for same in alike.values() for x in same if re.search(r"\?\?|\ufffd", x)):
        yield (
            f"{name!r} has {listing(lost, 4)}, whose letters were lost when the file was saved, "
            "so several groups may have become one. Save it again as UTF-8."
        )
