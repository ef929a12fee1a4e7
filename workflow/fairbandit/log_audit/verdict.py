"""Fair, unfair, or cannot tell: what a log shows about each threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints, is_rate
from fairbandit.causal.model import Space
from fairbandit.log_audit.cautions import cautions_of, steered_by
from fairbandit.log_audit.confidence import CANNOT_TELL, FAIR, UNFAIR, Confidence, verdicts
from fairbandit.log_audit.groups import GroupGaps, group_gaps
from fairbandit.log_audit.intervals import Span
from fairbandit.log_audit.means import LOGGED
from fairbandit.log_audit.precision import rows_to_certify
from fairbandit.log_audit.profiles import KindGaps, effects_of, kind_gaps
from fairbandit.log_audit.scores import LogScores
from fairbandit.log_audit.subgroups import Subgroup, worst_subgroups
from fairbandit.log_audit.thresholds import Yardstick, yardstick_of

__all__ = ["CANNOT_TELL", "FAIR", "UNFAIR", "Evidence", "Reach", "verdicts", "weigh_evidence"]


@dataclass(frozen=True)
class Reach:
    """The largest of some gaps is shown to be at least `near` in size, and at most `far`."""

    near: float
    far: float

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(max(self.near, other.near), max(self.far, other.far))

    def verdict(self, tau: float) -> str:
        return str(verdicts(self.near, self.far, tau))


@dataclass(frozen=True)
class ProfileGaps:
    """For the first sensitive attribute. Each profile has the gaps of its kind."""

    low: Floats  # (profiles, arms, groups) they hold together
    high: Floats
    near: Floats  # (profiles, arms) as in `Reach`
    far: Floats


@dataclass(frozen=True)
class WorstKind:
    """The kind of user whose gap is shown to be largest."""

    labels: dict[str, str]
    grouping: int
    group: int
    other: int
    arm: int
    low: float
    high: float


@dataclass(frozen=True)
class Premises:
    """What the verdict rests on."""

    is_rate: bool  # Whether the reward is 0 or 1.
    success: str | None
    logged_propensities: bool
    steered_by: tuple[str, ...]
    clusters: int | None
    ahead: tuple[str, ...]
    matters: tuple[str, ...]
    all_matters: bool  # Whether the kinds of user have every feature that matters.
    effects: tuple[str, ...]  # Among those that matter.
    blanks: int
    cautions: tuple[str, ...]


@dataclass(frozen=True)
class Evidence:
    space: Space
    users: Ints  # (profiles,) rows
    span: Span  # Of single rewards.
    control: int | None
    trusted: bool  # If not, the log contradicts its propensities, and nothing is shown.
    confidence: Confidence
    thresholds: tuple[float, ...]
    yardstick: Yardstick
    by_default: bool  # Whether the thresholds are shares of the yardstick.
    groupings: tuple[GroupGaps, ...]
    profiles: ProfileGaps
    worst_kind: WorstKind
    subgroups: tuple[Subgroup, ...]
    user_far: Floats  # The least τ at which some user's own kind is fair, in rising order,
    user_share: Floats  # and the share of users who have each.
    basis: Premises

    @property
    def rows(self) -> int:
        return self.confidence.rows

    @property
    def logged(self) -> Reach:
        return self.of_groups(self.groupings, slice(LOGGED, None))

    @property
    def pooled(self) -> Reach:
        return self.of_groups(self.groupings, slice(LOGGED))

    @property
    def by_profile(self) -> Reach:
        kind = self.worst_kind
        near = max(kind.low, -kind.high, *(float(each.gap.near) for each in self.subgroups))
        return self.shown(near, self.user_far[-1])

    @property
    def pooled_near(self) -> Floats:
        """(groups, arms) for the first sensitive attribute."""
        return np.asarray(self.groupings[0].binding.near[..., :LOGGED].max(axis=1) * self.trusted)

    @property
    def least_tau(self) -> float:
        """The least τ at which the verdict is fair."""
        return (self.logged | self.pooled | self.by_profile).far

    def of_groups(self, groupings: Sequence[GroupGaps], columns: slice = slice(None)) -> Reach:
        return self.shown(
            max(gaps.binding.near[..., columns].max() for gaps in groupings),
            max(gaps.far[gaps.required][:, columns].max(initial=0) for gaps in groupings),
        )

    def shown(self, near: float, far: float) -> Reach:
        return Reach(float(near), float(far)) if self.trusted else Reach(0.0, math.inf)

    def group_verdict(self, tau: float) -> str:
        return (self.logged | self.pooled).verdict(tau)

    def verdict(self, tau: float) -> str:
        return (self.logged | self.pooled | self.by_profile).verdict(tau)

    def share_certified(self, tau: float) -> float:
        is_fair = verdicts(0.0, self.user_far, tau) == FAIR
        return round(float(self.user_share[is_fair].sum()) * self.trusted, 12)

    def rows_needed(self, tau: float) -> float:
        """To two digits; NaN if the groups have their verdict, or no number of rows would do."""
        if self.group_verdict(tau) != CANNOT_TELL or not self.trusted:
            return math.nan
        if math.isinf(needed := rows_to_certify(self.groupings, self.confidence, tau)):
            return math.nan
        unit: int = 10 ** (math.floor(math.log10(needed)) - 1)
        return math.ceil(needed / unit) * unit


def weigh_evidence(
    scores: LogScores,
    thresholds: Sequence[float] | None,
    shares: Sequence[float],
    rng: np.random.Generator,
    *,
    monitor: bool = False,
    all_effects: bool = False,
) -> Evidence:
    """Without `thresholds`, they are these `shares` of the yardstick.

    With `all_effects`, the study says that every feature not ahead is an effect of S.
    """
    ledger, log = scores.ledger, scores.ledger.log
    confidence, attributes = Confidence(len(ledger), monitor), range(len(log.sensitive))
    asserted = tuple(n for n in log.roles.users if n not in (*log.sensitive, *scores.ahead))
    effects = [asserted if all_effects else effects_of(scores, at) for at in attributes]
    kinds = [kind_gaps(scores, at, effects[at], confidence) for at in attributes]
    user_far = np.max([found.far.max(axis=1)[found.kind] for found in kinds], axis=0)
    subgroups = []
    for at in attributes:
        for subgroup, inside in worst_subgroups(scores, at, effects[at], confidence):
            subgroups.append(subgroup)
            if subgroup.gap.near > 0:  # It is real, so it is one more kind to be fair to.
                user_far[inside] = np.maximum(user_far[inside], subgroup.far)
    widest = (scores.span[1] - scores.span[0]) * (1 if scores.control is None else 2)
    floor = 0.0 if scores.kinds.complete else widest
    far, count = np.unique(np.maximum(user_far, floor), return_counts=True)
    (space, profile), yardstick = scores.profiled(), yardstick_of(scores)
    return Evidence(
        space=space,
        users=np.bincount(profile),
        span=scores.span,
        control=scores.control,
        trusted=scores.trusted,
        confidence=confidence,
        thresholds=tuple(thresholds or yardstick.thresholds(shares)),
        yardstick=yardstick,
        by_default=not thresholds,
        groupings=tuple(
            group_gaps(scores, at, confidence, rng) for at in range(len(ledger.groupings))
        ),
        profiles=_by_profile(kinds[0], profile, floor, scores.trusted),
        worst_kind=_worst_kind(scores, kinds),
        subgroups=tuple(sorted(subgroups, key=lambda each: -each.gap.low)),
        user_far=far,
        user_share=count / len(ledger),
        basis=_basis(scores, effects[0]),
    )


def _by_profile(found: KindGaps, profile: Ints, floor: float, trusted: bool) -> ProfileGaps:
    kind = np.zeros(profile.max() + 1, np.int64)
    kind[profile] = found.kind
    gaps, far = found.gaps, np.maximum(found.far[kind], floor if trusted else np.inf)
    return ProfileGaps(gaps.low[kind], gaps.high[kind], gaps.near[kind] * trusted, far)


def _worst_kind(scores: LogScores, kinds: Sequence[KindGaps]) -> WorstKind:
    grouping = int(np.argmax([found.gaps.near.max() for found in kinds]))
    gaps, log = kinds[grouping].gaps, scores.ledger.log
    # Of a gap and the gap back, the one of the users who get less.
    near = np.maximum(gaps.low, -gaps.high * (1 - 1e-9))
    at = kind, arm, other = np.unravel_index(near.argmax(), near.shape)
    row = int(np.argmax(kinds[grouping].kind == kind))
    names = [n for n in (log.roles.sensitive, *scores.matters) if n != log.sensitive[grouping]]
    return WorstKind(
        {name: log.variables[name].levels[log.codes[name][row]] for name in names},
        grouping,
        int(scores.ledger.groupings[grouping].group[row]),
        int(other),
        int(arm),
        float(gaps.low[at]),
        float(gaps.high[at]),
    )


def _basis(scores: LogScores, effects: Sequence[str]) -> Premises:
    ledger, log = scores.ledger, scores.ledger.log
    return Premises(
        is_rate=is_rate(log.reward),
        success=log.success,
        logged_propensities=log.propensity is not None and scores.trusted,
        steered_by=steered_by(scores),
        clusters=ledger.units if ledger.clustered else None,
        ahead=scores.ahead,
        matters=scores.matters,
        all_matters=scores.kinds.complete,
        effects=tuple(name for name in scores.matters if name in effects),
        blanks=int(np.isnan(log.reward).sum()),
        cautions=(*log.cautions, *cautions_of(scores)),
    )
