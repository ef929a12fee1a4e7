"""YAML in which every value is text until the schema says otherwise.

Plain PyYAML would turn the label `no` into False and `007` into 7, and leave `1e-3` as text.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from fairbandit.errors import FairbanditError


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} is repeated"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_TextLoader.add_implicit_resolver("!null", re.compile(r"^(?:~|null|)$"), ["~", "n", ""])
_TextLoader.add_constructor("!null", lambda loader, node: None)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise FairbanditError(f"{path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FairbanditError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise FairbanditError(f"{path}: not YAML text. Save it as UTF-8.") from None
    if content is None:
        return {}
    if not isinstance(content, dict):
        raise FairbanditError(f"{path}: expected YAML with keys and values.")
    return content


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
