"""How the log's arms were assigned, as far as the log shows. This never looks at the reward."""

from dataclasses import dataclass

import numpy as np

from fairbandit.causal.independence import independence_p
from fairbandit.causal.model import Sample, Space
from fairbandit.support.arrays import Floats, Ints, distinct, ratio, total

_LEVEL = 0.01
_EXPECTED = 10  # Rows that an arm's overall rate predicts, from which having none is no accident.


@dataclass(frozen=True)
class Assignment:
    features: tuple[str, ...]  # The user features on which the choice of arm was seen to depend.
    chance: Floats  # (profiles, arms) how often each arm was chosen, given those features
    counts: Ints  # (profiles, arms) rows
    withheld: bool  # Whether some users, told by those features, were kept from some arm.

    @property
    def users(self) -> Ints:
        """(profiles,) rows."""
        return np.asarray(self.counts.sum(axis=1))

    def propensity(self, rows: Sample) -> Floats:
        """(rows,) as logged if the log has them, or else as estimated."""
        return self.chance[rows.profile, rows.arm] if rows.propensity is None else rows.propensity


def find_assignment(space: Space, rows: Sample) -> Assignment:
    profiles, arms = len(space.profiles), len(space.arms)
    pair = rows.profile.astype(np.int64) * arms + rows.arm
    counts = np.bincount(pair, minlength=profiles * arms).reshape(profiles, arms)
    features = _steering_features(space, counts)
    strata, stratum = distinct(space.user_codes(features))
    by_stratum = np.zeros((len(strata), arms))
    np.add.at(by_stratum, stratum, counts)
    users = by_stratum.sum(axis=1, keepdims=True)
    expected = users * counts.sum(axis=0) / len(rows)
    withheld = bool(np.any((by_stratum == 0) & (expected >= _EXPECTED)))
    return Assignment(features, ratio(by_stratum, users)[stratum], counts, withheld)


def weighted_shares(rows: Sample, arms: int) -> tuple[Floats, Floats]:
    """(arms,) the share of the log that each arm's rows stand for, weighted by their inverse
    propensities, and its standard error. With true propensities every share is about 1."""
    share = total(rows.arm, rows.weight, arms) / len(rows)
    return share, np.sqrt(total(rows.arm, rows.weight**2, arms)) / len(rows)


def _steering_features(space: Space, counts: Ints) -> tuple[str, ...]:
    """Features are added, the clearest first, while the arm depends on the others given them."""
    profile, arm = np.nonzero(counts)

    def codes(names: list[str]) -> Ints:
        return distinct(space.user_codes(names))[1][profile]

    features: list[str] = []
    while others := [name for name in space.roles.users if name not in features]:
        # Each feature alone, then all together, which also shows a dependence on a combination.
        candidates = [[name] for name in others] + [others] * (len(others) > 1)
        strata = codes(features)
        p_values = [independence_p(codes(c), arm, strata, counts[profile, arm]) for c in candidates]
        single = int(np.argmin(p_values[: len(others)]))
        found = [i for i in (single, len(candidates) - 1) if p_values[i] < _LEVEL / len(candidates)]
        if not found:
            break
        features += candidates[found[0]]
    return tuple(features)
