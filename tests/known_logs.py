"""Logs drawn from small models whose every true value is a line of NumPy."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from fairbandit.causal.model import Sample
from fairbandit.causal.network import Variable
from fairbandit.data.truth import make_space, roles_of
from fairbandit.log_audit.recommend import recommend
from fairbandit.log_audit.value import HeldOut
from fairbandit.stages.compare import compare
from fairbandit.stages.pipeline import Stages
from fairbandit.study.schema import StudySpec

G, X, A = np.indices((3, 2, 3))  # Formulas in these give a (groups, values of x, arms) table.
SHAPE = G.shape
GROUP_SHARE = np.array([0.2, 0.3, 0.5])
UNEVEN = np.where(A == X, 0.7, 0.15)  # A logging policy that goes by x.
SPEND = 100  # The mean of a purchase.


@dataclass(frozen=True)
class World:
    """Users have a group `g`, a feature `x`, and a mood that no log shows."""

    rate: np.ndarray  # The chance of a reward.
    spend: bool = False  # Whether the reward is a skewed amount, or else 1.
    x_share: tuple = (0.4, 0.4, 0.4)  # P(x = 1) in each group
    logging: np.ndarray = field(default_factory=lambda: np.full(SHAPE, 1 / 3))
    moody: bool = False  # Whether the mood steers both the reward and the arm.
    propensities: bool = False

    @property
    def mean(self):
        return self.rate * (SPEND if self.spend else 1)

    @property
    def x_law(self):
        """(groups, values of x)"""
        return np.column_stack([1 - np.array(self.x_share), self.x_share])

    @property
    def pooled(self):
        """(groups, arms)"""
        return np.einsum("gx,gxa->ga", self.x_law, self.mean)

    def value(self, arm):
        """Of giving each profile, in the order of (g, x), its `arm`."""
        chosen = self.mean.reshape(6, 3)[np.arange(6), arm]
        return (GROUP_SHARE[:, None] * self.x_law).ravel() @ chosen

    def draw(self, rows, seed):
        rng = np.random.default_rng(seed)
        g = rng.choice(3, rows, p=GROUP_SHARE)
        x = 1 * (rng.random(rows) < np.array(self.x_share)[g])
        mood = rng.choice([-1, 1], rows) * self.moody
        chance = self.logging[g, x] * (1 + 0.8 * mood[:, None] * np.array([-1, 0, 1]))
        chance /= chance.sum(axis=1, keepdims=True)
        arm = (rng.random((rows, 1)) > chance.cumsum(axis=1)[:, :2]).sum(axis=1)
        reward = 1.0 * (rng.random(rows) < self.rate[g, x, arm] * (1 + 0.5 * mood))
        if self.spend:
            reward *= rng.lognormal(np.log(SPEND) - 0.32, 0.8, rows)
        propensity = chance[np.arange(rows), arm] if self.propensities else None
        return Sample(2 * g + x, arm, {}, reward, propensity)

    def study(self, rows, seed=0, **keys):
        return stages_of(self.draw(rows, seed), seed=seed, **keys)


def stages_of(rows, **keys):
    """The workflow's steps, as if they had read `rows` from a file."""
    roles = {"users": ["g", "x"], "sensitive": "g", "arms": ["arm"], "reward": "r"}
    keys = {"name": "known", "log": "known.csv", "policies": ["uniform"]} | roles | keys
    stages = Stages(StudySpec.parse(keys, "known"), {})
    levels = {"g": "abc", "x": "01", "arm": "012"}
    variables = {name: Variable(name, tuple(labels)) for name, labels in levels.items()}
    space = make_space(roles_of(stages.spec), variables)
    stages.data = SimpleNamespace(space=space, rows=rows, profiled=lambda: (space, rows))
    return stages


def held_out_of(stages):
    evidence = stages.evidence
    fitted = stages.problem.environment.mean
    return HeldOut(stages.sampled.held_out, evidence.assignment, evidence.span, fitted)


def advice_of(stages):
    findings = stages.examined[1]
    return recommend(held_out_of(stages), findings.weight, findings.gaps.far, findings.thresholds)


def comparison_of(stages):
    return compare(stages.spec, stages.sampled, stages.problem, stages.examined[1], stages.evidence)


def covers(interval, truth):
    return (interval.low - 1e-12 <= truth) & (truth <= interval.high + 1e-12)
