"""Reading and writing discrete Bayesian networks in the Bayesian Interchange Format (BIF).

Each program takes different characters in names and labels. pyAgrum reads only plain ASCII words,
and pgmpy ignores quotes. So we write a name or a label as such a word, and give the real one in a
comment, which both pass over. pgmpy for its part writes any label as it is, spaces and brackets
included, and we read that too.
"""

import functools
import itertools
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats
from fairbandit.causal.network import Network, Variable, topological_order
from fairbandit.errors import FairbanditError, listing, suggest
from fairbandit.io.formats.unpack import text_of, unpacked
from fairbandit.io.table import Cautions

ROUNDING = 1e-3  # By how much the probabilities of a row may miss 1.

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_COMMENT = r"//[^\n]*|/\*.*?\*/"
_WORD = r'(?:[^\s{}()|,;"/]++|/(?![/*]))+'
# A property is free text up to its semicolon, and may hold what looks like a comment.
_PROPERTY = rf'(?<=[{{;])(?:\s|{_COMMENT})*+property\s(?:"[^"\n]*"|[^;{{}}\n]|\n(?!\s*\}}))*+;'
_TOKEN = re.compile(rf"{_PROPERTY}|{_COMMENT}|({_QUOTED}|{_WORD}|[^\s,])", re.DOTALL)
_PUNCTUATION = frozenset('{}()|;"/')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def read_bif(path: Path, encoding: str | None = None) -> Network:
    """The network in a BIF file, which may be compressed."""
    with unpacked(path, None, cautions := Cautions()) as file:
        text = "".join(text_of(file, encoding, cautions, []))
    if text.lstrip().startswith("<"):
        raise FairbanditError(
            f"{path} is XMLBIF or other XML, which is not read. Save the network as plain BIF."
        )
    try:
        return _with_real_names(_network(*_parse(_Tokens(_with_quotes(text)))), _notes(text))
    except FairbanditError as error:
        raise FairbanditError(f"{path}: {error}") from None


def format_bif(network: Network, name: str) -> str:
    """BIF text that other programs load, and from which `read_bif` gets the very same network."""
    nodes = dict(zip(network.variables, _words_for(network.variables), strict=True))
    # pyAgrum refuses a node with one value, so such a node gets a second that never occurs.
    levels = {
        node: _words_for([*variable.levels, *["never"] * (variable.size == 1)], whole_numbers=True)
        for node, variable in network.variables.items()
    }
    lines = [f"network {_words_for([name])[0].replace('.', '_')} {{", "}"]
    for node, variable in network.variables.items():
        if (nodes[node], *levels[node]) != (node, *variable.levels):
            lines.append(_note(nodes[node], variable))
        lines += [f"variable {nodes[node]} {{"]
        lines += [f"  type discrete [ {len(levels[node])} ] {{ {', '.join(levels[node])} }};", "}"]
    for node in network.variables:
        parents, table = network.parents[node], network.tables[node]
        given = f" | {', '.join(nodes[parent] for parent in parents)}" if parents else ""
        lines.append(f"probability ( {nodes[node]}{given} ) {{")
        table = np.broadcast_to(table, [*(len(levels[x]) for x in parents), table.shape[-1]])
        rows = table.reshape(-1, table.shape[-1]).tolist()
        for values, row in zip(
            itertools.product(*map(levels.__getitem__, parents)), rows, strict=True
        ):
            start = f"({', '.join(values)})" if parents else "table"
            lines.append(f"  {start} {', '.join(map(repr, row + [0.0] * (len(row) == 1)))};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _with_real_names(network: Network, noted: dict[str, list[str]]) -> Network:
    """Undo what `format_bif` did for other programs, except to labels edited since."""
    variables = {}
    for word, variable in network.variables.items():
        name, *levels = noted.get(word) or [word]
        written = _words_for([*levels, *["never"] * (len(levels) == 1)], whole_numbers=True)
        is_intact = tuple(written) == variable.levels
        if is_intact and len(levels) == 1:
            is_intact = not network.tables[word][..., 1].any()
        levels = levels if is_intact else list(variable.levels)
        variables[word] = Variable(name, tuple(levels), _numeric(levels))
    _refuse_repeats([variable.name for variable in variables.values()], "it declares the variable")
    parents, tables = {}, {}
    for word, variable in variables.items():
        family = [variables[x] for x in (*network.parents[word], word)]
        parents[variable.name] = tuple(parent.name for parent in family[:-1])
        tables[variable.name] = network.tables[word][tuple(slice(x.size) for x in family)]
    return Network({variable.name: variable for variable in variables.values()}, parents, tables)


def _unquote(token: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", token[1:-1]) if token[0] == '"' else token


@dataclass
class _Block:
    """A `probability` block as it is written."""

    node: str
    parents: tuple[str, ...]
    rows: list[tuple[list[str], list[str]]] = field(default_factory=list)  # Values, numbers.
    whole: dict[str, list[str]] = field(default_factory=dict)  # Its `table` and its `default`.


class _Tokens:
    """The words and punctuation of a file, without comments, properties and commas."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [*filter(None, _TOKEN.findall(text)), ""]
        self._at = 0

    @property
    def next(self) -> str:
        return self._tokens[self._at]

    def accept(self, token: str) -> bool:
        found = self.next.lower() == token
        self._at += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def words(self) -> list[str]:
        """The words up to the next punctuation."""
        start = end = self._at
        while self._tokens[end] and self._tokens[end] not in _PUNCTUATION:
            end += 1
        self._at = end
        return list(map(_unquote, self._tokens[start:end]))

    def words_before(self, token: str) -> list[str]:
        words = self.words()
        self.expect(token)
        return words

    def unexpected(self, expected: str) -> FairbanditError:
        if not self.next:
            return FairbanditError(f"it ends where {expected} should follow. Is it cut short?")
        starts = [match.start() for match in _TOKEN.finditer(self._text) if match[1]]
        line = self._text.count("\n", 0, starts[self._at]) + 1
        return FairbanditError(f"line {line}: expected {expected}, not {self.next[:40]!r}.")


def _parse(tokens: _Tokens) -> tuple[list[Variable], list[_Block]]:
    variables, blocks = [], []
    while tokens.next:
        if tokens.accept("variable"):
            variables.append(_parse_variable(tokens))
        elif tokens.accept("probability"):
            blocks.append(_parse_block(tokens))
        elif tokens.accept("network"):
            tokens.words_before("{")
            tokens.expect("}")
        elif not tokens.accept(";"):
            raise tokens.unexpected("BIF's 'network', 'variable' or 'probability'")
    return variables, blocks


def _parse_variable(tokens: _Tokens) -> Variable:
    if not (name := " ".join(tokens.words())):
        raise tokens.unexpected("a variable's name")
    tokens.expect("{")
    tokens.expect("type")
    if not (kind := re.fullmatch(r"(?i)discrete\[(\d{1,9})\]", "".join(tokens.words()))):
        raise FairbanditError(f"node {name!r} is not of type `discrete [ n ]`, the only one read.")
    tokens.expect("{")
    levels = tokens.words_before("}")
    tokens.accept(";")
    tokens.expect("}")
    if not levels or len(levels) != int(kind[1]):
        raise FairbanditError(
            f"node {name!r} declares {kind[1]} values but lists {len(levels)} ({listing(levels)}). "
            "Correct the number, or quote values that have spaces."
        )
    _refuse_repeats(levels, f"node {name!r} lists the value")
    return Variable(name, tuple(levels), _numeric(levels))


def _numeric(levels: Sequence[str]) -> tuple[float, ...] | None:
    # `float` alone would take `1_1` for eleven, and `nan` for a number.
    if all(_NUMBER.fullmatch(level) and math.isfinite(float(level)) for level in levels):
        return tuple(map(float, levels))
    return None


def _parse_block(tokens: _Tokens) -> _Block:
    tokens.expect("(")
    if not (names := tokens.words()):
        raise tokens.unexpected("a variable's name")
    tokens.accept("|")  # Older files have none.
    block = _Block(names[0], (*names[1:], *tokens.words_before(")")))
    tokens.expect("{")
    while not tokens.accept("}"):
        if tokens.accept("("):
            block.rows.append((tokens.words_before(")"), tokens.words_before(";")))
        elif (keyword := tokens.next.lower()) in ("table", "default"):
            _refuse_repeats([*block.whole, keyword], f"node {block.node!r} has")
            block.whole[keyword] = tokens.words_before(";")[1:]
        else:
            raise tokens.unexpected(f"a row of node {block.node!r}, 'table', 'default' or '}}'")
    return block


def _refuse_repeats(names: Sequence[str], subject: str) -> None:
    if len(set(names)) < len(names):
        raise FairbanditError(f"{subject} {Counter(names).most_common(1)[0][0]!r} twice. Keep one.")


def _network(declared: list[Variable], blocks: list[_Block]) -> Network:
    if not declared:
        raise FairbanditError("it is empty, or declares no variable. Give a BIF file.")
    _refuse_repeats([variable.name for variable in declared], "it declares the variable")
    _refuse_repeats([block.node for block in blocks], "it gives the probabilities of")
    variables = {variable.name: variable for variable in declared}
    for block in blocks:
        _check_names(block, variables)
    by_node = {block.node: block for block in blocks}
    if bare := [name for name in variables if name not in by_node]:
        raise FairbanditError(f"there is no `probability` block for {listing(bare)}. Add one.")
    parents = {name: by_node[name].parents for name in variables}
    topological_order(parents)
    tables = {name: _table(by_node[name], variables) for name in variables}
    return Network(variables, parents, tables)


def _check_names(block: _Block, variables: dict[str, Variable]) -> None:
    for name in (block.node, *block.parents):
        if name not in variables:
            raise FairbanditError(
                f"node {block.node!r}: no variable {name!r} is declared. {suggest(name, variables)}"
            )
    _refuse_repeats(block.parents, f"node {block.node!r} has the parent")


def _table(block: _Block, variables: dict[str, Variable]) -> Floats:
    """The block's probabilities, with an axis for each parent and then one for the node."""
    parents, size = [variables[name] for name in block.parents], variables[block.node].size
    shape, node = tuple(parent.size for parent in parents), f"node {block.node!r}"
    count = math.prod(shape)
    limits.INFERENCE.check(count * size, node)
    if len(shape) >= 64:  # Possible within the limit if they have one value each.
        raise FairbanditError(f"{node} has {len(shape)} parents; the limit is 63.")
    table, given = np.zeros((count, size)), np.zeros(count, bool)
    if "table" in block.whole:  # The node's own value changes slowest, the last parent's fastest.
        entries = _probabilities(block.whole["table"], count * size, f"{node}, table")
        table[:], given[:] = np.reshape(entries, (size, count)).T, True
    for values, numbers in block.rows:
        where = f"{node}, row ({', '.join(values)})"
        if given[row := _row_index(values, parents, where)]:
            raise FairbanditError(f"{where}: it is given twice. Keep one.")
        table[row], given[row] = _probabilities(numbers, size, where), True
    if "default" in block.whole:
        table[~given] = _probabilities(block.whole["default"], size, f"{node}, default")
    elif not given.all():
        absent = _row_name(int(given.argmin()), parents)
        raise FairbanditError(f"{node}, {absent}: it is missing. Add it, or a `default`.")
    return _normalised(table, parents, node).reshape(*shape, size)


def _row_index(values: list[str], parents: list[Variable], where: str) -> int:
    if len(values) != len(parents):
        raise FairbanditError(f"{where}: expected {len(parents)} values, one for each parent.")
    index = 0
    for value, parent in zip(values, parents, strict=True):
        try:
            index = index * parent.size + parent.code(value)
        except FairbanditError as error:
            raise FairbanditError(f"{where}: {error}") from None
    return index


def _row_name(index: int, parents: list[Variable]) -> str:
    codes = np.unravel_index(index, [parent.size for parent in parents])
    values = [parent.levels[code] for parent, code in zip(parents, codes, strict=True)]
    return f"row ({', '.join(values)})" if parents else "table"


def _probabilities(words: list[str], count: int, where: str) -> list[float]:
    try:
        probabilities = list(map(_probability, words))
    except FairbanditError as error:
        raise FairbanditError(f"{where}: {error}") from None
    if len(words) != count:
        raise FairbanditError(f"{where}: expected {count:,} probabilities, not {len(words):,}.")
    return probabilities


@functools.lru_cache(maxsize=1024)  # Large networks repeat a few numbers many times.
def _probability(word: str) -> float:
    if not _NUMBER.fullmatch(word) or float(word) < 0:
        raise FairbanditError(f"{word!r} is not a probability, from 0 to 1.")
    return float(word)


def _normalised(table: Floats, parents: list[Variable], node: str) -> Floats:
    sums = table.sum(axis=1)
    miss = np.abs(sums - 1)
    if miss[worst := int(miss.argmax())] > ROUNDING + 1e-12:
        raise FairbanditError(
            f"{node}, {_row_name(worst, parents)}: the probabilities sum to {sums[worst]:.6g}, "
            "not 1. Correct them."
        )
    # Rows that are 1 to within floating point stay as written, so that a round trip is exact.
    table /= np.where(miss > 1e-12, sums, 1)[:, None]
    return table


_NOTE = re.compile(r"^// fairbandit: (\S+) is (\[.*\])$", re.MULTILINE)
_DECLARATION = re.compile(
    r"(?m)^variable (?P<name>.+) \{\n"
    r" +type discrete \[ (?P<size>\d{1,9}) \] \{ (?P<items>.*) \};$"
)
_KEYWORD = re.compile("(?i)network|variable|probability|property|type|discrete|table|default")
_SIGNS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_"}
_BETWEEN_COMMAS = re.compile(r"(?:[(\[][^()\[\]]*[)\]]|[^,])+")  # An interval holds a comma.


def _words_for(texts: Iterable[str], *, whole_numbers: bool = False) -> list[str]:
    """A word for each text, distinct in any letter case. Labels may be `whole_numbers`."""
    words: dict[str, str] = {}
    for text in texts:
        word = stem = text if whole_numbers and re.fullmatch("-?[0-9]+", text) else _word(text)
        count = 1
        while word.lower() in words:
            word = _word(f"{stem}_{(count := count + 1)}")
        words[word.lower()] = word
    return list(words.values())


def _note(word: str, variable: Variable) -> str:
    """The comment that gives a node's real name and labels."""
    return f"// fairbandit: {word} is {json.dumps([variable.name, *variable.levels])}"


def _notes(text: str) -> dict[str, list[str]]:
    """By its word, the real name and labels of each node that has a note."""
    found = {}
    for word, listed in _NOTE.findall(text):
        try:
            found[word] = list(map(str, json.loads(listed)))
        except ValueError:
            continue  # Then it is a comment like any other.
    return found


def _with_quotes(text: str) -> str:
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
