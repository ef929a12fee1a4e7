"""Doubly robust scores: what each row says that each arm would have earned.

    score(a) = m̂(x, a) + [A = a] (R − m̂(x, a)) / p

Their mean is right if either the model m̂ or the propensity p is. In a randomised log whose
features say little about the reward, no model is fitted, and the plain means remain.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairbandit.arrays import Floats, Ints, ratio, total
from fairbandit.causal.model import Space
from fairbandit.fairness.fitted import FittedLog
from fairbandit.log_audit import propensities
from fairbandit.log_audit.chances import Chances, chances_of, without_long_shots, without_the_unseen
from fairbandit.log_audit.fits import FEW, FOLDS, Design, Matrix, fitted_means, prognosis
from fairbandit.log_audit.intervals import Span
from fairbandit.log_audit.kinds import Kinds, find_kinds, profiles_of
from fairbandit.log_audit.ledger import Grouping, LogLedger
from fairbandit.log_audit.screening import centred

_WORTH_FITTING = 0.05  # The share of the reward's variance that an optional model must explain.
_MOST_STEERING = 3  # Features that steer the arm, and are in the graph for that alone.
_PRIOR = 10  # Rows' worth of the overall mean, in the mean of a group with an arm.


@dataclass(frozen=True)
class Prediction:
    """What the features add to an outcome, in each of a few columns or alike in all."""

    values: Matrix  # (rows, columns or 1), in units of `scale`
    scale: float

    def of(self, column: Ints | int, rows: Ints | slice = slice(None)) -> Floats:
        values = self.values[rows]
        if values.shape[1] == 1 or np.ndim(column) == 0:
            picked = values[:, 0 if values.shape[1] == 1 else column]
        else:
            picked = values[np.arange(len(values)), column]
        return picked.astype(np.float64) * self.scale


@dataclass(frozen=True)
class Holding:
    """What holds the features `ahead` fixed while a user changes group."""

    chances: Chances  # Of each group, given those features.
    by_arm: tuple[Prediction, ...]  # Of each arm's score, by group; none if there are many arms.
    logged: Prediction  # Of the reward, by group.

    def weight(self, group: Ints, target: int) -> Floats:
        """(rows,) makes each group like `target` in those features."""
        return np.where(
            group == target, 1.0, ratio(self.chances.of(target), self.chances.of(group))
        )


@dataclass(frozen=True)
class LogScores:
    ledger: LogLedger
    control: int | None
    span: Span  # Of single rewards, blank ones included.
    ahead: tuple[str, ...]
    kinds: Kinds
    chances: Chances  # Of each arm.
    model: Prediction | None  # Of the reward, by arm.
    holdings: tuple[Holding, ...]  # For each grouping; none without `ahead`.
    contradiction: str | None  # How the log contradicts its propensity column.
    fitted: FittedLog | None = None

    @property
    def arms(self) -> int:
        return len(self.ledger.log.arms)

    @property
    def trusted(self) -> bool:
        return self.contradiction is None

    @property
    def matters(self) -> tuple[str, ...]:
        return self.kinds.features

    @cached_property
    def propensity(self) -> Floats:
        """(rows,) the chance of the logged arm; 0 for a freak, whose kind counts as untried."""
        log = self.ledger.log
        if log.propensity is None or not self.trusted:
            return self.chances.of(log.arm)
        tried = ~self.chances.untried[self.chances.kind, log.arm]
        return np.asarray(np.maximum(log.propensity, propensities.SMALLEST) * tried)

    @cached_property
    def weight(self) -> Floats:
        return ratio(1.0, self.propensity)

    def expected(self, arm: Ints | int) -> Floats:
        """(rows,) m̂, from rows of other folds."""
        offset = self._offsets[self.ledger.unit % FOLDS, self.ledger.groupings[0].group, arm]
        return np.asarray(offset + self.model.of(arm) if self.model else offset)

    def of(self, arm: Ints | int) -> Floats:
        """(rows,) the score. A blank reward counts as expected; see `slack`."""
        log, expected = self.ledger.log, self.expected(arm)
        error = np.where((log.arm == arm) & ~np.isnan(log.reward), log.reward - expected, 0.0)
        return np.asarray(expected + self.weight * error)

    def chance(self, arm: Ints | int) -> Floats:
        """(rows,) as estimated, even if propensities are logged."""
        return self.chances.of(arm)

    def slack(self, arm: Ints | int) -> tuple[Floats, Floats]:
        """(rows,) how much lower and higher the score could be, were it blank or never tried."""
        log, expected = self.ledger.log, self.expected(arm)
        unknown = self.weight * ((log.arm == arm) & np.isnan(log.reward))
        unknown += self.chances.untried[self.chances.kind, arm]
        low, high = self.span
        return unknown * np.maximum(0, expected - low), unknown * np.maximum(0, high - expected)

    def profiled(self) -> tuple[Space, Ints]:
        """The space of the graph and the simulation, and each row's profile in it."""
        return profiles_of(self.ledger, self.kinds)

    @cached_property
    def _offsets(self) -> Floats:
        """(folds, groups, arms) the mean of what the model leaves, outside each fold."""
        ledger, log = self.ledger, self.ledger.log
        shape = FOLDS, len(ledger.groupings[0].counts), self.arms
        cell = np.ravel_multi_index(
            (ledger.unit % FOLDS, ledger.groupings[0].group, log.arm), shape
        )
        left, known = (
            log.reward - (self.model.of(log.arm) if self.model else 0),
            ~np.isnan(log.reward),
        )
        sums, rows = (
            total(cell, values, int(np.prod(shape))).reshape(shape)
            for values in (np.where(known, left, 0.0), known)
        )
        sums, rows = sums.sum(axis=0) - sums, rows.sum(axis=0) - rows
        overall = ratio(sums.sum(axis=(1, 2)), rows.sum(axis=(1, 2)), float(np.nanmean(left)))
        return np.asarray((sums + _PRIOR * overall[:, None, None]) / (rows + _PRIOR))


def score(
    ledger: LogLedger, control: int | None, ahead: Sequence[str], named: Sequence[str] = ()
) -> LogScores:
    """The features `named` in the study's graph are kept in it, whether they matter or not."""
    log, group = ledger.log, ledger.groupings[0].group
    arms, features = len(log.arms), [n for n in log.roles.users if n != log.roles.sensitive]
    cell = group.astype(np.int64) * arms + log.arm
    kinds, residual = find_kinds(ledger, features, named, bool(ahead)), centred(log.reward, cell)
    guess, explained = None, 0.0
    if features and arms > 1:
        guess, explained = prognosis(design := Design(ledger, features), residual)
    logged = log.propensity is not None
    chances = chances_of(ledger, log.arm, group, features, guess, residual, are_logged=logged)
    contradiction = propensities.contradiction(ledger, chances) if logged else None
    if contradiction and chances.shares is not None:
        chances = replace(chances, untried=chances.shares == 0)
    if logged and not contradiction and arms > 1:
        chances = without_long_shots(ledger, chances)
        chances = without_the_unseen(ledger, chances) if arms > 2 else chances
    if chances.fitted is None:
        kinds = kinds.also_modelling(chances.features[:_MOST_STEERING])
    model, needed = None, chances.doubtful and (not logged or contradiction)
    if guess is not None and (needed or max(explained, kinds.explained) > _WORTH_FITTING):
        model = _predicted(design, log.reward, group, log.arm)
        left = centred(log.reward - model.of(log.arm), cell)
        if not needed and left.var() > (1 - _WORTH_FITTING) * residual.var():
            model = None
    scores = LogScores(
        ledger, control, _span(log.reward), tuple(ahead), kinds, chances, model, (), contradiction
    )
    holdings = [_holding(scores, grouping) for grouping in ledger.groupings if ahead]
    return replace(scores, holdings=tuple(holdings))


def _span(reward: Floats) -> Span:
    """A blank may well stand for nothing bought, even if no row says 0."""
    low, high = float(np.nanmin(reward)), float(np.nanmax(reward))
    return (min(low, 0.0), max(high, 0.0)) if np.isnan(reward).any() else (low, high)


def _predicted(design: Design, target: Floats, block: Ints, column: Ints) -> Prediction:
    column = column if column.max() < FEW else np.zeros_like(column)
    return Prediction(fitted_means(design, target, block, column), float(np.nanstd(target)))


def _holding(scores: LogScores, grouping: Grouping) -> Holding:
    ledger, group = scores.ledger, grouping.group
    design, everyone = Design(ledger, scores.ahead), np.zeros_like(group)
    residual = centred(ledger.log.reward, group)
    guess = prognosis(design, residual)[0]
    arms = range(scores.arms if 1 < scores.arms <= FEW else 0)
    return Holding(
        chances_of(ledger, group, everyone, scores.ahead, guess, residual),
        tuple(_predicted(design, scores.of(arm), everyone, group) for arm in arms),
        _predicted(design, ledger.log.reward, everyone, group),
    )
