"""How the log's arms were assigned, as far as the log shows. This never looks at the reward."""

from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct, ratio
from fairbandit.causal.independence import independence_p
from fairbandit.causal.model import Sample, Space

_LEVEL = 0.01


@dataclass(frozen=True)
class Assignment:
    features: tuple[str, ...]  # The user features on which the choice of arm was seen to depend.
    chance: Floats  # (profiles, arms) how often each arm was chosen, given those features
    counts: Ints  # (profiles, arms) rows

    def propensity(self, rows: Sample) -> Floats:
        """(rows,) as logged if the log has them, or else as estimated."""
        return self.chance[rows.profile, rows.arm] if rows.propensity is None else rows.propensity


def find_assignment(space: Space, rows: Sample) -> Assignment:
    shape = len(space.profiles), len(space.arms)
    counts = np.bincount(
        rows.profile.astype(np.int64) * shape[1] + rows.arm, minlength=shape[0] * shape[1]
    ).reshape(shape)
    profile, arm = np.nonzero(counts)
    features: list[str] = []
    while others := [name for name in space.roles.users if name not in features]:
        strata = distinct(space.user_codes(features))[1][profile]
        # Each feature alone, then all together, which also shows a dependence on a combination.
        candidates = [[name] for name in others] + [others] * (len(others) > 1)
        p_values = [
            independence_p(
                distinct(space.user_codes(names))[1][profile], arm, strata, counts[profile, arm]
            )
            for names in candidates
        ]
        single = int(np.argmin(p_values[: len(others)]))
        found = [i for i in (single, len(candidates) - 1) if p_values[i] < _LEVEL / len(candidates)]
        if not found:
            break
        features += candidates[found[0]]
    strata_codes, stratum = distinct(space.user_codes(features))
    by_stratum = np.zeros((len(strata_codes), shape[1]))
    np.add.at(by_stratum, stratum, counts)
    return Assignment(
        tuple(features), ratio(by_stratum, by_stratum.sum(axis=1, keepdims=True))[stratum], counts
    )
