"""Kinds of user: the combinations of the features on which the reward is seen to depend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Ints, distinct
from fairbandit.causal.model import Space
from fairbandit.causal.network import Variable
from fairbandit.data.truth import make_space
from fairbandit.log_audit import screening
from fairbandit.log_audit.ledger import LogLedger, combined

ANY = ""  # The one level of a feature that a wide log's profiles leave out.
_FEWEST = 10  # Rows of a group with an arm, on average, for the tests to tell arms apart.
_MOST_CELLS = 2**16  # Kinds × groups × arms.
_MOST_TABLE = 2**17  # The same, counting combinations that no row has: the reward's table.


@dataclass(frozen=True)
class Kinds:
    features: tuple[str, ...]  # Besides the first sensitive attribute, which always counts.
    complete: bool  # If not, more features matter than kinds can be made of.
    explained: float  # The share of the reward's variance, within a group and arm.
    modelled: tuple[str, ...]  # The user features of the graph: those, and any that it must have.

    def also_modelling(self, names: Sequence[str]) -> "Kinds":
        return replace(self, modelled=tuple(dict.fromkeys((*self.modelled, *names))))


def find_kinds(
    ledger: LogLedger, features: Sequence[str], named: Sequence[str], is_held: bool
) -> Kinds:
    """A feature matters if it moves the reward at all, or only for some group or arm."""
    log, grouping = ledger.log, ledger.groupings[0]
    arms, groups = len(log.arms), len(grouping.counts)
    cell = grouping.group.astype(np.int64) * arms + log.arm
    reward = screening.centred(log.reward, cell)
    if groups * arms * _FEWEST > len(log):
        cell = grouping.group.astype(np.int64)

    def strata(chosen: Sequence[str], rows: int) -> Ints:
        return combined([log.codes[name][:rows] for name in chosen], rows)

    def has_room(chosen: Sequence[str]) -> bool:
        table = np.prod([float(log.variables[name].size) for name in chosen]) * groups * arms
        cells = (ledger.strata(chosen).max() + 1) * groups ** (1 + is_held) * arms
        return bool(cells <= _MOST_CELLS and table <= _MOST_TABLE)

    found = screening.select(
        ledger,
        features,
        lambda chosen, rows: screening.reward_test(
            ledger, reward[:rows], cell[:rows], strata(chosen, rows), grouping.group[:rows]
        ),
        has_room,
        {name: codes for name, codes in ledger.details.items() if ledger.amounts(name) is None},
    )
    explained = 0.0
    if found.names:
        finest = combined([cell, ledger.strata(found.names)], len(log))
        left = screening.centred(reward, finest).var() / (reward.var() or 1.0)
        explained = float(1 - left * len(log) / max(1, len(log) - finest.max() - 1))
    kept = (*log.sensitive, *found.names, *named)
    return Kinds(
        tuple(name for name in features if name in found.names),
        found.complete,
        explained,
        tuple(name for name in log.roles.users if name in kept),
    )


def profiles_of(ledger: LogLedger, kinds: Kinds) -> tuple[Space, Ints]:
    """Every listed feature keeps its levels, unless there would be too many profiles."""
    log, variables = ledger.log, ledger.log.variables
    users, others = log.roles.users, len(ledger.groupings[0].counts) - 1
    most = min(limits.PROFILES.most, limits.PAIRS.most // (len(log.arms) * others))
    profile = np.zeros(len(log), np.int64)
    for name in users:
        if profile.max() < most:
            profile = distinct(np.array([profile, log.codes[name]]).T)[1]
    kept = users if profile.max() < most else kinds.modelled
    if kept is not users:
        profile = ledger.strata(kept)
        variables |= {name: Variable(name, (ANY,)) for name in users if name not in kept}
    example = np.zeros(profile.max() + 1, np.int64)
    example[profile] = np.arange(len(log))
    codes = np.array([log.codes[name][example] * (name in kept) for name in users], np.int64).T
    return make_space(log.roles, variables, codes, log.arms), profile.astype(np.int32)
