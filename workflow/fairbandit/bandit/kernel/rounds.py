"""The round loop: a user arrives, the policy selects, the world answers, the policy updates."""

from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.jit import entry, inner, signed
from fairbandit.bandit.kernel.layout import Index, Policy, Records
from fairbandit.bandit.kernel.policy import select, update

ROUND = np.dtype(
    [
        ("reward", "f8"),
        ("other_share", "f8"),
        ("arm", "u4"),
        ("other", "u4"),
        ("outcome", "u4"),
        ("fallback", "u4"),
    ]
)


class World(NamedTuple):
    """`Environment.law` with cumulative chances, `Environment.cells`, and `Noise.recipe`."""

    user_row: Index
    arm_row: Index
    start: Index
    outcome: Index
    cumulative: Floats
    user_cell: Index
    arm_cell: Index
    outcome_cell: Index
    recipe: Floats


class Draws(NamedTuple):
    """All the chance in some rounds. It is drawn beforehand, so every policy meets the same."""

    profile: Index  # (rounds,)
    coin: Floats  # (rounds,) picks the mediators
    noise: Floats  # (rounds, 3) `Noise.ingredients`


@inner
def first_above(cumulative: Floats, start: int, stop: int, coin: float) -> int:
    """The first position whose cumulative chance exceeds `coin`, or the last. Free of branches."""
    at, left = np.uint64(start), np.uint64(stop - start)
    while left > 1:
        half = left >> np.uint64(1)
        at += half * np.uint64(cumulative[at + half - np.uint64(1)] <= coin)
        left -= half
    return int(signed(at))


@inner
def respond(world: World, draws: Draws, t: int, arm: int) -> tuple[int, float]:
    """The mediators' outcome and the reward, if `arm` is played in round `t`."""
    profile = draws.profile[t]
    row = signed(world.user_row[profile] + world.arm_row[arm])
    outcome = world.outcome[
        first_above(world.cumulative, world.start[row], world.start[row + 1], draws.coin[t])
    ]
    cell = world.user_cell[profile] + world.arm_cell[arm] + world.outcome_cell[outcome]
    noise = draws.noise[t, 1] if draws.noise[t, 2] < world.recipe[cell, 1] else draws.noise[t, 0]
    return signed(outcome), world.recipe[cell, 0] + noise


@entry
def respond_once(world: World, draws: Draws, t: int, arm: int) -> tuple[int, float]:
    return respond(world, draws, t, arm)


@entry
def play(
    policy: Policy, rng: np.random.Generator, world: World, draws: Draws, log: Records
) -> None:
    """Play the rounds of `draws`, and write each to `log`. The policy never touches `world`."""
    for t in range(len(draws.profile)):
        profile = signed(draws.profile[t])
        decision = select(policy, rng, profile)
        outcome, reward = respond(world, draws, t, decision.arm)
        update(policy, profile, decision.arm, outcome, reward)
        played = log[t]
        played.arm, played.outcome, played.reward = decision.arm, outcome, reward
        played.other, played.other_share, played.fallback = (
            decision.other,
            decision.other_share,
            decision.fallback,
        )


@entry
def replay(
    policy: Policy, rng: np.random.Generator, profile: Index, logged: Records, chosen: Index
) -> None:
    """Walk through a log. The policy learns from a row only if it picks the arm that was logged."""
    for t in range(len(profile)):
        row, user = logged[t], signed(profile[t])
        chosen[t] = select(policy, rng, user).arm
        if chosen[t] == row.arm:
            update(policy, user, signed(row.arm), signed(row.outcome), row.reward)
