"""Rules that give each user an arm: to read, to save, and to apply to new users."""

import hashlib
import json
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Bools, Floats, distinct
from fairbandit.data.predicates import positions
from fairbandit.errors import FairbanditError
from fairbandit.io.atomic import write_text
from fairbandit.io.table import Column, Labels, Layout, Numbers, RawTable, Wanted
from fairbandit.policy_learning.rules import FAIR_KIND, FORMAT, KIND, RulesFile, Support, rule_of
from fairbandit.randomness import stream
from fairbandit.report.log.rule_text import sentences, shown

if TYPE_CHECKING:
    import pandas as pd

    from fairbandit.policy_learning.learner import PolicyLearner

log = logging.getLogger("fairbandit")
_ID = "\0id"  # No feature can have this name.
_CAUSES = 4  # Named in one sentence.
_FEW_TO_MIX = 100  # Rows.


@dataclass(frozen=True)
class Applied:
    arms: dict[str, Labels]  # By the name of the result's column.
    outside: int  # Users who are unlike any in the log.
    warnings: list[str]


class Rules:
    """Get them from `Study.recommend` or `load_rules`. `str(rules)` reads as sentences."""

    def __init__(self, document: RulesFile) -> None:
        self.document = document

    def __str__(self) -> str:
        return "\n".join(sentences(self.document))

    def __repr__(self) -> str:
        return f"<Rules: {' '.join(map(str.strip, sentences(self.document)))}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rules) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def features(self) -> tuple[str, ...]:
        """The features that the rules read, and so all that new users need."""
        return tuple(dict.fromkeys(predicate.feature for predicate in self.document.predicates))

    @property
    def certified(self) -> bool:
        """Whether they passed the test of fairness. Rules chosen without a τ took none."""
        return bool(self.document.fairness and self.document.fairness.certified)

    def apply(
        self, frame: "pd.DataFrame", *, seed: int | None = None, id: str | None = None
    ) -> "pd.DataFrame":
        """The columns `arm_<name>`, as text, with the index of `frame`.

        Rules that mix two trees draw a row's tree from `seed` and the row's position, or its value
        in the column `id`. `attrs["outside"]` counts the users who are unlike any in the log.
        """
        import pandas as pd

        from fairbandit.io.read import read_table

        if not isinstance(frame, pd.DataFrame):
            raise FairbanditError(f"apply takes a DataFrame of users, not {frame!r:.60}.")
        if len(frame) == 0:
            names = self.document.trees[0].rules[0].arm
            return pd.DataFrame(columns=[f"arm_{name}" for name in names], index=frame.index)
        applied = self.assign(read_table(frame, self.wanted(id), self.layout()), seed)
        for warning in applied.warnings:
            log.warning(warning)
        arms = {name: np.array(arm.labels, object)[arm.codes] for name, arm in applied.arms.items()}
        result = pd.DataFrame(arms, frame.index)
        result.attrs["outside"] = applied.outside
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(Path(path), _readable(self._content()) + "\n")

    def wanted(self, id: str | None = None) -> dict[str, Wanted]:
        """The columns to read. Untested ones with few values show who is unlike the log's users."""
        return {
            name: Wanted(known.columns, known.kind, optional=name not in self.features)
            for name, known in self.document.features.items()
            if name in self.features or known.seen is not None
        } | ({_ID: Wanted((id,), "labels")} if id else {})

    def layout(self) -> Layout:
        return Layout(missing=self.document.missing, decimal=self.document.decimal)

    def assign(self, table: RawTable, seed: int | None = None) -> Applied:
        """The arms for a table of the `wanted` columns."""
        trees, columns, warnings = self.document.trees, dict(table.columns), []
        ids = columns.pop(_ID, None)
        assert not isinstance(ids, Numbers)
        rule = rule_of(trees[0], columns, table.rows)
        if len(trees) > 1:
            coin = _coins(self.document.seed if seed is None else seed, table.rows, ids)
            second = len(trees[0].rules) + rule_of(trees[1], columns, table.rows)
            rule = np.where(coin < trees[0].chance, rule, second)
            if ids is None and seed is None and table.rows < _FEW_TO_MIX:
                warnings.append(
                    "These rules mix two trees by each row's position, so small batches all get "
                    "the same draws. Name a column of user ids as `id`, or vary `seed`."
                )
        arms = [rule.arm for tree in trees for rule in tree.rules]
        outside, causes = np.zeros(table.rows, bool), {}
        for cause, rows in novelties(self.document, columns):
            if rows.any():
                outside |= rows
                causes[cause] = int(rows.sum())
        if causes:
            warnings.append(_outside(int(outside.sum()), table.rows, causes))
        named = {f"arm_{name}": Labels(rule, tuple(arm[name] for arm in arms)) for name in arms[0]}
        return Applied(named, int(outside.sum()), warnings)

    def _content(self) -> dict[str, Any]:
        said = self.document.model_copy(update={"sentences": tuple(sentences(self.document))})
        return said.model_dump(mode="json", exclude_defaults=True)


def rules_of(learner: "PolicyLearner", tau: float | None) -> Rules:
    """A log's best rules, or with `tau` its best fair ones."""
    if tau is None:
        return Rules(learner.document)
    if isinstance(tau, bool) or not isinstance(tau, Real) or not 0 <= tau < math.inf:
        raise FairbanditError(f"tau must be a finite number, at least 0, not {tau!r}.")
    fair = learner.fair(float(tau))
    if not fair.found:
        raise FairbanditError(
            f"no fair rules were found at τ = {tau:g}. The closest leave a gap of "
            f"{shown(fair.performance.gap)} between two groups."
        )
    return Rules(fair.document)


def save_fair_rules(path: Path, found: Sequence[Rules]) -> None:
    content = {"kind": FAIR_KIND, "format": FORMAT, "by_tau": [rules._content() for rules in found]}
    write_text(path, _readable(content) + "\n")


def load_rules(path: str | os.PathLike[str], tau: float | None = None) -> Rules:
    """Rules as `Rules.save` left them; or, of a run's `fair_rules.json`, those for `tau`.

    The file needs no study beside it, and runs no code.
    """
    content = _read(Path(path))
    entries = content.get("by_tau") if content["kind"] == FAIR_KIND else [content]
    if not isinstance(entries, list):
        raise FairbanditError(f"{path} is damaged: it has no list `by_tau`.")
    documents = [RulesFile.parse(entry, str(path)) for entry in entries]
    if tau is None and content["kind"] == KIND:
        return Rules(documents[0])
    by_tau = {found.fairness.tau: found for found in documents if found.fairness}
    if tau not in by_tau:
        held = f"fair rules for tau = {', '.join(map(repr, by_tau))}" if by_tau else "no fair rules"
        cure = "Name one as tau." if by_tau else "A run writes those it finds to fair_rules.json."
        raise FairbanditError(f"{path} holds {held}. {cure}")
    return Rules(by_tau[tau])


def _read(path: Path) -> dict[str, Any]:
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
    if (version := content.get("format")) != FORMAT:
        raise FairbanditError(
            f"{path} has format {version!r:.20}, and this version reads format {FORMAT}. "
            "Upgrade fairbandit."
        )
    return content


def novelties(document: RulesFile, columns: Mapping[str, Column]) -> Iterator[tuple[str, Bools]]:
    """Each way of being outside the log's support_of, in words, with the rows that are so."""
    for name, column in columns.items():
        yield from _novel_values(name, document.features[name], column)
    if document.together and set(document.together) <= set(columns):
        seen = [document.features[name].seen or () for name in document.together]
        found = [positions(columns[n], s) for n, s in zip(document.together, seen, strict=True)]
        combinations, which = distinct(np.array(found).T + 1)
        logged = set(document.combinations)
        is_new = [
            codes.all() and tuple(s[c - 1] for s, c in zip(seen, codes, strict=True)) not in logged
            for codes in combinations
        ]
        names = " and ".join(document.together)
        yield f"a combination of {names} that was never logged", np.array(is_new, bool)[which]


def _novel_values(name: str, known: Support, column: Column) -> Iterator[tuple[str, Bools]]:
    empty = column.missing
    if not known.seen_empty:
        yield f"no {name}", empty
    if known.seen is not None:
        yield f"a new value of {name}", ~empty & (positions(column, known.seen) < 0)
    elif known.range and isinstance(column, Numbers):
        low, high = known.range
        yield f"{name} outside {low:g} to {high:g}", (column.values < low) | (column.values > high)


def _coins(seed: int, rows: int, ids: Labels | None) -> Floats:
    """(rows,) uniform draws, which follow the ids if there are any."""
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise FairbanditError(f"the seed must be a whole number, at least 0, not {seed!r}.")
    rng = stream(int(seed), "rules")
    coins = rng.random(rows)
    if ids is None:
        return coins
    salt = stream(int(seed), "ids").bytes(16)
    digests = b"".join(
        hashlib.blake2b(label.encode(), digest_size=8, salt=salt).digest() for label in ids.labels
    )
    by_id = np.append(np.frombuffer(digests, "<u8") / 2.0**64, 0)
    return np.where(ids.missing, coins, by_id[ids.codes])


def _outside(count: int, rows: int, causes: Mapping[str, int]) -> str:
    commonest = sorted(causes, key=lambda cause: -causes[cause])
    named = [f"{causes[cause]:,} with {cause}" for cause in commonest[:_CAUSES]]
    return (
        f"{count:,} of {rows:,} users are outside the log's experience: "
        f"{'; '.join(named + ['and others'] * (len(causes) > _CAUSES))}. "
        "They got an arm, but the log says nothing of its gain or fairness for them."
    )


def _readable(value: Any, indent: str = "") -> str:
    """JSON in which whatever fits on a line is on one."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if len(indent + flat) <= 88 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _readable(item, inner) for item in value) + f"\n{indent}]"
    lines = (f"{inner}{_readable(key)}: {_readable(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
