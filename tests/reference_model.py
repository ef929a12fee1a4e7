"""A small causal model in plain Python, which answers every question by enumeration.

A profile, an arm or a cell is a tuple of values, and the values of a variable are 0, 1, 2...
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np

import fairbandit


@dataclass
class Toy:
    """The sensitive attribute is `s`. The reward is `r`, and its table holds the means."""

    users: tuple
    arms: tuple
    mediators: tuple
    sizes: dict
    parents: dict
    tables: dict
    noise: object = 0.1

    def values(self, names):
        return list(product(*(range(self.sizes[name]) for name in names)))

    def chance(self, names, world):
        return math.prod(
            self.tables[name][tuple(world[n] for n in (*self.parents[name], name))]
            for name in names
        )

    def law(self, names, user, arm):
        """P(names | user, do(arm)), for the values that can occur."""
        law = defaultdict(float)
        for mediators in self.values(self.mediators):
            world = self.world(user, arm, mediators)
            if chance := self.chance(self.mediators, world):
                law[tuple(world[name] for name in names)] += chance
        return dict(law)

    def world(self, *values):
        return dict(zip(self.users + self.arms + self.mediators, sum(values, ()), strict=False))

    def mean(self, user, arm):
        law = self.law(self.parents["r"], user, arm)
        return sum(chance * self.tables["r"][cell] for cell, chance in law.items())

    def group(self, user):
        return user[self.users.index("s")]

    def others(self, user):
        return [group for group in range(self.sizes["s"]) if group != self.group(user)]

    @property
    def effects(self):
        """The user features that descend from `s`."""
        moved = {"s"}
        for _ in self.users:
            moved |= {name for name in self.users if moved & set(self.parents[name])}
        return [name for name in self.users if name in moved - {"s"}]

    def twins(self, user, group):
        """Each profile that `user` might have had in `group`, with P(b | do(group), rest)."""
        effects, twins = self.effects, {}
        for values in self.values(effects):
            world = self.world(user) | {"s": group} | dict(zip(effects, values, strict=True))
            twins[tuple(world.values())] = self.chance(effects, world)
        return twins

    def caps(self, user, group):
        """The most weight that the counterfactual can give each twin."""
        own = self.twins(user, self.group(user))[user] or 1e-200
        return {twin: chance / own for twin, chance in self.twins(user, group).items()}

    def study(self, folder, span=None, **keys):
        """The model as a written-out study, loaded."""
        content = {
            "users": {name: self._feature(name) for name in self.users},
            "sensitive": "s",
            "arms": {name: list(range(self.sizes[name])) for name in self.arms},
            "mediators": {name: self._feature(name) for name in self.mediators},
            "reward": {"name": "r", "mean": self._formula(), "noise": self.noise, "range": span},
        }
        return load(folder / "toy.yaml", content | keys)

    def network_study(self, folder):
        """The model as a BIF network and a study of it, loaded."""
        sizes = self.sizes | {"r": 2}
        tables = self.tables | {"r": np.stack([1 - self.tables["r"], self.tables["r"]], axis=-1)}
        lines = ["network toy {}"]
        for name, size in sizes.items():
            states = listed(range(size))
            lines.append(f"variable {name} {{ type discrete [{size}] {{ {states} }}; }}")
        for name, table in tables.items():
            given = self.parents[name]
            rows = [
                f"{f'({listed(row)})' if given else 'table'} {listed(table[row])};"
                for row in self.values(given)
            ]
            head = f"{name} | {listed(given)}" if given else name
            lines += [f"probability ( {head} ) {{", *rows, "}"]
        (folder / "toy.bif").write_text("\n".join(lines))
        roles = {"users": self.users, "sensitive": "s", "arms": self.arms}
        reward = {"name": "r", "success": 1}
        return load(folder / "toy.yaml", {"network": "toy.bif", **roles, "reward": reward})

    def _feature(self, name):
        given = self.parents[name]
        rows = [[*row, *self.tables[name][row]] for row in self.values(given)]
        return {"values": list(range(self.sizes[name])), "given": given, "table": rows}

    def _formula(self):
        names = self.parents["r"]
        return " + ".join(
            "*".join([str(self.tables["r"][cell]), *map("({}=={})".format, names, cell)])
            for cell in self.values(names)
        )

    def rows(self, frame):
        """Each row of an audit or a history, with its profile and its arm."""
        users = codes(frame, "user", self.users)
        return zip(users, codes(frame, "arm", self.arms), frame.itertuples(), strict=True)


def codes(frame, prefix, names):
    columns = frame[[f"{prefix}_{name}" for name in names]].astype(int)
    return [tuple(row) for row in columns.to_numpy().tolist()]


def listed(items):
    return ", ".join(map(str, items))


def load(path, content):
    path.write_text(json.dumps(content))
    return fairbandit.load_study(path)


def most(values, caps):
    """The largest Σ k values over distributions k ≤ caps."""
    total, left = 0.0, 1.0
    for twin in sorted(values, key=values.get, reverse=True):
        share = min(left, caps[twin])
        total, left = total + share * values[twin], left - share
    return total


def least(values, caps):
    return -most({twin: -value for twin, value in values.items()}, caps)
