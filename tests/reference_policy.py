"""The policies' equations in plain Python, with no thought for speed."""

import math
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaln, xlog1py, xlogy

from reference_model import least, most
from reference_separator import smallest_separator

TOLERANCE = 1e-9
JOINT_PRIOR, JOINT_SHARE = 32, 0.8
POLICIES = {
    "uniform": {"cells": "arm", "index": "uniform"},
    "ucb": {"cells": "arm"},
    "ucb-context": {"cells": "context"},
    "c-ucb": {"cells": "parents"},
    "d-ucb": {},
    "f-ucb": {"guard": "printed"},
    "f-ucb-tight": {"guard": "tight"},
    "linucb": {"cells": "arm", "index": "linear"},
    "fair-linucb": {"cells": "arm", "index": "fair-linear"},
    "c-ts": {"cells": "parents", "index": "thompson", "intervals": "calibrated"},
    "d-ts": {"index": "thompson", "intervals": "calibrated"},
    "f-ucb-plus": {"guard": "tight", "intervals": "calibrated"},
    "f-ts": {"guard": "tight", "index": "thompson", "intervals": "calibrated"},
    "f-ucb-mixed": {"guard": "mixing", "intervals": "calibrated"},
    "f-ts-joint": {"guard": "tight", "index": "thompson", "intervals": "calibrated", "joint": True},
}
DEFAULTS = {
    "cells": "separator",
    "index": "ucb",
    "intervals": "paper",
    "guard": None,
    "joint": False,
    "delta": None,
    "alpha": 0.05,
    "alpha_r": 1,
    "alpha_c": 1,
    "noise": None,
}


class Decision(NamedTuple):
    arms: set  # Those that the policy may play.
    fallback: bool = False
    bounds: dict | None = None  # Each arm's bound on |Δ|.
    mixture: dict | None = None  # A best mixture, where it beats every certified arm.


@cache
def robbins_interval(wins, count, odds):
    """The rates that a uniform mixture of all rates does not beat by `odds` in likelihood."""

    def excess(rate):
        likelihood = xlogy(wins, rate) + xlog1py(count - wins, -rate)
        return betaln(wins + 1, count - wins + 1) - likelihood - math.log(odds)

    low = brentq(excess, 1e-300, wins / count, xtol=1e-14) if wins else 0.0
    return low, brentq(excess, wins / count, 1 - 1e-16, xtol=1e-14) if wins < count else 1.0


class Reference:
    """`safe` is "uniform", or maps arms to their declared bounds."""

    def __init__(self, toy, base, tau=None, safe=None, control=None, span=(0, 1), **options):
        vars(self).update(DEFAULTS | POLICIES[base] | options)
        self.toy, self.tau, self.safe, self.control = toy, tau, safe or {}, control
        self.lowest, self.highest = span
        self.arms, self.users = toy.values(toy.arms), toy.values(toy.users)
        self.names = {
            "arm": toy.arms,
            "context": toy.users + toy.arms,
            "parents": toy.parents["r"],
            "separator": smallest_separator(
                {name: toy.parents[name] for name in (*toy.users, *toy.mediators, "r")},
                toy.sizes,
                toy.users,
                toy.arms,
            ),
        }[self.cells]
        self.law = {(x, a): toy.law(self.names, x, a) for x in self.users for a in self.arms}
        self.caps = {x: [toy.caps(x, group) for group in toy.others(x)] for x in self.users}
        self.contrasts = {
            (x, twin, a): self._contrast(x, twin, a)
            for x, a in self.law
            for caps in self.caps[x]
            for twin in caps
        }
        self.supports = len({frozenset(q) for q in self.contrasts.values() if q})
        self.odds = len(toy.values(self.names)) / self.alpha / (1 - JOINT_SHARE * self.joint)
        self.sigma = self.noise or (self._scale() if self.intervals == "calibrated" else 1)
        self.t, self.count, self.total, self.rounds = 1, Counter(), Counter(), []

    def _scale(self):
        """Hoeffding's lemma for the means within a cell, plus the noise."""
        if self.toy.noise == "bernoulli":
            return 0.5
        causes, means = self.toy.parents["r"], defaultdict(list)
        given = self.toy.users + self.toy.arms if "linear" in self.index else self.names
        for cell in self.toy.values(causes):
            known = tuple(v for name, v in zip(causes, cell, strict=True) if name in given)
            means[known].append(self.toy.tables["r"][cell])
        return math.hypot(self.toy.noise, max(map(np.ptp, means.values())) / 2)

    def _contrast(self, user, twin, arm):
        terms = [(twin, arm, 1), (user, arm, -1)]
        if self.control:
            terms += [(twin, self.control, -1), (user, self.control, 1)]
        q = Counter()
        for profile, played, sign in terms:
            q.update({w: sign * chance for w, chance in self.law[profile, played].items()})
        return {w: weight for w, weight in q.items() if abs(weight) > 1e-13}

    def update(self, world, reward):
        cell = tuple(world[name] for name in self.names)
        self.t += 1
        self.count[cell] += 1
        self.total[cell] += reward
        self.rounds.append((world, reward))

    def mean(self, w):
        return self.total[w] / max(1, self.count[w])

    def interval(self, w, scale):
        n, mean = self.count[w], self.mean(w)
        if self.intervals == "paper":
            delta = self.delta or 1 / self.t**2
            below = above = self.sigma * math.sqrt(2 * math.log(1 / delta) / max(1, n))
        elif n == 0:
            return self.lowest, self.highest
        elif self.toy.noise == "bernoulli":
            low, high = robbins_interval(self.total[w], n, self.odds)
            below, above = mean - low, high - mean
        else:
            below = above = self.sigma * math.sqrt((n + 1) * math.log((n + 1) * self.odds**2)) / n
        return mean - scale * below, mean + scale * above

    def indices(self, user, rng=None):
        if self.index == "uniform":
            return dict.fromkeys(self.arms, 0.0)
        if "linear" in self.index:
            return self._linear_indices(user)
        reach = sorted({w for arm in self.arms for w in self.law[user, arm]}, key=self._rank)
        if self.index == "thompson":
            rng.random()  # The coin that breaks ties.
            value = {w: self._posterior_draw(w, rng) for w in reach}
        else:
            value = {w: self.interval(w, self.alpha_r)[1] for w in reach}
        return {a: sum(p * value[w] for w, p in self.law[user, a].items()) for a in self.arms}

    def _rank(self, w):
        """The order in which Thompson sampling draws one user's cells."""
        cell = dict(zip(self.names, w, strict=True))
        return [cell.get(name, 0) for name in self.toy.arms + self.toy.mediators]

    def _posterior_draw(self, w, rng):
        n = self.count[w]
        if self.toy.noise == "bernoulli":
            return rng.beta(1 + self.total[w], 1 + n - self.total[w])
        if n == 0:
            return self.highest
        return rng.normal(self.mean(w), self.alpha_r * self.sigma / math.sqrt(n))

    def _linear_indices(self, user):
        size = len(self.toy.users + self.toy.arms)
        rounds = np.array([[*list(w.values())[:size], w["s"], r] for w, r in self.rounds])
        rounds = rounds.reshape(-1, size + 2)
        on = {a: rounds[(rounds[:, len(user) : size] == a).all(axis=1)] for a in self.arms}
        index, widths = {}, []
        for arm, rows in on.items():
            seen, x = rows[:, :size], np.array(user + arm)
            gram, radius = np.eye(size) + seen.T @ seen, 1
            if self.intervals == "calibrated":  # Abbasi-Yadkori et al. (2011), Theorem 2.
                radius += self.sigma * math.sqrt(math.log(np.linalg.det(gram) * self.odds**2))
            solved = np.linalg.solve(gram, x)
            widths.append(self.alpha_r * radius * math.sqrt(x @ solved))
            index[arm] = solved @ seen.T @ rows[:, -1] + widths[-1]
        if self.index == "fair-linear" and self.rounds:
            overall = _group_means(rounds)
            ahead, behind = max(overall, key=overall.get), min(overall, key=overall.get)
            for arm, rows in on.items():
                means = _group_means(rows)
                gap = means[ahead] - means[behind] if {ahead, behind} <= set(means) else 0
                index[arm] += 3 * min(widths) * (1 - gap) / 2
        return index

    def certificate(self, user, arm):
        """The most and the least that |Δ| can be, against the worst other group."""
        far, near = (self._printed if self.guard == "printed" else self._tight)(user, arm)
        declared = math.inf if self.safe == "uniform" else self.safe.get(arm, math.inf)
        return min(far, declared), min(near, declared)

    def _printed(self, user, arm):
        law = self.law[user, arm]
        if self.intervals == "paper":
            if self.t == 1 and not self.delta:
                return math.inf, 0.0
            root = self.sigma * math.sqrt(8 * math.log(1 / (self.delta or 1 / self.t**2)))
            length = {w: root / math.sqrt(max(1, self.count[w])) for w in law}
        else:
            length = {w: np.ptp(self.interval(w, 1)) if self.count[w] else math.inf for w in law}
        gap = max(
            abs(sum(q * self.mean(w) for w, q in self.contrasts[user, twin, arm].items()))
            for caps in self.caps[user]
            for twin in caps
        )
        return gap + self.alpha_c * sum(law[w] * length[w] for w in law), 0.0

    def _tight(self, user, arm):
        far = near = 0.0
        for caps in self.caps[user]:
            ends = {twin: self._ends(self.contrasts[user, twin, arm]) for twin in caps}
            low = least({twin: low for twin, (low, _) in ends.items()}, caps)
            high = most({twin: high for twin, (_, high) in ends.items()}, caps)
            far, near = max(far, high, -low), max(near, low, -high)
        return far, near

    def _ends(self, q):
        """The range of Σ q μ."""
        seen = {w: weight for w, weight in q.items() if self.count[w]}
        low = high = 0.0
        for w, weight in seen.items():
            ends = [weight * self._clipped(end) for end in self.interval(w, self.alpha_c)]
            low, high = low + min(ends), high + max(ends)
        if self.joint:
            low, high = (min(high, max(low, end)) for end in self._ellipsoid(seen))
        unseen = [(q[w] * self.lowest, q[w] * self.highest) for w in q if w not in seen]
        return low + sum(map(min, unseen)), high + sum(map(max, unseen))

    def _clipped(self, value):
        return min(self.highest, max(self.lowest, value))

    def _ellipsoid(self, q):
        """Abbasi-Yadkori et al. (2011), Theorem 1, with V = diag(N + ρ), then Cauchy-Schwarz."""
        counts = {w: self.count[w] for w in q}
        log_det = sum(math.log(1 + n / JOINT_PRIOR) for n in counts.values())
        level = math.log(self.supports / (JOINT_SHARE * self.alpha))
        norm = sum((q[w] / n) ** 2 * (n + JOINT_PRIOR) for w, n in counts.items())
        radius = self.alpha_c * self.sigma * math.sqrt(norm * (log_det + 2 * level))
        centre = sum(weight * self.mean(w) for w, weight in q.items())
        return centre - radius, centre + radius

    def decide(self, user, rng=None):
        index = self.indices(user, rng)
        if not self.guard:
            return Decision(_best(index, self.arms))
        ends = {arm: self.certificate(user, arm) for arm in self.arms}
        far, limit = {arm: ends[arm][0] for arm in self.arms}, self.tau + TOLERANCE
        certified = [arm for arm in self.arms if far[arm] <= limit]
        hopeful = [arm for arm in self.arms if ends[arm][1] <= limit]
        if certified and self.guard == "mixing":
            return self._mix(index, far, certified, hopeful)
        if certified:
            return Decision(_best(index, certified), False, far)
        if self.safe == "uniform":
            return Decision(set(self.arms), True, far)
        if hopeful:
            return Decision(_best(index, hopeful), True, far)
        return Decision(_best({arm: -far[arm] for arm in far}, self.arms), True, far)

    def _mix(self, index, far, certified, hopeful):
        """Try every vertex of the linear programme."""
        vertices = [{arm: 1.0} for arm in certified]
        for safe in certified:
            for risky in set(hopeful) - set(certified):
                share = max(0, self.tau - far[safe]) / (far[risky] - far[safe])
                vertices.append({safe: 1 - share, risky: share})
        worth = [sum(share * index[arm] for arm, share in vertex.items()) for vertex in vertices]
        best = [vertices[place] for place in sorted(_best(worth, range(len(worth))))]
        arms = {arm for vertex in best for arm, share in vertex.items() if share}
        return Decision(arms, False, far, best[0] if len(best[0]) == 2 else None)


def _best(score, among):
    top = max(score[item] for item in among)
    return {item for item in among if score[item] >= top - 1e-8}


def _group_means(rows):
    return {group: rows[rows[:, -2] == group, -1].mean() for group in sorted(set(rows[:, -2]))}
