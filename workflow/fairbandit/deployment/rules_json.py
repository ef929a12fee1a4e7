"""A file of rules as JSON: reading it, writing it for people, and telling if it was edited."""

import json
from pathlib import Path
from typing import Any

from fairbandit import limits
from fairbandit.errors import FairbanditError
from fairbandit.policy_learning.rules import FAIR_KIND, FORMAT, KIND, RulesFile
from fairbandit.report.log import rule_text


def read_json(path: Path) -> dict[str, Any]:
    """The content of a file of rules, or of fair rules, in a format that this version reads."""
    try:
        limits.RULES_FILE.check(path.stat().st_size, str(path))
        text = path.read_bytes()
    except OSError as error:
        raise FairbanditError(f"{path}: {error.strerror or error}.") from None
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        line = f" on line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise FairbanditError(f"{path} is not a file of rules, or is damaged{line}.") from None
    if not isinstance(content, dict) or content.get("kind") not in (KIND, FAIR_KIND):
        raise FairbanditError(f"{path} is not a file of rules. A run writes one as rules.json.")
    if not isinstance(version := content.get("format"), int) or version < 1:
        raise FairbanditError(f"{path} is damaged: its `format` is {version!r:.20}, not 1 or 2.")
    if version > FORMAT:
        raise FairbanditError(
            f"{path} has format {version!r:.20}, and this version reads formats up to {FORMAT}. "
            "Upgrade fairbandit."
        )
    return content


def was_edited(document: RulesFile) -> bool:
    """Format 1 has no digest, but its sentences say what the rules were when it was written."""
    if document.edited or not (document.fairness or document.value):  # Then it claims nothing.
        return document.edited
    if document.format > 1:
        return document.digest != document.content_digest()
    lines = rule_text.figured(document)
    said, claim = document.sentences[: len(lines)], document.sentences[len(lines) :]
    if (fairness := document.fairness) and fairness.certified:
        is_claimed = bool(claim) and claim[0].startswith(f"Certified fair at τ = {fairness.tau:g}:")
        return not is_claimed or list(said) != lines
    return list(said) != lines


def readable_json(value: Any, indent: str = "") -> str:
    """JSON in which whatever fits on a line is on one."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if len(indent + flat) <= 88 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return (
            "[\n"
            + ",\n".join(inner + readable_json(item, inner) for item in value)
            + f"\n{indent}]"
        )
    lines = (
        f"{inner}{readable_json(key)}: {readable_json(item, inner)}" for key, item in value.items()
    )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
