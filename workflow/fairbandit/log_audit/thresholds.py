"""What the default thresholds are shares of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import ratio
from fairbandit.log_audit.estimates import Contrast
from fairbandit.log_audit.intervals import ALPHA, Interval
from fairbandit.log_audit.means import LOGGED, outcomes, own_of
from fairbandit.log_audit.scores import LogScores


@dataclass(frozen=True)
class Yardstick:
    """With a control it is an uplift, which a constant added to the reward does not change."""

    size: float
    arm: int | None = None  # Whose average uplift it is; None for the mean size of the reward.
    uplift: Interval | None = None  # All the arms' intervals hold together.

    @property
    def is_chance(self) -> bool:
        """Whether no arm's average uplift is beyond chance."""
        return self.uplift is not None and not self.uplift.near > 0

    def thresholds(self, shares: Sequence[float]) -> tuple[float, ...]:
        return tuple(float(f"{share * self.size:.4g}") for share in shares)


def yardstick_of(scores: LogScores) -> Yardstick:
    """The largest uplift beyond chance, or else the nearest to that. A rare arm's is noise."""
    reward = scores.ledger.log.reward
    if scores.control is None:
        return Yardstick(float(np.nanmean(abs(reward))))
    own = own_of(outcomes(scores, 0).binding)[0, :, :LOGGED]
    users = own.seen * scores.ledger.groupings[0].counts[:, None]
    shares = ratio(users, users.sum(axis=0))
    everyone = Contrast(tuple((sign, means.pooled(shares)) for sign, means in own.terms), own.span)
    found = everyone.interval(ALPHA / (scores.arms - 1))
    size = np.nan_to_num(abs(found.value)) * (np.arange(scores.arms) != scores.control)
    clear = (found.near > 0) & (size > 0)
    arm = int(np.argmax(size * clear if clear.any() else ratio(size, found.high - found.low)))
    uplift = Interval(*(np.asarray(part[arm]) for part in vars(found).values()))
    # An uplift of exactly 0 is no measure. What chance alone would give is the next best.
    is_none = size[arm] <= 1e-9 * (scores.span[1] - scores.span[0])
    return Yardstick(
        float(np.nanstd(reward) / np.sqrt(len(reward)) if is_none else size[arm]), arm, uplift
    )
