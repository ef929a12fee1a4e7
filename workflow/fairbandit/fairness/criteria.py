"""The three criteria of fairness in a log: what is compared between the groups.

- `outcome` compares mean rewards: the total or path-specific effect of the group. If the reward is
  a decision, that is demographic parity.
- `uplift` compares rewards over the control's: parity of the treatment effect.
- `allocation` compares the shares that got each arm: demographic parity of the offer.
"""

from dataclasses import dataclass

import numpy as np

from fairbandit.config.schema import CriterionName
from fairbandit.estimation.aipw import Actions, GroupMeans
from fairbandit.estimation.estimate import Estimate


@dataclass(frozen=True)
class Criterion:
    """What is compared. Each method gives an estimate for every group, as `GroupMeans` does.

    The features that are held fixed are those of the `GroupMeans`.
    """

    name: CriterionName
    control: int | None = None  # The arm that means doing nothing, if the study names one.

    def by_arm(self, means: GroupMeans) -> Estimate:
        """A column for each arm: were everyone given it or, for `allocation`, who was."""
        if self.name == "allocation":
            return means.allocation
        return means.arms - self._baseline(means) if self.name == "uplift" else means.arms

    def of_arm(self, means: GroupMeans, arm: int) -> Estimate:
        """One column of `by_arm`, without the cost of the others."""
        if self.name == "allocation":
            return means.allocation[..., [arm]]
        return self.of_policy(means, [(1.0, arm)])

    def as_logged(self, means: GroupMeans) -> Estimate:
        """For the campaign as it was run: one column or, for `allocation`, one for each arm."""
        if self.name == "allocation":
            return means.allocation
        if self.name == "uplift":
            return means.logged(against=self.control) - self._baseline(means)
        return means.logged()

    def of_policy(self, means: GroupMeans, actions: Actions) -> Estimate:
        """For another policy, with the same columns as `as_logged`."""
        if self.name == "allocation":
            everyone = np.zeros(len(means.data))
            shares = (
                sum((share * np.equal(arm, each) for share, arm in actions), everyone)
                for each in range(len(means.data.arms))
            )
            return Estimate.concatenate([means.observed(share) for share in shares])
        if self.name == "uplift":
            assert self.control is not None
            return means.policy([*actions, (-1.0, self.control)])
        return means.policy(actions)

    def has_ratio(self, name: CriterionName, arm: int | None) -> bool:
        """Whether `min_ratio` applies to a disparity by the criterion `name`.

        A ratio of uplifts means little, so under `uplift` it applies to both of the others. The
        four-fifths rule is about who is selected, so it leaves out the share that got the control.
        """
        is_control = name == "allocation" and arm == self.control
        return name != "uplift" and self.name in (name, "uplift") and not is_control

    def _baseline(self, means: GroupMeans) -> Estimate:
        return means.arms[..., [self.control]]
