"""A causal model: who arrives, what can be played, how the reward comes about, and samples."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Bools, Floats, Ints, distinct, ratio, text_column, total
from fairbandit.causal.network import (
    Network,
    Parents,
    Variable,
    ancestors,
    topological_order,
)
from fairbandit.causal.paths import moved_features


@dataclass(frozen=True)
class Roles:
    """The part that each variable plays."""

    users: tuple[str, ...]  # X
    sensitive: str  # S, one of the users
    arms: tuple[str, ...]  # A
    mediators: tuple[str, ...]  # I
    reward: str  # R
    allowed: tuple[str, ...] = ()  # Users and mediators; see `causal.paths`.

    @property
    def allowed_mediators(self) -> tuple[str, ...]:
        return tuple(name for name in self.mediators if name in self.allowed)

    @property
    def features(self) -> tuple[str, ...]:
        return self.users + self.arms + self.mediators

    def intervened(self, parents: Parents) -> Parents:
        """The graph under a policy, which sets the arm features whatever their causes were."""
        return {name: () if name in self.arms else causes for name, causes in parents.items()}

    def reaching_reward(self, parents: Parents) -> set[str]:
        """Return the variables with a path to the reward, once a policy sets the arm."""
        return ancestors(self.intervened(parents), [self.reward])


@dataclass(frozen=True)
class Space:
    """The variables, and the profiles and arms that exist. Truth and beliefs share it."""

    roles: Roles
    variables: dict[str, Variable]
    profiles: Ints  # (profiles, user features) codes
    arms: Ints  # (arms, arm features) codes

    @property
    def groups(self) -> tuple[str, ...]:
        return self.variables[self.roles.sensitive].levels

    @property
    def group(self) -> Ints:
        """(profiles,) the group of each profile."""
        return self.profiles[:, self.roles.users.index(self.roles.sensitive)]

    @property
    def domain_sizes(self) -> dict[str, int]:
        return {name: variable.size for name, variable in self.variables.items()}

    def sizes(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.variables[name].size for name in names)

    def user_codes(self, names: Sequence[str]) -> Ints:
        """(profiles, the user features among `names`)"""
        users = self.roles.users
        return self.profiles[:, [users.index(name) for name in names if name in users]]

    def arm_codes(self, names: Sequence[str]) -> Ints:
        """(arms, the arm features among `names`)"""
        arms = self.roles.arms
        return self.arms[:, [arms.index(name) for name in names if name in arms]]

    def labels(self, names: Sequence[str], codes: Ints) -> dict[str, str]:
        return {n: self.variables[n].levels[code] for n, code in zip(names, codes, strict=True)}

    def profile_labels(self, profile: int) -> dict[str, str]:
        return self.labels(self.roles.users, self.profiles[profile])

    def arm_labels(self, arm: int) -> dict[str, str]:
        return self.labels(self.roles.arms, self.arms[arm])

    def profile_name(self, profile: int) -> str:
        return describe(self.profile_labels(profile))

    def arm_name(self, arm: int) -> str:
        return describe(self.arm_labels(arm)) or "the only arm"


def describe(labels: dict[str, str]) -> str:
    """Labels for a reader: `wording = 3, channel = 0`, or `age >37`. An empty one means any."""
    return ", ".join(
        f"{name} {label}" if label.startswith(("<=", ">")) else f"{name} = {label}"
        for name, label in labels.items()
        if label
    )


@dataclass(frozen=True)
class Population:
    """How often each profile arrives, and which user features are effects of S."""

    weight: Floats  # (profiles,) sums to 1
    effects: tuple[str, ...]  # B, without those that `allowed` keeps as they are
    chance: Floats  # (profiles,) P(b | do(s), rest) at the profile's own values
    ignored: tuple[str, ...] = ()  # User features with no edge, in which a twin need not be alike.


@dataclass(frozen=True)
class Noise:
    """How a reward scatters around its mean.

    An empirical reward is drawn from the log's own values, below or above their overall mean, at
    the odds that give the right mean. A rare reward such as money spent so stays mostly zero.
    """

    kind: Literal["normal", "bernoulli", "empirical"]
    scale: float  # σ
    below: Floats | None = None
    above: Floats | None = None

    def ingredients(self, rng: np.random.Generator, rounds: int) -> Floats:
        """(rounds, 3): the reward if the coin fails, if it lands, and the coin; see `recipe`."""
        draws = np.zeros((rounds, 3))
        if self.kind == "normal":
            draws[:, 0] = self.scale * rng.standard_normal(rounds)
            return draws
        draws[:, 1], draws[:, 2] = 1.0, rng.random(rounds)
        if self.below is not None and self.above is not None:
            draws[:, 0] = rng.choice(self.below, rounds)
            draws[:, 1] = rng.choice(self.above, rounds)
        return draws

    def recipe(self, mean: Floats) -> Floats:
        """(cells, 2): a shift and the coin's chance, such that the reward has this `mean`."""
        low, high = 0.0, 1.0
        if self.below is not None and self.above is not None:
            low, high = float(self.below.mean()), float(self.above.mean())
        if self.kind == "normal":
            return np.stack([mean, np.zeros_like(mean)], axis=-1)
        reachable = np.clip(mean, low, high)
        return np.stack([mean - reachable, (reachable - low) / (high - low)], axis=-1)

    def draw(self, rng: np.random.Generator, mean: Floats) -> Floats:
        shift, chance = self.recipe(mean).T
        failed, landed, coin = self.ingredients(rng, len(mean)).T
        reward: Floats = shift + np.where(coin < chance, landed, failed)
        return reward


@dataclass(frozen=True)
class Reward:
    """The mean reward for each value of its parents, and the noise around it."""

    parents: tuple[str, ...]
    mean: Floats  # An axis for each parent.
    noise: Noise
    range: tuple[float, float]  # Of the means: declared, or estimated from a log.
    unseen: Bools | None = None  # Like `mean`: cells whose mean rests on no data.


@dataclass(frozen=True)
class Model:
    """The truth, or what a policy takes for it."""

    space: Space
    network: Network  # Without the reward. Only the mediators need tables.
    population: Population
    reward: Reward

    @property
    def parents(self) -> dict[str, tuple[str, ...]]:
        return self.network.parents | {self.space.roles.reward: self.reward.parents}

    @property
    def group_matters(self) -> bool:
        """Whether S, or one of its effects, has a path to the reward."""
        roles = self.space.roles
        moved = {roles.sensitive, *self.population.effects, *roles.allowed}
        return not roles.reaching_reward(self.parents).isdisjoint(moved)


@dataclass(frozen=True)
class Sample:
    """Observed rounds."""

    profile: Ints  # (rows,)
    arm: Ints  # (rows,)
    mediators: dict[str, Ints]  # (rows,) each
    reward: Floats  # (rows,)
    propensity: Floats | None = None  # (rows,) the chance with which the arm was chosen

    def __len__(self) -> int:
        return len(self.reward)

    def take(self, rows: Ints | Bools | slice) -> "Sample":
        return Sample(
            self.profile[rows],
            self.arm[rows],
            {name: codes[rows] for name, codes in self.mediators.items()},
            self.reward[rows],
            None if self.propensity is None else self.propensity[rows],
        )

    def followed_by(self, other: "Sample") -> "Sample":
        propensities = [part.propensity for part in (self, other) if part.propensity is not None]
        return Sample(
            np.concatenate([self.profile, other.profile]),
            np.concatenate([self.arm, other.arm]),
            {n: np.concatenate([codes, other.mediators[n]]) for n, codes in self.mediators.items()},
            np.concatenate([self.reward, other.reward]),
            np.concatenate(propensities) if propensities else None,
        )

    def codes(self, space: Space, names: Sequence[str]) -> Ints:
        """(rows, names)"""
        codes = np.empty((len(names), len(self)), np.int32)
        for row, name in zip(codes, names, strict=True):
            if name in self.mediators:
                row[:] = self.mediators[name]
            elif name in space.roles.users:
                row[:] = space.user_codes([name])[:, 0][self.profile]
            else:
                row[:] = space.arm_codes([name])[:, 0][self.arm]
        return codes.T

    @property
    def weight(self) -> Floats:
        """(rows,) inverse propensities, which undo the logging policy's preferences."""
        return np.ones(len(self)) if self.propensity is None else 1 / self.propensity


def from_network(space: Space, network: Network) -> Population:
    """Work out how often each profile arrives, from the network's own probabilities."""
    roles = space.roles
    effects = moved_features(network.parents, roles)
    weight, chance = np.ones(len(space.profiles)), np.ones(len(space.profiles))
    for name in roles.users:
        factor = network.tables[name][tuple(space.user_codes([*network.parents[name], name]).T)]
        weight *= factor
        if name in effects:
            chance *= factor
    return Population(weight / weight.sum(), effects, chance)


def from_counts(space: Space, counts: Ints | Floats, effects: Collection[str]) -> Population:
    """Users as often as they were counted; each effect of S may depend on every other feature."""
    users = space.roles.users
    causes, cause = distinct(space.user_codes([name for name in users if name not in effects]))
    chance = ratio(counts, total(cause, counts, len(causes))[cause])
    return Population(counts / counts.sum(), tuple(n for n in users if n in effects), chance)


def draw_sample(model: Model, profile: Ints, arm: Ints, rng: np.random.Generator) -> Sample:
    """Draw the mediators and the rewards that follow when these profiles get these arms."""
    space, network = model.space, model.network
    limits.SAMPLE.check(len(profile) * len(space.variables), "the offline sample")
    codes = dict(zip(space.roles.users, space.profiles[profile].T, strict=True))
    codes |= dict(zip(space.roles.arms, space.arms[arm].T, strict=True))
    for name in topological_order(network.parents):
        if name not in codes:
            below = np.cumsum(network.tables[name], axis=-1)[..., :-1]
            rows = below[tuple(codes[cause] for cause in network.parents[name])]
            codes[name] = (rng.random(len(profile))[:, None] >= rows).sum(axis=1)
    mean = model.reward.mean[tuple(codes[cause] for cause in model.reward.parents)]
    reward = model.reward.noise.draw(rng, np.broadcast_to(mean, profile.shape))
    return Sample(profile, arm, {name: codes[name] for name in space.roles.mediators}, reward)


def label_columns(
    space: Space, prefix: str, names: Sequence[str], codes: Ints
) -> dict[str, object]:
    """A text column `<prefix>_<name>` for each column of `codes`."""
    return {
        f"{prefix}_{name}": text_column(space.variables[name].levels, codes[:, i])
        for i, name in enumerate(names)
    }


def pair_columns(space: Space, profile: Ints, arm: Ints) -> dict[str, object]:
    """Return the columns `user_*` and `arm_*`, with a row for each (profile, arm) given."""
    users = label_columns(space, "user", space.roles.users, space.profiles[profile])
    return users | label_columns(space, "arm", space.roles.arms, space.arms[arm])


def gap_columns(
    space: Space, profiles: Ints
) -> Iterator[tuple[dict[str, object], tuple[Ints, Ints, Ints]]]:
    """A row per one of `profiles`, arm and other group: their labels, and their positions.

    The rows come in parts of a few million labels, since text takes much more room than codes.
    """
    arms, groups = len(space.arms), len(space.groups)
    step = max(1, 2**22 // (arms * groups * len(space.variables)))
    for part in np.split(profiles, range(step, len(profiles), step)):
        others = np.arange(groups) != space.group[part, None, None]
        row, arm, other = np.nonzero(np.broadcast_to(others, (len(part), arms, groups)))
        columns = pair_columns(space, part[row], arm) | {"other": text_column(space.groups, other)}
        yield columns, (part[row], arm, other)
