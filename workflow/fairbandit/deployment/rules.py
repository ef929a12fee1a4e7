"""Rules that give each user an arm: to read, to save, and to apply to new users."""

import hashlib
import logging
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.deployment import checks
from fairbandit.deployment.reading import ReadingOptions, as_in_the_log, wanted
from fairbandit.deployment.rules_json import read_json, readable_json, was_edited
from fairbandit.errors import FairbanditError
from fairbandit.io.atomic import write_text
from fairbandit.io.read import read_table
from fairbandit.io.table import Labels, Layout, Numbers, RawTable, Wanted
from fairbandit.policy_learning.rules import (
    FAIR_KIND,
    FORMAT,
    KIND,
    RuleList,
    RulesFile,
    rule_of,
)
from fairbandit.randomness import fresh_seed, stream
from fairbandit.report.log import rule_text

if TYPE_CHECKING:
    import pandas as pd

    from fairbandit.policy_learning.learner import PolicyLearner

log = logging.getLogger("fairbandit")
_ID = "\0id"  # No feature can have this name.
_FEW_TO_MIX = 100  # Rows.
_AS_WRITTEN = ReadingOptions()


@dataclass(frozen=True)
class Assignment:
    """The arms that a batch of users got."""

    arms: dict[str, Labels]  # By the name of the result's column. All have the same codes.
    propensity: Floats | None  # (rows,) the probability of each row's arm, if it was asked for
    outside: int  # Users who are unlike any in the log.
    certified: bool
    warnings: list[str]
    seed: int | None  # The one that was picked to explore this batch, if it had none and no ids.


class Rules:
    """Rules that give each user an arm. Get them from `Study.recommend` or `load_rules`.

    They are one policy tree over the raw user features, or a random mixture of two. `str(rules)`
    reads as sentences. They need neither the study nor the log to be applied.

    Examples
    --------
    >>> import numpy as np, pandas as pd, fairbandit
    >>> rng = np.random.default_rng(0)
    >>> log = pd.DataFrame({name: rng.integers(2, size=4000) for name in ("sex", "member", "mail")})
    >>> log["bought"] = rng.random(4000) < 0.4 + log.mail * np.where(log.member, 0.3, -0.3)
    >>> roles = {"users": ["sex", "member"], "sensitive": "sex", "arms": "mail", "reward": "bought"}
    >>> rules = fairbandit.load_study({"log": log, **roles}).recommend()
    >>> rules.features
    ('member',)
    >>> rules.apply(pd.DataFrame({"member": [1, 0]}), explore=0.1, seed=0)
      arm_mail  propensity
    0        1        0.95
    1        0        0.95
    """

    def __init__(self, document: RulesFile) -> None:
        self.document = document.without_claims() if was_edited(document) else document

    def __str__(self) -> str:
        return "\n".join(rule_text.sentences(self.document))

    def __repr__(self) -> str:
        return f"<Rules: {' '.join(map(str.strip, rule_text.sentences(self.document)))}>"

    def _repr_html_(self) -> str:
        return rule_text.as_html(self.document)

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
        """Whether they passed the test of fairness, and have not been edited since.

        Rules that were chosen without a τ took no such test.
        """
        return bool(self.document.fairness and self.document.fairness.certified)

    def apply(
        self,
        frame: "pd.DataFrame",
        *,
        seed: int | None = None,
        id: str | None = None,
        explore: float | None = None,
        decimal: Literal[".", ","] | None = None,
        missing: Sequence[str] = (),
        scale: Mapping[str, float] | None = None,
        date_format: str | None = None,
    ) -> "pd.DataFrame":
        """Give each user an arm.

        Each feature is read as it was in the log. One that is written otherwise, and could be
        misread, is refused with a message that names the option which settles it.

        Parameters
        ----------
        frame
            A row for each user, with at least the columns in `features`.
        seed
            Seeds the random draws of a mixture and of `explore`. The default is the study's seed,
            but exploring without `id` takes a new one from the system for each call, and gives it
            as `attrs["seed"]`.
        id
            A column of user ids. A user's draws then follow their id and not their row's position,
            so they are the same in every batch.
        explore
            The share of users who get an arm drawn uniformly from all of the log's arms. If it is
            given, even as 0, the result has the column `propensity`.
        decimal, missing
            The decimal mark of numbers that are stored as text, and more cells that mean no value.
        scale
            By feature, what one of this table's units is in the log's, such as 60 if the table has
            hours and the log had minutes.
        date_format
            How dates are written, such as "%d/%m/%Y", where day and month could be confused.

        Returns
        -------
        The columns `arm_<name>`, as text, with the index of `frame`. `attrs["outside"]` counts the
        users who are unlike any in the log, and `attrs["certified"]` says whether the certificate
        covers these assignments.
        """
        import pandas as pd

        names = [f"arm_{name}" for name in self.document.rules[0].arm]
        if _is_empty(frame):
            columns = names + ["propensity"] * (explore is not None)
            return pd.DataFrame(columns=columns, index=frame.index)
        table = read_table(frame, self.wanted(id), self.layout(decimal=decimal, missing=missing))
        found = self.assign(table, seed, explore, ReadingOptions(scale or {}, date_format))
        for warning in found.warnings:
            log.warning(warning)
        arms = {name: np.array(arm.labels, object)[arm.codes] for name, arm in found.arms.items()}
        result = pd.DataFrame(arms, frame.index)
        if found.propensity is not None:
            result["propensity"] = found.propensity
        result.attrs |= {"outside": found.outside, "certified": found.certified}
        if found.seed is not None:
            result.attrs["seed"] = found.seed
        return result

    def action_probabilities(
        self, frame: "pd.DataFrame", *, explore: float = 0.0
    ) -> "pd.DataFrame":
        """The probability with which each user gets each arm. Nothing is drawn.

        Parameters
        ----------
        frame
            A row for each user, with at least the columns in `features`.
        explore
            As for `apply`.

        Returns
        -------
        A table with the index of `frame`, and a column for each arm that anyone could get. The
        columns' index has a level `arm_<name>` for each arm feature. Each row adds up to 1.
        """
        import pandas as pd

        arms, warnings = self._arms(_share(explore))
        shares = np.zeros((0, len(arms)))
        if not _is_empty(frame):
            table = read_table(frame, self.wanted(), self.layout())
            columns, assumed = as_in_the_log(self.document, table.columns, _AS_WRITTEN)
            warnings += assumed
            shares = np.zeros((table.rows, len(arms)))
            shares[:, : len(self._explored)] = explore / len(self._explored) if explore else 0
            for tree in self.document.trees:
                arm = _places(tree, arms)[rule_of(tree, columns, table.rows)]
                shares[np.arange(table.rows), arm] += (1 - explore) * tree.chance
        for warning in (*self._doubts(), *warnings):
            log.warning(warning)
        labels = pd.DataFrame(arms).add_prefix("arm_")
        index = labels.set_index(list(labels)).index if labels.shape[1] else None
        return pd.DataFrame(shares, frame.index, index)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rules as JSON, for `load_rules` and `fairbandit apply`.

        Parameters
        ----------
        path
            The file to write. One that exists is replaced.
        """
        write_text(Path(path), readable_json(self._content()) + "\n")

    def wanted(self, id: str | None = None) -> dict[str, Wanted]:
        """The columns to read. Untested ones with few values show who is unlike the log's users."""
        return {
            name: wanted(known, optional=name not in self.features)
            for name, known in self.document.features.items()
            if name in self.features or known.seen is not None
        } | ({_ID: Wanted((id,), "labels")} if id else {})

    def layout(
        self, *, decimal: Literal[".", ","] | None = None, missing: Sequence[str] = ()
    ) -> Layout:
        """The log's table keys, with a batch's own."""
        if decimal not in (None, ".", ","):
            raise FairbanditError(f"`decimal` must be '.' or ',', not {decimal!r}.")
        more = [missing] if isinstance(missing, str) else map(str, missing)
        return Layout(
            missing=(*self.document.missing, *more), decimal=decimal or self.document.decimal
        )

    def assign(
        self,
        table: RawTable,
        seed: int | None = None,
        explore: float | None = None,
        options: ReadingOptions = _AS_WRITTEN,
    ) -> Assignment:
        """The arms for a table of the `wanted` columns."""
        document, rows, share = self.document, table.rows, _share(explore or 0.0)
        raw = dict(table.columns)
        ids = raw.pop(_ID, None)
        assert not isinstance(ids, Numbers)
        columns, assumed = as_in_the_log(document, raw, options)
        matched = [rule_of(tree, columns, rows) for tree in document.trees]
        arms, warnings = self._arms(share)
        effects = [] if document.edited else rule_text.side_effects(document)
        warnings = [*[" ".join(effects)] * bool(effects), *self._doubts(), *assumed, *warnings]
        trees = [
            (tree.chance, _places(tree, arms)[rule])
            for tree, rule in zip(document.trees, matched, strict=True)
        ]
        picked = None
        if share and seed is None and ids is None:
            # With the study's seed, every night's batch would explore the same positions.
            seed = picked = fresh_seed()
        draws = partial(_draws, document.seed if seed is None else seed, rows, ids)
        arm = trees[0][1]
        if len(trees) > 1:
            arm = np.where(draws("rules", "ids") < trees[0][0], arm, trees[1][1])
        propensity = np.zeros(rows)
        if share:
            explored = len(self._explored)
            place = draws("explore", "explore by id") / share  # Uniform again, where it is below 1.
            arm = np.where(place < 1, np.minimum(place, 1) * explored, arm).astype(np.int64)
            propensity += share / explored * (arm < explored)
        propensity += (1 - share) * sum(chance * (own == arm) for chance, own in trees)
        if len(trees) > 1 and ids is None and seed is None and rows < _FEW_TO_MIX:
            warnings.append(rule_text.SAME_DRAWS)
        # A uniform draw has no gap in allocation, so it can only narrow that one.
        is_void = bool(share and document.fairness and document.fairness.criterion != "allocation")
        if is_void and self.certified:
            warnings.append(rule_text.exploring(share))
        causes = {cause: at for cause, at in checks.novelties(document, columns) if at.any()}
        outside = int(np.any([np.zeros(rows, bool), *causes.values()], axis=0).sum())
        if causes:
            counts = {cause: int(at.sum()) for cause, at in causes.items()}
            warnings.append(rule_text.outside(document, outside, rows, counts))
        if shifts := checks.shifts(document, columns, matched):
            warnings.append(rule_text.shifted(document, shifts))
        if (shifts or share or document.edited) and (cost := self._overspent(arms, arm)):
            warnings.append(rule_text.over_budget(document, cost))
        return Assignment(
            {f"arm_{name}": Labels(arm, tuple(each[name] for each in arms)) for name in arms[0]},
            None if explore is None else np.minimum(propensity.round(14), 1),
            outside,
            self.certified and not is_void and not shifts,
            warnings,
            picked,
        )

    @property
    def unlisted(self) -> list[str]:
        """The tested features whose labels in the log the file does not list."""
        tested = ((name, self.document.features[name]) for name in self.features)
        return [name for name, known in tested if known.kind == "labels" and known.seen is None]

    @property
    def _explored(self) -> list[dict[str, str]]:
        """The log's arms, or those that the rules name if the file does not list them."""
        return _distinct(self.document.arms or [rule.arm for rule in self.document.rules])

    def _arms(self, explore: float) -> tuple[list[dict[str, str]], list[str]]:
        """The arms that anyone could get, the explored ones first; and warnings about them."""
        named = [rule.arm for rule in self.document.rules]
        if not explore:
            return _distinct(named), []
        if len(explored := self._explored) < 2:
            raise FairbanditError(
                "`explore` needs two arms or more, and these rules know of one. If the log has "
                "more, learn the rules again."
            )
        return _distinct(explored + named), [rule_text.few_arms(explored)] * (
            not self.document.arms
        )

    def _doubts(self) -> list[str]:
        """Warnings about the file itself."""
        document = self.document
        found = [rule_text.edited(document)] if document.edited else []
        found += [rule_text.unknown_label(*each) for each in checks.unknown_labels(document)]
        return found + [rule_text.unchecked(self.unlisted)] * bool(self.unlisted)

    def _overspent(self, arms: list[dict[str, str]], arm: Ints) -> float | None:
        """The mean cost of the arms, if it is over the budget."""
        document = self.document
        if document.budget is None or not document.costs:
            return None
        costs = dict(zip(map(_key, document.arms), document.costs, strict=True))
        cost = float(np.array([costs.get(_key(each), 0.0) for each in arms])[arm].mean())
        return cost if cost > document.budget else None

    def _content(self) -> dict[str, Any]:
        said = {"sentences": tuple(rule_text.sentences(self.document))}
        return self.document.model_copy(update=said).model_dump(mode="json", exclude_defaults=True)


def rules_of(learner: "PolicyLearner", tau: float | None) -> Rules:
    """A log's best rules, or with `tau` its best fair ones."""
    if tau is None:
        return Rules(learner.document)
    if isinstance(tau, bool) or not isinstance(tau, Real) or not 0 <= tau < math.inf:
        raise FairbanditError(f"tau must be a finite number, at least 0, not {tau!r}.")
    fair = learner.fair(float(tau))
    if not fair.found and (fairness := fair.document.fairness):
        raise FairbanditError(rule_text.none_found(fairness))
    return Rules(fair.document)


def save_fair_rules(path: Path, found: Sequence[Rules]) -> None:
    """Write the fair rules of every threshold as one file."""
    content = {"kind": FAIR_KIND, "format": FORMAT, "by_tau": [rules._content() for rules in found]}
    write_text(path, readable_json(content) + "\n")


def load_rules(path: str | os.PathLike[str], tau: float | None = None) -> Rules:
    """Load rules that `Rules.save` or a run wrote. The file runs no code, and needs no study.

    Rules that were changed by hand load too, but are no longer certified.

    Parameters
    ----------
    path
        A `rules.json` or a `fair_rules.json`.
    tau
        Which of the rules in a `fair_rules.json` to load.

    Examples
    --------
    >>> import json, pathlib, pandas as pd
    >>> young = {"when": [{"feature": "age", "at_most": 30}], "arm": {"offer": "mail"}}
    >>> content = {"kind": "fairbandit rules", "format": 2}
    >>> content["trees"] = [{"rules": [young, {"arm": {"offer": "none"}}]}]
    >>> content["features"] = {"age": {"columns": ["age"], "kind": "numbers"}}
    >>> _ = pathlib.Path("rules.json").write_text(json.dumps(content))
    >>> print(load_rules("rules.json"))
    If age ≤ 30, send offer = mail.
    Send offer = none to everyone else.
    """
    content = read_json(Path(path))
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


def _is_empty(frame: object) -> bool:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise FairbanditError(f"apply takes a DataFrame of users, not {frame!r:.60}.")
    return len(frame) == 0


def _share(explore: float) -> float:
    if isinstance(explore, bool) or not isinstance(explore, Real) or not 0 <= explore <= 1:
        raise FairbanditError(f"`explore` must be a share of users from 0 to 1, not {explore!r}.")
    return float(explore)


def _key(arm: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(arm.items())


def _distinct(arms: Sequence[dict[str, str]]) -> list[dict[str, str]]:
    return list({_key(arm): arm for arm in arms}.values())


def _places(tree: RuleList, arms: list[dict[str, str]]) -> Ints:
    """The place of each rule's arm among `arms`."""
    return np.array([arms.index(rule.arm) for rule in tree.rules])


def _draws(seed: int, rows: int, ids: Labels | None, by_row: str, by_id: str) -> Floats:
    """(rows,) uniform draws, which follow the ids if there are any. The names pick the streams."""
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise FairbanditError(f"the seed must be a whole number, at least 0, not {seed!r}.")
    draws = stream(int(seed), by_row).random(rows)
    if ids is None:
        return draws
    salt = stream(int(seed), by_id).bytes(16)
    digests = b"".join(
        hashlib.blake2b(label.encode(), digest_size=8, salt=salt).digest() for label in ids.labels
    )
    of_id = np.append(np.frombuffer(digests, "<u8") / 2.0**64, 0)
    return np.where(ids.missing, draws, of_id[ids.codes])
