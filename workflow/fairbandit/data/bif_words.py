"""Names and labels in BIF, where each program takes a different few characters.

pyAgrum reads only plain ASCII words, and pgmpy ignores quotes. So a name or a label is written as
such a word, and a comment, which both pass over, gives the real ones. pgmpy for its part writes
any label as it is, spaces and brackets included.
"""

import json
import re
import unicodedata
from collections.abc import Iterable

from fairbandit.causal.network import Variable

_NOTE = re.compile(r"^// fairbandit: (\S+) is (\[.*\])$", re.MULTILINE)
_DECLARATION = re.compile(
    r"(?m)^variable (?P<name>.+) \{\n"
    r" +type discrete \[ (?P<size>\d{1,9}) \] \{ (?P<items>.*) \};$"
)
_KEYWORD = re.compile("(?i)network|variable|probability|property|type|discrete|table|default")
_SIGNS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_"}
_BETWEEN_COMMAS = re.compile(r"(?:[(\[][^()\[\]]*[)\]]|[^,])+")  # An interval holds a comma.


def words_for(texts: Iterable[str], *, whole_numbers: bool = False) -> list[str]:
    """A word for each text, distinct in any letter case. Labels may be `whole_numbers`."""
    words: dict[str, str] = {}
    for text in texts:
        word = stem = text if whole_numbers and re.fullmatch("-?[0-9]+", text) else _word(text)
        count = 1
        while word.lower() in words:
            word = _word(f"{stem}_{(count := count + 1)}")
        words[word.lower()] = word
    return list(words.values())


def note(word: str, variable: Variable) -> str:
    """The comment that gives a node's real name and labels."""
    return f"// fairbandit: {word} is {json.dumps([variable.name, *variable.levels])}"


def notes(text: str) -> dict[str, list[str]]:
    """By its word, the real name and labels of each node that has a note."""
    found = {}
    for word, listed in _NOTE.findall(text):
        try:
            found[word] = list(map(str, json.loads(listed)))
        except ValueError:
            continue  # Then it is a comment like any other.
    return found


def with_quotes(text: str) -> str:
    """A file that is laid out as pgmpy does it, with quotes around names and labels."""
    known: set[str] = set()

    def declared(found: re.Match[str]) -> str:
        items = _items(found["items"])
        if "//" in found[0] or "/*" in found[0] or len(items) != int(found["size"]):
            return found[0]
        known.update(items := [found["name"], *items])
        name, *labels = map(_quoted, items)
        return f"variable {name} {{\n type discrete [ {found['size']} ] {{ {' '.join(labels)} }};"

    def used(found: re.Match[str]) -> str:
        node, _, parents = found[2].partition(" | ") if "prob" in found[1] else ("", "", found[2])
        items = [node] * bool(node) + _items(parents)
        return f"{found[1]}{' '.join(map(_quoted, items))} )" if known >= set(items) else found[0]

    text = _DECLARATION.sub(declared, text)
    if all(re.fullmatch(r"[\w.-]+", item) for item in known):
        return text
    return re.sub(r"(?m)^(probability \( | +\( )(.*) \)(?= \{$| [-+\d.eE, ]+;$)", used, text)


def _word(text: str) -> str:
    text = re.sub("[<>]=?", lambda sign: _SIGNS[sign[0]], text)
    text = re.sub(r"^\((\S+), (\S+)\]$", r"from_\1_to_\2", text)
    text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    word = "_".join(re.findall(r"[\w.-]+", text))
    word = re.sub(r"(table|default)(?=[-\d.eE])", r"\1_", word)  # pgmpy would see numbers there.
    return word if re.match("[A-Za-z_]", word) and not _KEYWORD.fullmatch(word) else f"_{word}"


def _items(text: str) -> list[str]:
    return [item.strip() for item in _BETWEEN_COMMAS.findall(text)]


def _quoted(item: str) -> str:
    is_quoted = len(item) > 1 and item[0] == item[-1] == '"'
    return item if is_quoted else '"' + re.sub(r'["\\]', r"\\\g<0>", item) + '"'
