"""The round loop: a user arrives, the policy selects, the world answers, the policy updates."""

from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Bools, Floats
from fairbandit.bandit.kernel import lanes
from fairbandit.bandit.kernel.jit import entry, inner, signed
from fairbandit.bandit.kernel.layout import LANES, Index, PolicyState, Records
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


class Claims(NamedTuple):
    """What a user's class said of its rounds. A round with entries is scored as that mixture."""

    certified: Bools  # (rounds,)
    start: Index  # by round, into:
    arm: Index
    chance: Floats


NO_CLAIMS = Claims(np.zeros(0, bool), np.zeros(1, np.uint32), np.zeros(0, np.uint32), np.zeros(0))


@inner
def first_above(cumulative: Floats, start: int, stop: int, coin: float) -> int:
    """The first position whose cumulative chance exceeds `coin`, or the last.

    It has no branch that depends on the coin, and reads up to LANES entries past `stop`.
    """
    at, left = signed(start), signed(stop) - signed(start)
    while left > LANES:
        half = left >> 1
        at += half * (cumulative[np.uint64(at + half - 1)] <= coin)
        left -= half
    passed = lanes.at_least(lanes.spread(coin), lanes.load(cumulative, at))
    return int(at + lanes.count_bits(passed & ((1 << (left - 1)) - 1)))


@entry
def draw_from_rows(cumulative: Floats, start: Index, row: Index, coin: Floats, out: Index) -> None:
    """For each coin, an entry of its row."""
    for t in range(len(coin)):
        out[t] = first_above(cumulative, start[row[t]], start[row[t] + 1], coin[t])


@inner
def respond(world: World, draws: Draws, t: int, arm: int) -> tuple[int, float]:
    """The mediators' outcome and the reward, if `arm` is played in round `t`."""
    profile = draws.profile[t]
    row = world.user_row[profile] + world.arm_row[np.uint64(arm)]
    stop = world.start[row + np.uint64(1)]
    drawn = first_above(world.cumulative, world.start[row], stop, draws.coin[t])
    outcome = world.outcome[np.uint64(drawn)]
    cell = world.user_cell[profile] + world.arm_cell[np.uint64(arm)] + world.outcome_cell[outcome]
    noise = draws.noise[t, 1] if draws.noise[t, 2] < world.recipe[cell, 1] else draws.noise[t, 0]
    return signed(outcome), world.recipe[cell, 0] + noise


@entry
def respond_once(world: World, draws: Draws, t: int, arm: int) -> tuple[int, float]:
    return respond(world, draws, t, arm)


@entry
def play(
    policy: PolicyState, rng: np.random.Generator, world: World, draws: Draws, log: Records
) -> None:
    """Play the rounds of `draws`, and write each to `log`. The policy never touches `world`."""
    for t in range(len(draws.profile)):
        profile = signed(draws.profile[t])
        decision = select(policy, rng, profile, False)
        outcome, reward = respond(world, draws, t, decision.arm)
        update(policy, profile, decision.arm, outcome, reward)
        played = log[t]
        played.arm, played.outcome, played.reward = decision.arm, outcome, reward
        played.other, played.other_share = decision.other, decision.other_share
        played.fallback = decision.fallback


@entry
def replay(
    policy: PolicyState, rng: np.random.Generator, profile: Index, logged: Records, chosen: Index
) -> int:
    """Walk through a log. The policy learns from a row only if it picks the arm that was logged.

    Return the number of rows read, which is all of them unless a Bayesian policy is due a refit.
    """
    for t in range(len(profile)):
        row, user = logged[t], signed(profile[t])
        chosen[t] = select(policy, rng, user, False).arm
        if chosen[t] == row.arm:
            update(policy, user, signed(row.arm), signed(row.outcome), row.reward)
            if policy.clock[0] == policy.posterior.schedule[0]:
                return t + 1
    return len(profile)
