"""The gap of every kind of user, under each arm, from all rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct, runs, total
from fairbandit.causal.counterfactual import UNSEEN, GapRange, Twins, find_twins, gap_range
from fairbandit.causal.model import Space, from_counts
from fairbandit.log_audit import screening
from fairbandit.log_audit.confidence import EACH_SIDE, FOR_PROFILES, Confidence
from fairbandit.log_audit.estimates import Contrast
from fairbandit.log_audit.intervals import share_interval
from fairbandit.log_audit.ledger import combined
from fairbandit.log_audit.means import LOGGED, gaps_in, outcomes
from fairbandit.log_audit.scores import LogScores

_FOR_SHARES = 0.2  # The part of α spent on P(b | s, rest), where S has effects.
_TIED = 0.001  # The level at which a feature is shown to be tied to S.
_MOST_ROWS = 500_000  # For those tests.


@dataclass(frozen=True)
class KindGaps:
    """For one sensitive attribute. A kind includes the group."""

    kind: Ints  # (rows,)
    gaps: GapRange  # (kinds, arms, groups) they hold together
    far: Floats  # (kinds, arms) the least τ at which each is fair, against every other group


def effects_of(scores: LogScores, grouping: int) -> tuple[str, ...]:
    """The user features tied to the attribute, given those `ahead`. They count as its effects."""
    ledger, rows = scores.ledger, min(len(scores.ledger), _MOST_ROWS)
    found, log = ledger.groupings[grouping], ledger.log
    held = scores.holdings[grouping].chances.features[:3] if scores.holdings else ()
    strata = combined([ledger.levels[name][:rows] for name in held], rows)
    test = screening.label_test(ledger, found.group[:rows], strata)

    def is_tied(names: Sequence[str]) -> bool:
        codes = combined([ledger.levels[name][:rows] for name in names], rows)
        return test(codes, screening.clumping(ledger, codes)) < _TIED

    # One sensitive attribute is no effect of another.
    others = [n for n in log.roles.users if n not in (*log.sensitive, *scores.ahead)]
    tied = [name for name in others if is_tied([name])]
    if len(rest := [n for n in others if n in scores.matters and n not in tied]) > 1:
        tied += rest * is_tied(rest)
    return tuple(tied)


def kind_gaps(
    scores: LogScores, grouping: int, effects: Collection[str], confidence: Confidence
) -> KindGaps:
    ledger, log = scores.ledger, scores.ledger.log
    (attribute,), group = ledger.groupings[grouping].attributes, ledger.groupings[grouping].group
    names = [name for name in (log.roles.sensitive, *scores.matters) if name != attribute]
    part = ledger.strata(names)
    homes, kind = distinct(np.array([part, group]).T)
    found = outcomes(scores, grouping, part=part).binding[:, :, :, :LOGGED]
    alpha = FOR_PROFILES / len(log.sensitive)
    if effects := [name for name in names if name in effects]:
        example = np.zeros(len(homes), np.int64)
        example[kind] = np.arange(len(kind))
        roles = replace(log.roles, users=(attribute, *names), sensitive=attribute)
        codes = np.array([log.codes[name][example] for name in roles.users], np.int64).T
        space, users = Space(roles, log.variables, codes, log.arms), np.bincount(kind).astype(float)
        twins = find_twins(space, from_counts(space, users, effects))
        # One gap rests on a kind and its twins; all gaps rest on every kind.
        cells = len(homes) * scores.arms, int(np.diff(twins.start).max()) + 1
        together, alone = (
            _over_twins(found, homes, twins, users, confidence.level(level / count))
            for level, count in zip((alpha, EACH_SIDE), cells, strict=True)
        )
        if any(log.binnings[name].cuts for name in effects):
            # A twin need not be typical of the bin that it lands in, so this proves no gap.
            together = GapRange(np.minimum(together.low, 0), np.maximum(together.high, 0))
    else:
        gaps = gaps_in(found)
        groups, at = gaps.value.shape[1], tuple(homes.T)
        count = len(homes) * (groups - 1) * scores.arms / (1 if scores.ahead else 2)
        together, alone = (
            GapRange(ends.low[at].transpose(0, 2, 1), ends.high[at].transpose(0, 2, 1))
            for level in (alpha / count, EACH_SIDE)
            for ends in [gaps.interval(confidence.level(level))]
        )
    for ends in (together.low, together.high, alone.low, alone.high):
        ends[np.arange(len(homes)), :, homes[:, 1]] = 0.0
        if scores.control is not None:
            ends[:, scores.control] = 0.0
    return KindGaps(kind, together, alone.far)


def _over_twins(
    found: Contrast, homes: Ints, twins: Twins, users: Floats, alpha: float
) -> GapRange:
    """The sharp range, with every kind's outcome anywhere within its interval.

    With `ahead`, a kind has an outcome for each group that it is made like, and any may hold.
    """
    outcome = found[homes[:, 0], :, homes[:, 1]].interval(alpha * (1 - _FOR_SHARES))
    present = np.zeros((homes[:, 0].max() + 1, outcome.low.shape[1]), bool)
    present[homes[:, 0], homes[:, 1] % present.shape[1]] = True
    counts = present[homes[:, 0], :, None]
    ends = (
        outcome.low.min(1, where=counts, initial=np.inf),
        outcome.high.max(1, where=counts, initial=-np.inf),
    )
    return gap_range(_loosened(twins, users, alpha * _FOR_SHARES), homes[:, 1], ends, found.limits)


def _loosened(twins: Twins, users: Floats, alpha: float) -> Twins:
    """Twins whose limits on k(b') allow for the error in the shares behind them."""
    families = len(twins.start) - 1
    family, _ = runs(twins.start, np.arange(families))
    seen = twins.member != UNSEEN
    count = np.where(seen, users[twins.member], 0.0)
    share = share_interval(count, total(family, count, families)[family], alpha)
    own = np.empty(len(users))
    own[twins.member[seen]] = share.low[seen]
    return replace(twins, chance=share.high, own=own)
