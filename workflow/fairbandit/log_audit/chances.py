"""Each user's chance of each arm, or of being in each group, as far as the log shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, distinct, ratio, total
from fairbandit.io.table import narrow
from fairbandit.log_audit import screening
from fairbandit.log_audit.fits import FEW, FOLDS, Design, Matrix, fitted_chances
from fairbandit.log_audit.intervals import normal_quantile
from fairbandit.log_audit.ledger import LogLedger, combined, in_bins

_EXPECTED = 10  # Rows that a label's overall rate predicts, from which having none is no accident.
_ROWS_A_CELL = 25  # On average, for shares to be counted by stratum rather than fitted.
_NEVER = 0.01  # A fitted chance counts as none below this part of the label's overall rate,
_SEEN = 20  # unless so many rows with a lower one had the label.
_LONG_SHOT, _FEW_DRAWS = 0.1, 3
_MOST_TESTED = 3 * 10**6  # Rows × features, to look for what their details add.
_RAKINGS = 5


@dataclass(frozen=True)
class Chances:
    """Users of one `kind` share a row of the tables."""

    features: tuple[str, ...]  # Those that the label was seen to depend on.
    doubtful: bool  # Whether there was any sign of such a dependence, even one not modelled.
    rough: bool  # Whether it is modelled only in part, for there are too many labels.
    kind: Ints  # (rows,)
    untried: Bools  # (kinds, labels) no such user ever had it
    shares: Floats | None  # (kinds, labels) counted,
    fitted: Matrix | None  # or else (rows, labels) predicted

    def of(self, label: Ints | int) -> Floats:
        """(rows,)"""
        if self.fitted is None:
            assert self.shares is not None
            return np.asarray(self.shares[self.kind, label])
        chance = self.fitted[np.arange(len(self.kind)), label].astype(np.float64)
        return np.asarray(chance * ~self.untried[self.kind, label])


def chances_of(
    ledger: LogLedger,
    target: Ints,
    block: Ints,
    names: Sequence[str],
    prognosis: Floats | None,
    residual: Floats,
    *,
    are_logged: bool = False,
) -> Chances:
    """The chances of `target` within each `block`, given the features `names`.

    Where a few labelled features decide them, they are the plain shares. `prognosis` guesses each
    row's reward: a faint pull of many features shows in it, in just the direction that would bias.
    So does that of many values of one feature, in their means of the reward's `residual`.
    If the chances `are_logged`, a label that some kind happens to miss does not count as untried.
    """
    found = _in_outline(ledger, target, block, names, prognosis, are_logged)
    detailed = [name for name in names if name in ledger.details and target.max() > 0]
    for name in detailed:
        codes, rows = ledger.details[name], _MOST_TESTED // len(detailed)
        means = _mean_of_others(codes[:rows], residual[:rows], ledger.unit[:rows])
        views = codes[:rows], in_bins(means)
        p_value = min(_unexplained(ledger, target, block, found, view) for view in views)
        if p_value < screening.LEVEL / len(detailed) / len(views):
            features = tuple(dict.fromkeys((*found.features, name)))
            found = replace(
                _in_detail(ledger, target, block, found, codes, are_logged), features=features
            )
    return found


def without_long_shots(ledger: LogLedger, chances: Chances) -> Chances:
    """Where the logged arm was all but certain, the others count as untried.

    That is so while the others would be drawn only a few times in all such rows of a group, for
    then they may as well not have been drawn at all, and no interval would know of those users.
    """
    log, group = ledger.log, ledger.groupings[0].group
    assert log.propensity is not None
    rest, certain = 1 - log.propensity, np.zeros(len(log), bool)
    for each in np.unique(group[rest <= _LONG_SHOT]):
        rows = np.flatnonzero((group == each) & (rest <= _LONG_SHOT))
        _, level = np.unique(rest[rows], return_inverse=True)
        certain[rows] = (np.cumsum(np.bincount(level, rest[rows])) <= _FEW_DRAWS)[level]
    if not certain.any():
        return chances
    pairs, kind = distinct(np.array([chances.kind, certain * (log.arm + 1)]).T)
    before, only = pairs[:, 0], pairs[:, 1:] - 1
    untried = chances.untried[before] | ((only >= 0) & (only != np.arange(len(log.arms))))
    shares = None if chances.shares is None else chances.shares[before]
    return replace(chances, kind=narrow(kind, len(pairs)), untried=untried, shares=shares)


def without_the_unseen(ledger: LogLedger, chances: Chances) -> Chances:
    """Users for whom an arm's weighted rows do not stand count as not having tried it.

    Of three arms, one can be a long shot that no row's own propensity shows. Its rows then fall
    short of the group. Those who were surest of another arm are taken to be the users missed.
    """
    log, grouping = ledger.log, ledger.groupings[0]
    assert log.propensity is not None
    group, shape = grouping.group.astype(np.int64), (len(grouping.counts), len(log.arms))
    weight = ~chances.untried[chances.kind, log.arm] / np.maximum(log.propensity, 1e-12)
    cell, cells, kinds = group * shape[1] + log.arm, shape[0] * shape[1], len(chances.untried)
    mass, squares = (total(cell, weight**n, cells).reshape(shape) for n in (1, 2))
    mix = np.bincount(group * kinds + chances.kind, minlength=shape[0] * kinds)
    missed = mix.reshape(-1, kinds) @ (1.0 - chances.untried) - mass
    errors = np.sqrt((squares - mass) * (1 + ratio(missed, mass)) + 1)
    rows = np.bincount(cell, minlength=cells).reshape(shape)
    # Where each arm always has the same propensity, all users had the same chances.
    is_uneven = (squares * rows > mass**2 * (1 + 1e-6)).any(axis=1, keepdims=True)
    is_short = is_uneven & (rows >= _SEEN) & (missed > normal_quantile(0.2 / cells) * errors)
    for each, arm in np.argwhere(is_short):
        others = np.flatnonzero((group == each) & (log.arm != arm))
        surest = others[np.argsort(-log.propensity[others], kind="stable")]
        is_missed = np.zeros(len(log), bool)
        is_missed[surest[: round(missed[each, arm])]] = True
        pairs, kind = distinct(np.array([chances.kind, is_missed]).T)
        untried = chances.untried[pairs[:, 0]]
        untried[pairs[:, 1] == 1, arm] = True
        shares = None if chances.shares is None else chances.shares[pairs[:, 0]]
        chances = replace(chances, kind=narrow(kind, len(pairs)), untried=untried, shares=shares)
    return chances


def _mean_of_others(codes: Ints, values: Floats, unit: Ints) -> Floats:
    """(rows,) over the rows of other folds with the same code, shrunk a little toward 0.

    Leaving out only the row itself would sort a code's rows by their own values, and so by label.
    """
    own = codes.astype(np.int64) * FOLDS + unit % FOLDS
    sums, counts = (np.bincount(codes, w)[codes] - np.bincount(own, w)[own] for w in (values, None))
    return np.asarray(sums / (counts + 1))


def _unexplained(
    ledger: LogLedger, target: Ints, block: Ints, found: Chances, codes: Ints
) -> float:
    """The p-value of the chances being right at every value of one feature."""
    rows, target = len(codes), target[: len(codes)]
    clumped = screening.clumping(ledger, codes)
    if found.fitted is None:
        return screening.label_test(ledger, target, found.kind[:rows])(codes, clumped)
    cell, alike = block[:rows].astype(np.int64), np.zeros(rows, np.int64)
    errors = ((target == label) - chance for label, chance in enumerate(found.fitted[:rows].T))
    tests = [screening.reward_test(ledger, error.astype(float), cell, alike) for error in errors]
    return min(test(codes, clumped) for test in tests) * len(tests)


def _in_detail(
    ledger: LogLedger, target: Ints, block: Ints, found: Chances, codes: Ints, are_logged: bool
) -> Chances:
    """Chances that give each label its true count at every value of one more feature."""
    if found.fitted is None:
        kind = combined([found.kind, codes], len(ledger))
        return _counted(ledger, target, kind, found.features, True, found.rough, are_logged)
    kind, fitted = combined([block, codes], len(ledger)), np.maximum(found.fitted, 1e-6)
    counts = _counts(kind, target)
    for _ in range(_RAKINGS):
        expected = np.array([total(kind, chance, len(counts)) for chance in fitted.T]).T
        fitted = (fitted * ratio(counts, expected)[kind]).astype(np.float32)
        fitted /= fitted.sum(axis=1, keepdims=True)
    missed = _withheld(ledger, counts, target) if are_logged else counts == 0
    kinds, kind = distinct((found.untried[found.kind] | missed[kind]).view(np.int8))
    return replace(found, kind=narrow(kind, len(kinds)), untried=kinds > 0, fitted=fitted)


def _in_outline(
    ledger: LogLedger,
    target: Ints,
    block: Ints,
    names: Sequence[str],
    prognosis: Floats | None,
    are_logged: bool,
) -> Chances:
    """From each feature's `levels`, and from a number's trend."""
    labels = int(target.max()) + 1
    if labels == 1 or not names:
        return _counted(ledger, target, block, (), False, False, are_logged)

    def strata(chosen: Sequence[str], rows: int = len(ledger)) -> Ints:
        return combined([block[:rows], *(ledger.levels[name][:rows] for name in chosen)], rows)

    def has_room(chosen: Sequence[str]) -> bool:
        if labels > FEW:
            return bool((strata(chosen).max() + 1) * labels <= 2**22)
        return all(_is_whole(ledger, name) for name in chosen) and bool(
            (strata(chosen).max() + 1) * labels * _ROWS_A_CELL <= len(ledger)
        )

    found = screening.select(
        ledger,
        names,
        lambda chosen, rows: screening.label_test(ledger, target[:rows], strata(chosen, rows)),
        has_room,
    )
    kind, complete = strata(found.names), found.complete
    if complete and prognosis is not None and len(found.names) < len(names):
        bins = in_bins(prognosis)
        test = screening.label_test(ledger, target, kind)
        complete = test(bins, screening.clumping(ledger, bins)) >= screening.LEVEL
    if not complete and labels <= FEW:
        suspects = tuple(name for name in names if name in (*found.names, *found.suspects))
        fitted = fitted_chances(Design(ledger, suspects, prognosis), target, block)
        counted = _counted(ledger, target, kind, found.names, True, False, are_logged)
        if not _predicts_better(ledger, fitted[np.arange(len(target)), target], counted, target):
            return counted
        features = tuple(dict.fromkeys((*found.names, *found.suspects))) or tuple(names)
        kinds, kind = distinct(_untried(ledger, target, block, suspects, fitted))
        return Chances(features, True, False, narrow(kind, len(kinds)), kinds > 0, None, fitted)
    rough = not complete or not all(_is_whole(ledger, name) for name in found.names)
    return _counted(
        ledger, target, kind, found.names, bool(found.names) or rough, rough, are_logged
    )


def _is_whole(ledger: LogLedger, name: str) -> bool:
    """Whether the levels that are tested tell all that there is to the feature."""
    return ledger.amounts(name) is None and ledger.levels[name] is ledger.log.codes[name]


def _counts(kind: Ints, target: Ints) -> Floats:
    kinds, labels = int(kind.max()) + 1, int(target.max()) + 1
    cell = kind.astype(np.int64) * labels + target
    return np.bincount(cell, minlength=kinds * labels).reshape(kinds, labels).astype(np.float64)


def _withheld(ledger: LogLedger, counts: Floats, target: Ints) -> Bools:
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / len(ledger)
    effect = screening.design_effect(ledger, len(ledger), screening.clumping(ledger, target))
    return np.asarray((counts == 0) & (expected >= _EXPECTED * effect))


def _counted(
    ledger: LogLedger,
    target: Ints,
    kind: Ints,
    features: tuple[str, ...],
    doubtful: bool,
    rough: bool,
    are_logged: bool,
) -> Chances:
    counts = _counts(kind, target)
    untried = _withheld(ledger, counts, target) if are_logged else counts == 0
    shares = ratio(counts, counts.sum(axis=1, keepdims=True))
    return Chances(features, doubtful, rough, narrow(kind, len(counts)), untried, shares, None)


def _predicts_better(ledger: LogLedger, own: Matrix, counted: Chances, target: Ints) -> bool:
    """By more than a standard error. If not, the fit would only add noise to the weights."""
    gain = np.log(np.maximum(own, 1e-3) / np.maximum(counted.of(target), 1e-3))
    by_unit = total(ledger.unit, gain - gain.mean(), ledger.units)
    return bool(gain.sum() > np.linalg.norm(by_unit))


def _untried(
    ledger: LogLedger, target: Ints, block: Ints, names: Sequence[str], fitted: Matrix
) -> Ints:
    """(rows, labels) 1 where the fit gives next to no chance, or no row of some level had it."""
    counts = _counts(block, target)
    floor = _NEVER * ratio(counts, counts.sum(axis=1, keepdims=True))[block].astype(np.float32)
    for label in range(fitted.shape[1]):
        had = np.sort(fitted[target == label, label])
        floor[:, label] = np.minimum(floor[:, label], had[min(_SEEN, len(had)) - 1] * 0.999)
    untried = (fitted <= floor) | (counts == 0)[block]
    for name in names:
        kind = combined([block, ledger.levels[name]], len(ledger))
        if (withheld := _withheld(ledger, _counts(kind, target), target)).any():
            untried |= withheld[kind]
    return np.asarray(untried, np.int8)
