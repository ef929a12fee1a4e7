"""Logs drawn from small models whose every true value is a line of NumPy."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

from fairbandit.config.schema import StudySpec
from fairbandit.estimation.intervals import Interval
from fairbandit.io.locations import InMemory
from fairbandit.report.log.answer import Answer
from fairbandit.report.log.warnings import all_warnings
from fairbandit.studies.log import auditor_of
from fairbandit.studies.pipeline import Stages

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

    @property
    def logged(self):
        """(groups,) the mean reward under the logging policy, where no mood steers it."""
        return np.einsum("gx,gxa,gxa->g", self.x_law, self.logging, self.mean)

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
        frame = pd.DataFrame({"g": np.array(list("abc"))[g], "x": x, "arm": arm, "r": reward})
        return frame.assign(p=chance[np.arange(rows), arm]) if self.propensities else frame

    def study(self, rows, seed=0, **keys):
        return stages_of(self.draw(rows, seed), seed=seed, **keys)


class Audited(Stages):
    """A log's steps, with its tables as arrays. The last arm of each is the campaign as logged."""

    @property
    def result(self):
        return self.auditor.verdicts

    @property
    def warnings(self):
        return all_warnings(self.result)

    @property
    def answer(self):
        return Answer(self.spec, self.auditor.explained)

    def at(self, tau):
        """The verdicts at any threshold."""
        if tau in self.result.thresholds:
            return self.result.at(tau)
        spec = self.spec.model_copy(update={"thresholds": (tau,)})
        return auditor_of(spec, self.fitted).verdicts.at(tau)

    def means(self, criterion="outcome"):
        """(groups, arms + 1)"""
        return self._array(self.result.means, criterion, ["group"])

    def gaps(self, criterion=None):
        """(groups, other groups, arms + 1), by default in what is judged."""
        return self._array(self.result.gaps, criterion or self.spec.judged, ["group", "other"])

    def _array(self, rows, criterion, axes):
        groups, arms = len(self.result.space.groups), len(self.result.space.arms)
        found = np.zeros((*[groups] * len(axes), arms + 1, 3))
        for row in rows:
            if row.criterion == criterion and row.group < groups:
                at = *(getattr(row, axis) for axis in axes), -1 if row.arm is None else row.arm
                found[at] = row.value, row.low, row.high
        return Interval(*np.moveaxis(found, -1, 0))


def stages_of(frame, **keys):
    """A study of `frame`, whose columns have their roles by name. Any others are user features."""
    roles = {"arm": ("arms", ["arm"]), "p": ("propensity", "p"), "id": ("cluster", "id")}
    users = [name for name in frame if name not in (*roles, "r", *keys.get("mediators", ()))]
    study = {"name": "known", "log": {"path": InMemory(frame)}, "policies": ["uniform"]}
    study |= {"users": users, "sensitive": "g", "reward": "r"}
    study |= dict(role for name, role in roles.items() if name in frame)
    return Audited(StudySpec.parse(study | keys, "known"), {})


def coin(rng, chance):
    return 1 * (rng.random(np.shape(chance)) < chance)


def trial(rows, seed, gap=0.0, rate=0.3):
    """A coin chooses the arm. Arm 1 adds a third to `rate`, and `gap` more for group b."""
    rng = np.random.default_rng(seed)
    b, arm = rng.integers(2, size=(2, rows))
    chance = rate + arm * (rate / 3 + gap * b)
    return pd.DataFrame({"g": np.where(b, "b", "a"), "arm": arm, "r": coin(rng, chance)})


def schools(count, seed, gap=0.0, pupils=60):
    """A coin is tossed for each school, and schools differ in how far group b is ahead."""
    rng = np.random.default_rng(seed)
    school = np.repeat(np.arange(count), rng.integers(pupils // 2, 2 * pupils, count))
    arm, b = rng.permutation(count)[school] % 2, rng.integers(2, size=len(school))
    level, lead = rng.normal(size=(2, count))[:, school]
    score = 50 + 4 * level + 3 * lead * b + arm * (2 + gap * b) + rng.normal(0, 10, len(school))
    return pd.DataFrame({"g": np.where(b, "b", "a"), "arm": arm, "id": school, "r": score})


def steered(rows, seed, gap=0.0, features=24):
    """Correlated features raise the reward. They draw the arm for group a, and repel it for b."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(1000)
    values = rng.normal(size=(rows, 3)) @ fixed.normal(size=(3, features))
    values += rng.normal(size=(rows, features))
    weights, b = fixed.normal(size=features), rng.integers(2, size=rows)
    index = values @ weights / (values @ weights).std()
    arm = coin(rng, expit(index * (1 - 2 * b) + 0.3 * np.tanh(values[:, 0])))
    chance = 0.1 + 0.6 * expit(2 * index) + 0.05 * (values[:, 1] > 0) + arm * (0.1 + gap * b)
    frame = pd.DataFrame({"g": np.where(b, "b", "a"), "arm": arm, "r": coin(rng, chance)})
    return frame.join(pd.DataFrame(values).add_prefix("u"))


def with_noise(frame, features, seed=77):
    """More user features, which nothing depends on."""
    rng = np.random.default_rng(seed)
    makers = (
        lambda: rng.normal(size=len(frame)),
        lambda: rng.choice(list("pqrst"), len(frame)),
        lambda: rng.integers(2, size=len(frame)),
    )
    return frame.assign(**{f"noise{i}": makers[i % 3]() for i in range(features)})


def covers(interval, truth):
    return (interval.low - 1e-12 <= truth) & (truth <= interval.high + 1e-12)
