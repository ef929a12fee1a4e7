"""Campaigns whose true rewards are known for every user and arm, to judge rules by."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

import fairbandit
from fairbandit.io.read import read_table
from fairbandit.policy_learning.rules import rule_of

FEATURES = ["group", "age", "region", "member", "noise"]
MAIL_COSTS = '0.1 * (offer == "mail")'


def users(count, rng):
    return pd.DataFrame(
        {
            "group": rng.choice(["a", "b"], count),
            "age": rng.integers(18, 80, count),
            "region": rng.choice(list("NESWXY"), count),
            "member": rng.integers(2, size=count),
            "noise": rng.normal(size=count).round(3),
        }
    )


@dataclass(frozen=True)
class Campaign:
    uplifts: dict[str, Callable]  # By offer, but for "none": what it adds to the chance of a sale.
    base: Callable = lambda u: 0.2 + 0.1 * u.member
    mailed: Callable | None = None  # The chance of the first offer, if the log is not uniform.

    @property
    def offers(self):
        return ["none", *self.uplifts]

    def means(self, people):
        """(users, offers)"""
        lifts = [np.broadcast_to(lift(people), len(people)) for lift in self.uplifts.values()]
        base = np.broadcast_to(self.base(people), len(people))
        return np.column_stack([base, *(base + lift for lift in lifts)])

    def log(self, rows, seed):
        rng = np.random.default_rng(seed)
        table = users(rows, rng)
        offer = rng.integers(len(self.offers), size=rows)
        if self.mailed:
            offer = 1 * (rng.random(rows) < np.asarray(self.mailed(table)))
        bought = rng.random(rows) < self.means(table)[np.arange(rows), offer]
        return table.assign(offer=np.array(self.offers)[offer], bought=1 * bought)

    def study(self, rows, seed=0, **keys):
        return study_of(self.log(rows, seed), seed=seed, **keys)

    @cached_property
    def population(self):
        return users(100_000, np.random.default_rng(2024))

    @cached_property
    def _columns(self):
        return {}

    def chances(self, rules):
        """(population, offers) with no draw for a mixture, so that the truth has no noise."""
        wanted = {name: want for name, want in rules.wanted().items() if name in rules.features}
        if fresh := {name: want for name, want in wanted.items() if name not in self._columns}:
            self._columns.update(read_table(self.population, fresh).columns)
        count = len(self.population)
        chances = np.zeros((count, len(self.offers)))
        for tree in rules.document.trees:
            offer = np.array([self.offers.index(rule.arm["offer"]) for rule in tree.rules])
            chances[np.arange(count), offer[rule_of(tree, self._columns, count)]] += tree.chance
        return chances

    @cached_property
    def true_means(self):
        return self.means(self.population)

    def value(self, rules, cost=0.0):
        return (self.chances(rules) * (self.true_means - cost)).sum(axis=1).mean()

    def gap(self, rules, control=True):
        benefit = (self.chances(rules) * self.true_means).sum(axis=1)
        benefit -= control * self.true_means[:, 0]
        in_a = (self.population.group == "a").to_numpy()
        return abs(benefit[in_a].mean() - benefit[~in_a].mean())


def study_of(log, **keys):
    roles = {"users": FEATURES, "sensitive": "group", "arms": "offer", "reward": "bought"}
    keys = roles | {"control": "none", "policies": ["uniform"]} | keys
    return fairbandit.load_study({"log": log} | {k: v for k, v in keys.items() if v is not None})


def learned_rules(study):
    return study._stages.learned


def personalises(rules):
    return bool(rules.features)


YOUNG_MEMBERS = Campaign({"mail": lambda u: 0.3 * ((u.age <= 37) & (u.member == 1))})
ONE_GROUP = Campaign({"mail": lambda u: 0.1 + 0.2 * (u.group == "a")})
