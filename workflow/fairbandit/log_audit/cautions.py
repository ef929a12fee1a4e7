"""What a reader of a log's verdict must not miss, each as one sentence."""

from collections.abc import Iterator

import numpy as np

from fairbandit.arrays import is_rate
from fairbandit.causal.model import describe
from fairbandit.errors import listing
from fairbandit.log_audit import screening
from fairbandit.log_audit.ledger import TINY, Grouping, LogLedger
from fairbandit.log_audit.propensities import heavy_rows, shortfall
from fairbandit.log_audit.scores import LogScores

_MOST_NAMED = 4
_FEW_CLUSTERS = 20
_MANY_ROWS, _DOMINANT = 200, 0.2  # One of so many normal rewards never has that share of variance.
_NOTICEABLE = 0.001  # A share of users.


def cautions_of(scores: LogScores) -> tuple[str, ...]:
    ledger = scores.ledger
    is_logged = ledger.log.propensity is not None and scores.trusted
    found = (
        scores.contradiction,
        _blanks(scores),
        _long_tail(ledger),
        shortfall(ledger, scores.chances) if is_logged else None,
        heavy_rows(ledger, scores.propensity),
        _steering(scores),
        _untried(scores),
        *_unmatched(scores),
        *(_tiny(grouping) for grouping in ledger.groupings),
        _few_clusters(ledger),
        _repeated(ledger),
    )
    return tuple(filter(None, found))


def steered_by(scores: LogScores) -> tuple[str, ...]:
    """The user features, the sensitive one included, on which the choice of arm depended."""
    ledger, log = scores.ledger, scores.ledger.log
    group = ledger.groupings[0].group
    test = screening.label_test(ledger, log.arm, np.zeros_like(group))
    by_group = test(group, screening.clumping(ledger, group)) < screening.LEVEL
    return (log.roles.sensitive,) * by_group + scores.chances.features


def _blanks(scores: LogScores) -> str | None:
    log, grouping = scores.ledger.log, scores.ledger.groupings[0]
    if not (blank := np.isnan(log.reward)).any():
        return None
    shares = np.bincount(grouping.group, blank) / grouping.counts
    order = list(np.argsort(-shares, kind="stable"))
    shown = order if len(order) <= _MOST_NAMED else [*order[: _MOST_NAMED - 1], order[-1]]
    whose = ", ".join(f"{100 * shares[at]:.3g}% of {grouping.groups[at]!r}" for at in shown)
    return (
        f"{log.roles.reward} is blank in {blank.sum():,} of {len(blank):,} rows: by "
        f"{grouping.name}, in {whose}. The intervals allow each to be anything from "
        f"{scores.span[0]:g} to {scores.span[1]:g}. If a blank means nothing, set "
        "`reward.blank: 0`; if blanks fall at random, set `reward.blank: drop`."
    )


def _long_tail(ledger: LogLedger) -> str | None:
    """The intervals assume that no reward lies outside the logged range."""
    reward = ledger.log.reward
    if (given := reward[~np.isnan(reward)]).size < _MANY_ROWS or is_rate(reward):
        return None
    squares = (reward - given.mean()) ** 2
    if (share := squares[row := int(np.nanargmax(squares))] / np.nansum(squares)) < _DOMINANT:
        return None
    return (
        f"One value of {ledger.log.roles.reward}, {reward[row]:g} on {ledger.place(row)}, makes "
        f"{share:.0%} of its variance. If it is a slip or a code, list it under `missing`. If it "
        "is real, more extreme ones may be yet to come, which the intervals do not allow for."
    )


def _steering(scores: LogScores) -> str | None:
    if not (features := steered_by(scores)):
        return None
    said = (
        f"Arms were not assigned alike to everyone: the choice depended on {listing(features, 6)}."
    )
    if scores.chances.rough and scores.ledger.log.propensity is None:
        said += (
            " With so many arms that is allowed for only roughly, so figures by arm may be biased."
            " Give the chance of each logged arm as `propensity`."
        )
    return said


def _untried(scores: LogScores) -> str | None:
    chances, log = scores.chances, scores.ledger.log
    shares = np.bincount(chances.kind, minlength=len(chances.untried)) @ chances.untried / len(log)
    if shares.max() < _NOTICEABLE:
        return None
    others = int(np.count_nonzero(shares >= _NOTICEABLE)) - 1
    return (
        f"For {shares.max():.1%} of users, next to nobody like them got "
        f"{log.arm_name(int(shares.argmax()))}"
        + f", and {others:,} more arm{'s' * (others > 1)} also missed some" * bool(others)
        + ". The intervals allow any reward there."
    )


def _unmatched(scores: LogScores) -> Iterator[str]:
    for grouping, holding in zip(scores.ledger.groupings[:1], scores.holdings, strict=False):
        chances = holding.chances
        if (share := chances.untried.max(axis=1)[chances.kind].mean()) >= _NOTICEABLE:
            yield (
                f"{share:.1%} of users have next to nobody like them, in "
                f"{listing(chances.features or scores.ahead)}, in some other group of "
                f"{grouping.name}. The intervals allow any reward there."
            )
        if chances.rough:
            yield f"With so many groups, {listing(scores.ahead)} can be held fixed only roughly."


def _tiny(grouping: Grouping) -> str | None:
    if not len(tiny := np.flatnonzero(grouping.tiny)):
        return None
    names = [
        f"{describe(dict(zip(grouping.attributes, grouping.labels[at], strict=True)))} "
        f"({grouping.counts[at]})"
        for at in tiny[:_MOST_NAMED]
    ]
    more = f"; and {len(tiny) - _MOST_NAMED:,} more, in gaps.csv" * (len(tiny) > _MOST_NAMED)
    return (
        f"A verdict of fair does not cover the combinations with under {TINY} rows: "
        f"{'; '.join(names)}{more}."
    )


def _few_clusters(ledger: LogLedger) -> str | None:
    if not ledger.clustered or ledger.units >= _FEW_CLUSTERS:
        return None
    return f"The rows come from only {ledger.units} clusters, so the intervals are wide."


def _repeated(ledger: LogLedger) -> str | None:
    if ledger.copies == 1 or ledger.clustered:
        return None
    return (
        f"Every row occurs a multiple of {ledger.copies:,} times. If they are copies, the "
        "intervals are too narrow: name each row's id as `log.id`, or its user as `cluster`."
    )
