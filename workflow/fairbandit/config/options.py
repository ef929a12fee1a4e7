"""The `options` of a class that a config names, on their way through Snakemake's command line.

Snakemake makes text of every value in `--config`. So `fairbandit run` passes options as one JSON
text, and those that were typed after `snakemake --config` are read as YAML without quotes.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from fairbandit.config.yaml_file import holds_options, typed_scalar


def packed(config: Mapping[str, Any]) -> dict[str, Any]:
    return _with_options(config, json.dumps)


def unpacked(config: Mapping[str, Any], *, from_command_line: bool) -> dict[str, Any]:
    def restored(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: restored(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(restored, value))
        # In a config file, PyYAML leaves only such numbers as `1e-3` as text.
        is_open = isinstance(value, str) and (from_command_line or re.match(r"-?[\d.]+e", value))
        return typed_scalar(value) if is_open else value

    def options(value: Any) -> Any:
        try:
            return json.loads(value)
        except (TypeError, ValueError):
            return restored(value)

    return _with_options(config, options)


def _with_options(config: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    def changed(entry: Any) -> Any:
        if isinstance(entry, list):
            return list(map(changed, entry))
        if not isinstance(entry, Mapping):
            return entry
        return {key: change(x) if holds_options(key, entry) else x for key, x in entry.items()}

    return {key: changed(value) if key == "policies" else value for key, value in config.items()}
