"""YAML in which every value is text until the schema says otherwise.

Plain PyYAML would turn the label `no` into False and `007` into 7, and leave `1e-3` as text. The
`options` of a user's class have no schema, so they alone keep the types that YAML gives them.
"""

import codecs
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from fairbandit import limits
from fairbandit.errors import FairbanditError

_PLAIN = "!plain"  # The tag of a value without quotes or a tag of its own.
_NULLS = ("", "~", "null")
_WORDS: dict[str, Any] = {"null": None, ".inf": float("inf"), "-.inf": float("-inf")}
_WORDS |= dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_CURES = {  # By a part of PyYAML's complaint.
    "character '\\t'": " Use spaces in place of tabs.",
    "escape": " Inside double quotes a backslash is special, so write a path without them.",
    "mapping values are not allowed": (
        " Check that the line is indented like its neighbours, that the key above it has a space "
        "after its colon, and that any text with a colon in it is in quotes."
    ),
    "could not find expected ':'": " Each key needs a colon, and a space after that.",
}


class _Composer(yaml.BaseLoader):
    depth = 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return _PLAIN if kind is yaml.ScalarNode and implicit[0] else ""

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        limits.DEPTH.check(self.depth, "it")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys of a YAML file, with every value as text. An empty file has none."""
    try:
        limits.YAML_BYTES.check(path.stat().st_size, str(path))
        content = parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise FairbanditError(f"{path}: {error.strerror}.") from None
    if content is None:
        return {}
    if not isinstance(content, dict):
        raise FairbanditError(f"{path}: expected YAML with keys and values.")
    return content


def parse_yaml(text: str | bytes, where: str) -> Any:
    """The lists, mappings and texts of a YAML document. `where` starts any error's message."""
    try:
        if (root := yaml.compose(_as_typed(text), _Composer)) is None:
            return None
        check_size(root, "it")
        return _value(root, typed=False)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cure = next((cure for sign, cure in _CURES.items() if sign in str(error.problem)), "")
        raise FairbanditError(f"{where}{line}: not valid YAML: {error.problem}.{cure}") from None
    except (yaml.YAMLError, UnicodeError):
        raise FairbanditError(f"{where}: not YAML text. Save it as UTF-8.") from None
    except FairbanditError as error:
        raise FairbanditError(f"{where}: {error}") from None


def _as_typed(text: str | bytes) -> str:
    """Without what pasting from a web page adds: a code fence, and no-break spaces for layout."""
    if isinstance(text, bytes):
        has_mark = text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = text.decode("utf-16" if has_mark else "utf-8-sig")
    text = re.sub(r"(?m)^```\w* *(?=\r?$)", "", text)
    return re.sub(r"(?m)(?:^|(?<=[:,-]))[ \xa0]+", lambda spaces: " " * len(spaces[0]), text)


def check_size(root: Any, where: str) -> None:
    """Refuse YAML's nodes, or plain data, that are too large once every alias is written out."""
    known: dict[int, tuple[int, int]] = {}

    def measure(item: Any, depth: int) -> tuple[int, int]:
        """Its values and its levels. What an alias repeats is measured only once."""
        limits.DEPTH.check(depth, where)
        content = item.value if isinstance(item, yaml.Node) else item
        if not isinstance(content, Mapping | list | tuple):
            return 1 + (len(content) // 100 if isinstance(content, str) else 0), 1
        if id(item) not in known:
            children: Any = content.values() if isinstance(content, Mapping) else content
            if isinstance(item, yaml.MappingNode):
                children = (node for pair in content for node in pair)
            sizes, levels = zip((1, 0), *(measure(x, depth + 1) for x in children), strict=True)
            known[id(item)] = sum(sizes), 1 + max(levels)
        return known[id(item)]

    size, levels = measure(root, 1)
    limits.DEPTH.check(levels, where)
    limits.VALUES.check(size, where)


def holds_options(key: object, siblings: Mapping[Any, Any]) -> bool:
    """Whether the value of `key` is for a user's class: in its entry, or in `vary`."""
    is_varied = re.match(r"policies\..+\.options(\.|$)", str(key)) is not None
    return is_varied or (key == "options" and "class" in siblings)


def typed_scalar(text: str) -> Any:
    """What an option without quotes stands for. `010` is ten, and a date stays text."""
    if text in (text.lower(), text.capitalize(), text.upper()) and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for number in (int, float, lambda text: int(text, 0)):
        with suppress(ValueError):
            return number(text)
    return text


def _value(node: Any, *, typed: bool) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, typed=typed) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        pairs = _pairs(node)
        _warn_of_decimal_comma(pairs.get("thresholds"))
        return {k: _value(v, typed=typed or holds_options(k, pairs)) for k, v in pairs.items()}
    if node.tag == _PLAIN and node.value in _NULLS:
        return None
    is_typed = node.tag == _PLAIN or node.tag.endswith((":int", ":float", ":bool", ":null"))
    return typed_scalar(node.value) if typed and is_typed else node.value


def _warn_of_decimal_comma(thresholds: yaml.Node | None) -> None:
    """`[0,25]` may mean 0 and 25, but far more often it means 0.25. Only its spacing shows that."""
    items = thresholds.value if isinstance(thresholds, yaml.SequenceNode) else []
    for zero, after in pairwise(items):
        is_tight = after.start_mark.index == zero.end_mark.index + 1
        if zero.value == "0" and is_tight and re.fullmatch(r"[1-9]\d*", str(after.value)):
            logging.getLogger("fairbandit").warning(
                f"thresholds: 0,{after.value} is read as two thresholds, 0 and {after.value}. For "
                f"one threshold, write 0.{after.value}. For two, put a space after the comma."
            )


def _pairs(node: Any) -> dict[str, Any]:
    """A mapping's nodes by their keys, with those that `<<` brings in, of which the first wins."""
    if not isinstance(node, yaml.MappingNode):
        raise _problem("`<<` takes a mapping, or a list of them", node)
    own, inherited = {}, dict[str, Any]()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _problem("a key cannot be a list or a mapping", key)
        if (key.tag, key.value) == (_PLAIN, "<<"):
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                inherited |= {k: v for k, v in _pairs(source).items() if k not in inherited}
        elif key.value in own:
            raise _problem(f"the key {key.value!r} is repeated", key)
        else:
            own[key.value] = value
    return inherited | own


def _problem(problem: str, node: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, mapping by mapping."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def nested(keys: list[str], value: Any) -> dict[str, Any]:
    """What a dotted key stands for: `a.b` and 1 give `{a: {b: 1}}`."""
    return {keys[0]: nested(keys[1:], value) if keys[1:] else value}
