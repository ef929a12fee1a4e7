"""The audit of a log, from its fitted nuisances to an `AuditResult`.

`verdicts` is all that a verdict needs. `with_allocation` and `explained` add to that on request.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from fairbandit.arrays import Floats, Ints, ratio
from fairbandit.config.schema import CriterionName
from fairbandit.estimation.aipw import AIPW, GroupMeans
from fairbandit.estimation.intervals import ALPHA
from fairbandit.estimation.nuisances import UserModels
from fairbandit.fairness.decomposition import decompose
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.gaps import GroupGaps, first_group, point
from fairbandit.fairness.result import (
    Alternative,
    Assumptions,
    AuditResult,
    Gap,
    Group,
    PointEstimate,
    ProfileGaps,
    ReferenceEffect,
    StratumGap,
    Subgroup,
    Verdict,
)
from fairbandit.fairness.robustness import robustness_values, sensitivities
from fairbandit.fairness.strata import StrataGaps, effects_of, strata_gaps
from fairbandit.fairness.subgroups import worst_subgroups
from fairbandit.fairness.suspects import without
from fairbandit.fairness.verdict import (
    CANNOT_TELL,
    FAIR,
    FOR_GROUPS,
    UNFAIR,
    Confidence,
    rows_needed,
    verdicts,
)


@dataclass(frozen=True)
class Question:
    """What a study asks of its log, besides the criterion."""

    thresholds: tuple[float, ...] | None
    default_shares: tuple[float, ...]  # Of the reference effect, for want of thresholds.
    min_ratio: float | None
    monitor: bool
    all_are_effects: bool  # Whether the study says that S causes every feature not held fixed.
    stream: Callable[[str, int], np.random.Generator]  # For a criterion and a grouping.


def reference_effect(fitted: FittedLog) -> ReferenceEffect:
    """The size that default thresholds are shares of, in the unit of the criterion.

    For `uplift` it is the largest average uplift beyond chance, or else the nearest to that, since
    a rare arm's is noise. For `allocation` it is the largest share of an arm but the control.
    """
    data, criterion = fitted.data, fitted.criterion
    is_offer = np.arange(len(data.arms)) != criterion.control
    if criterion.name == "outcome":
        return ReferenceEffect(float(np.nanmean(abs(data.reward))))
    if criterion.name == "allocation":
        shares = np.bincount(data.arm) * is_offer / len(data)
        return ReferenceEffect(float(shares.max()), int(shares.argmax()))
    found = criterion.by_arm(fitted.estimator.overall())[0, 0].interval(ALPHA / is_offer.sum())
    size = np.nan_to_num(abs(found.value)) * is_offer
    is_clear = (found.least_size > 0) & is_offer
    clarity = size * is_clear if is_clear.any() else ratio(size, found.high - found.low) + is_offer
    arm = int(clarity.argmax())
    # An uplift of exactly 0 is no measure. What chance alone would give is the next best.
    is_none = size[arm] <= 1e-9 * (data.span[1] - data.span[0])
    by_chance = np.nanstd(data.reward) / np.sqrt(len(data))
    uplift = PointEstimate(*point(found, arm))
    return ReferenceEffect(float(by_chance if is_none else size[arm]), arm, uplift)


def default_thresholds(reference: float, shares: Sequence[float]) -> tuple[float, ...]:
    """These `shares` of the size of the reference effect, to four digits."""
    return tuple(float(f"{share * reference:.4g}") for share in shares)


class Auditor:
    """Answers a `Question` about a fitted log. Each result is computed when it is first read."""

    def __init__(
        self, fitted: FittedLog, question: Question, models: UserModels | None = None
    ) -> None:
        self._fitted, self._question, self._models = fitted, question, models
        self._data, self._estimator = fitted.data, fitted.estimator
        self._confidence = Confidence(len(fitted.data), question.monitor)
        self._groups = tuple(
            Group(each.attributes, labels, int(rows), bool(is_main), bool(is_tiny))
            for each in fitted.data.groupings
            for labels, rows, is_main, is_tiny in zip(
                each.labels, each.counts, each.main, each.tiny, strict=True
            )
        )
        self._means = cache(self._estimator.by_group)

    @cached_property
    def verdicts(self) -> AuditResult:
        """The gaps, the subgroups and the verdicts."""
        fitted, question, name = self._fitted, self._question, self._fitted.criterion.name
        compared = self._comparisons()
        gaps = tuple(row for each in compared.values() for of in each for row in of.gap_rows())
        precision = np.concatenate([each.precision() for each in compared[name]], axis=1)
        reference, (space, profile) = reference_effect(fitted), fitted.profiles()
        thresholds = question.thresholds or default_thresholds(
            reference.size, question.default_shares
        )
        result = AuditResult(
            space=space,
            rows=len(self._data),
            criterion=fitted.criterion,
            thresholds=thresholds,
            has_own_thresholds=bool(question.thresholds),
            min_ratio=question.min_ratio,
            reference=reference,
            assumptions=self._assumptions(),
            diagnostics=fitted.diagnostics,
            groups=self._groups,
            means=tuple(row for each in compared.values() for of in each for row in of.mean_rows()),
            gaps=gaps,
            raw_gaps=self._raw_gaps(gaps),
            subgroups=tuple(sorted(self._within_groups[0], key=lambda each: -each.low)),
            worst_stratum=self._worst_stratum,
            profiles=self._profile_gaps(profile),
            verdicts=tuple(self._verdict(tau, gaps, precision) for tau in thresholds),
        )
        if not result.is_trusted:
            return result
        rows = zip(result.verdicts, robustness_values(fitted, result), strict=True)
        return replace(result, verdicts=tuple(replace(row, robustness_value=v) for row, v in rows))

    @cached_property
    def with_allocation(self) -> AuditResult:
        """The same, with every criterion that the log has."""
        result = self.verdicts
        if self._estimator.arms == 1 or any(result.disparities("allocation")):
            return result
        compared = self._compare("allocation")
        return replace(
            result,
            means=(*result.means, *(row for each in compared for row in each.mean_rows())),
            gaps=(*result.gaps, *(row for each in compared for row in each.gap_rows())),
        )

    @cached_property
    def explained(self) -> AuditResult:
        """The same, with the parts of the gap in outcome, and what the verdict turns on."""
        result, attributes = self.with_allocation, range(len(self._data.sensitive))
        parts = (decompose(self._fitted, at, self._confidence, self._models) for at in attributes)
        return replace(
            result,
            explanation=tuple(part for each in parts for part in each),
            sensitivity=tuple(sensitivities(self._fitted, result)),
            alternatives=tuple(self._without(names) for names in self._fitted.suspects()),
        )

    def _without(self, names: tuple[str, ...]) -> Alternative:
        fitted, held = self._fitted, [n for n in self._estimator.held_fixed if n not in names]
        estimator = AIPW.fit(without(self._data, names), held, self._models)
        other = Auditor(replace(fitted, estimator=estimator), self._question)
        gaps = tuple(
            g for each in other._comparisons().values() for of in each for g in of.gap_rows()
        )
        holds_reward, rows = set(names) <= set(fitted.diagnostics.holds_reward), len(estimator.data)
        return Alternative(
            names, holds_reward, rows, estimator.is_trusted, gaps, other._ratio_verdict(gaps)
        )

    def _comparisons(self) -> dict[CriterionName, list[GroupGaps]]:
        """By each criterion that a verdict needs."""
        name = self._fitted.criterion.name
        names: list[CriterionName] = ["outcome"]
        names += ["uplift"] * (self._fitted.criterion.control is not None)
        names += ["allocation"] * (
            name == "allocation" or (name == "uplift" and bool(self._question.min_ratio))
        )
        return {each: self._compare(each) for each in names}

    def _compare(self, name: CriterionName) -> list[GroupGaps]:
        criterion, groupings = replace(self._fitted.criterion, name=name), self._data.groupings
        alpha = (FOR_GROUPS if criterion == self._fitted.criterion else ALPHA) / len(groupings)
        return [
            GroupGaps(
                self._means(at),
                at,
                criterion,
                self._confidence,
                alpha,
                self._question.stream(name, at),
            )
            for at in range(len(groupings))
        ]

    def _raw_gaps(self, gaps: Sequence[Gap]) -> tuple[Gap, ...]:
        if not self._estimator.held_fixed:
            return tuple(gap for gap in gaps if gap.criterion == "outcome" and gap.arm is None)
        outcome, found = replace(self._fitted.criterion, name="outcome"), list[Gap]()
        for at, grouping in enumerate(self._data.groupings):
            means, rng = (
                GroupMeans(self._estimator, grouping.group, None),
                self._question.stream("raw", at),
            )
            found += GroupGaps(
                means, at, outcome, self._confidence, ALPHA, rng, by_arm=False
            ).gap_rows()
        return tuple(found)

    @cached_property
    def _effects(self) -> list[tuple[str, ...]]:
        """For each sensitive attribute, the user features that count as its effects."""
        data, fixed = self._data, (*self._data.sensitive, *self._estimator.held_fixed)
        if self._question.all_are_effects:
            return [tuple(n for n in data.roles.users if n not in fixed)] * len(data.sensitive)
        return [
            effects_of(self._estimator, at, self._fitted.strata)
            for at in range(len(data.sensitive))
        ]

    @cached_property
    def _strata(self) -> list[StrataGaps]:
        fitted = self._fitted
        return [
            strata_gaps(
                self._estimator, at, fitted.criterion, fitted.strata, effects, self._confidence
            )
            for at, effects in enumerate(self._effects)
        ]

    @cached_property
    def _floor(self) -> float:
        """The least τ at which any single user can be certified."""
        if not self._estimator.is_trusted:
            return math.inf
        (low, high), name = self._data.span, self._fitted.criterion.name
        widest = 1.0 if name == "allocation" else (high - low) * (2 if name == "uplift" else 1)
        return 0.0 if self._fitted.strata.is_complete else widest

    @cached_property
    def _within_groups(self) -> tuple[list[Subgroup], Floats]:
        """The subgroups, and for each row the least τ at which users like it are shown fair."""
        least_tau = np.max([each.least_tau.max(axis=1)[each.cell] for each in self._strata], axis=0)
        subgroups = []
        for at, effects in enumerate(self._effects):
            for subgroup, inside in worst_subgroups(self._fitted, at, effects, self._confidence):
                subgroups.append(subgroup)
                if subgroup.least_size > 0:  # It is real, so it is one more to be fair to.
                    least_tau[inside] = np.maximum(least_tau[inside], subgroup.least_tau)
        return subgroups, np.maximum(least_tau, self._floor)

    @cached_property
    def _worst_stratum(self) -> StratumGap:
        data, grouping = self._data, int(np.argmax([each.gaps.near.max() for each in self._strata]))
        gaps, first = self._strata[grouping].gaps, first_group(self._estimator, grouping)
        # Of a gap and the gap back, the one of the users who get less.
        least_size = np.maximum(gaps.low, -gaps.high * (1 - 1e-9))
        at = cell, arm, other = np.unravel_index(least_size.argmax(), least_size.shape)
        row, names = np.argmax(self._strata[grouping].cell == cell), self._fitted.strata.features
        labels = {
            name: data.variables[name].levels[data.codes[name][row]]
            for name in (data.roles.sensitive, *names)
            if name != data.sensitive[grouping]
        }
        where = first + int(data.groupings[grouping].group[row]), first + int(other), int(arm)
        return StratumGap(math.nan, float(gaps.low[at]), float(gaps.high[at]), labels, *where)

    def _profile_gaps(self, profile: Ints) -> ProfileGaps:
        found, cell = self._strata[0], np.zeros(profile.max() + 1, np.int64)
        cell[profile] = found.cell
        return ProfileGaps(
            np.bincount(profile),
            found.gaps.low[cell],
            found.gaps.high[cell],
            found.gaps.near[cell] * self._estimator.is_trusted,
            np.maximum(found.least_tau[cell], self._floor),
        )

    def _verdict(self, tau: float, gaps: Sequence[Gap], precision: Floats) -> Verdict:
        name, is_trusted = self._fitted.criterion.name, self._estimator.is_trusted
        judged = [gap for gap in gaps if gap.criterion == name]
        subgroups, by_user = self._within_groups
        shown = max(each.least_size for each in (self._worst_stratum, *subgroups))
        # For each question: the size that some gap is shown to reach, and that all stay within.
        logged, pooled, within = (
            (least_size, least_tau) if is_trusted else (0.0, math.inf)
            for least_size, least_tau in (
                self._extremes([gap for gap in judged if gap.ratio]),
                self._extremes([gap for gap in judged if gap.arm is not None]),
                (shown, float(by_user.max())),
            )
        )

        def verdict(*questions: tuple[float, float]) -> str:
            least_size, least_tau = np.max(questions, axis=0)
            return str(verdicts(least_size, least_tau, tau))

        needed = math.nan
        if verdict(logged, pooled) == CANNOT_TELL and is_trusted:
            low, high, error = precision
            needed = rows_needed(low, high, error, self._confidence, tau)
        return Verdict(
            tau=tau,
            verdict=verdict(logged, pooled, within),
            pooled_verdict=verdict(pooled),
            profile_verdict=verdict(within),
            applies_to="reward" if name == "outcome" else name,
            smallest_tau_pooled=pooled[1] if is_trusted else math.nan,
            smallest_tau_profiles=within[1] if is_trusted else math.nan,
            rows=len(self._data),
            rows_needed=needed,
            logged_verdict=verdict(logged),
            group_verdict=verdict(logged, pooled),
            share_certified=round(float(np.mean(verdicts(0.0, by_user, tau) == FAIR)), 12),
            smallest_tau_logged=logged[1] if is_trusted else math.nan,
            ratio_verdict=self._ratio_verdict(gaps),
        )

    def _is_covered(self, gap: Gap) -> bool:
        """Whether a verdict of fair must hold for this gap."""
        return not (self._groups[gap.group].is_tiny or self._groups[gap.other].is_tiny)

    def _extremes(self, gaps: Sequence[Gap]) -> tuple[float, float]:
        least_tau = max((gap.least_tau for gap in gaps if self._is_covered(gap)), default=0.0)
        return max(gap.least_size for gap in gaps), least_tau

    def _ratio_verdict(self, gaps: Sequence[Gap]) -> str | None:
        if (least := self._question.min_ratio) is None:
            return None
        criterion = self._fitted.criterion
        judged = [gap for gap in gaps if gap.ratio and criterion.has_ratio(gap.criterion, gap.arm)]
        if not self._estimator.is_trusted:
            return CANNOT_TELL
        if any(gap.greatest_ratio < least for gap in judged):
            return UNFAIR
        is_fair = all(gap.least_ratio >= least for gap in judged if self._is_covered(gap))
        return FAIR if is_fair else CANNOT_TELL

    def _assumptions(self) -> Assumptions:
        data, fitted = self._data, self._fitted
        return Assumptions(
            span=data.span,
            is_rate=data.is_rate,
            success=data.success,
            cap=data.cap,
            capped=data.capped,
            confounders=fitted.confounders,
            allowed=fitted.allowed,
            strata=fitted.strata.features,
            strata_are_complete=fitted.strata.is_complete,
            effects=tuple(name for name in fitted.strata.features if name in self._effects[0]),
            monitor=self._question.monitor,
        )
