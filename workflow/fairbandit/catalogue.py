"""The built-in bandit algorithms: their names, their equations, and the parts they are made of.

Equation and algorithm numbers, here and in `bandit/`, are those of

    Huang, Zhang and Wu (2022), AAAI, https://arxiv.org/abs/2109.10458.

In round t a user with the profile x arrives, the policy plays an arm a, and it sees the mediators
z and a reward. Rewards are pooled in *cells* w, which are the values of a set of variables W. Cell
w has had N_w rewards, with the mean μ̂_w. A policy is four independent choices:

- its **cells**, which is the set W (`bandit.beliefs`);
- its **index**, which says how promising an arm is (`bandit.kernel.indices`);
- its **intervals** around μ̂_w (`bandit.kernel.intervals`);
- its **guard**, which says which arms are fair enough to play (`bandit.kernel.guards`).

D-UCB (Algorithm 1; `d-ucb`)
    W is the smallest set that d-separates the reward from the other user and arm features
    (`causal.separator`), so all users and arms that reach a cell teach each other. With δ = 1/t²:

        UCB_w = μ̂_w + sqrt(2 ln(1/δ) / max(1, N_w))                         (Eq. 6, 7)
        UCB_a = Σ_z UCB_w P(z | x, a)                                       (Eq. 5)
        play the arm with the largest UCB_a                                 (Eq. 4)

F-UCB (Algorithm 2; `f-ucb`)
    It is D-UCB among the arms that seem τ-fair. With x' the user's twin in the other group:

        Δ̂_a = Σ_z μ̂_w' P(z | x', a) − Σ_z μ̂_w P(z | x, a)                   (Eq. 10)
        allow a if |Δ̂_a| + Σ_z sqrt(8 ln(1/δ) / max(1, N_w)) P(z | x, a) ≤ τ   (Eq. 12)

    If no arm is allowed, the round is a *fallback*. Eq. 12 covers the error in the user's cells
    and not in the twin's, so it guarantees nothing in general. The other `f-` policies replace it
    with guards that do: see `bandit.kernel.guards`.

C-UCB (`c-ucb`) and UCB (`ucb`, `ucb-context`)
    These are D-UCB with other cells: the reward's parents, the arm, or the profile and the arm.

Thompson sampling (`c-ts`, `d-ts`, `f-ts`)
    A draw from the posterior of μ_w takes the place of UCB_w.

Bayesian model averaging (`f-ts-bayes`, `f-ts-mixed-bayes`)
    These have no cells. They draw whole causal models from a posterior, take Thompson's index from
    those draws, and certify an arm if at most 1% of them find it unfair (`bandit.bayes`).

LinUCB (`linucb`) and Fair-LinUCB (`fair-linucb`)
    These fit a ridge regression for each arm, and use no graph.

This module imports nothing, so that a study can be checked against it without loading numba.
"""

from typing import Literal, NamedTuple


class IndexEntry(NamedTuple):
    """How the compiled loop runs an index.

    `module` is a file in `bandit/kernel/indices/` with a function `fill_indices`. `learns` says
    what a reward updates: the count and total of its cell, the arm's ridge regression, or a
    posterior over causal models. Any index that learns cells or a model can have a guard.
    """

    module: str
    learns: Literal["cells", "ridge", "model", "nothing"] = "cells"
    reads_intervals: bool = True  # If not, they are worked out only for a guard.
    is_random: bool = False  # Whether it draws, so that its action probabilities are estimated.


# To add an index, write its module and give it a line here. A study can then set `index` to it.
INDICES = {
    "uniform": IndexEntry("", learns="nothing"),  # It draws an arm, and so ranks none.
    "ucb": IndexEntry("ucb"),
    "thompson": IndexEntry("thompson", reads_intervals=False, is_random=True),
    "linear": IndexEntry("linucb", learns="ridge"),
    "fair-linear": IndexEntry("fair_linucb", learns="ridge"),
    "posterior": IndexEntry("posterior", learns="model", is_random=True),
}

Choices = dict[str, str | bool | float]


def _choices(cells: str, index: str, intervals: str, guard: str = "none") -> Choices:
    return {"cells": cells, "index": index, "intervals": intervals, "guard": guard}


_BAYES: Choices = {"index": "posterior", "intervals": "calibrated", "warm": True, "alpha": 0.01}
BUILT_IN: dict[str, Choices] = {
    "uniform": _choices("arm", "uniform", "paper"),
    "ucb": _choices("arm", "ucb", "paper"),
    "ucb-context": _choices("context", "ucb", "paper"),
    "c-ucb": _choices("parents", "ucb", "paper"),
    "d-ucb": _choices("separator", "ucb", "paper"),
    "f-ucb": _choices("separator", "ucb", "paper", "printed"),
    "f-ucb-tight": _choices("separator", "ucb", "paper", "tight"),
    "linucb": _choices("arm", "linear", "paper"),
    "fair-linucb": _choices("arm", "fair-linear", "paper"),
    "c-ts": _choices("parents", "thompson", "calibrated"),
    "d-ts": _choices("separator", "thompson", "calibrated"),
    "f-ucb-plus": _choices("separator", "ucb", "calibrated", "tight"),
    "f-ts": _choices("separator", "thompson", "calibrated", "tight"),
    "f-ucb-mixed": _choices("separator", "ucb", "calibrated", "mixing"),
    "f-ts-joint": _choices("separator", "thompson", "calibrated", "tight") | {"joint": True},
    "f-ucb-careful": _choices("separator", "ucb", "calibrated", "careful") | {"joint": True},
    "f-ts-bayes": _BAYES | {"guard": "tight"},
    "f-ts-mixed-bayes": _BAYES | {"guard": "mixing"},
}
SUFFIXES: dict[str, Choices] = {
    "-warm": {"warm": True},
    "-robust": {"robust": True, "warm": True},
    "-auto": {"cells": "auto"},
    "-calibrated": {"intervals": "calibrated"},
    "-paper": {"intervals": "paper", "joint": False},
}


def built_in(name: str) -> Choices | None:
    """Return the choices behind a built-in name, which may end in any of the suffixes.

    >>> built_in("f-ts-warm")["guard"]
    'tight'
    """
    for suffix, change in SUFFIXES.items():
        if name.endswith(suffix) and (base := built_in(name.removesuffix(suffix))):
            return base | change
    return BUILT_IN.get(name)


def plain_choices(name: str) -> Choices:
    """Return the choices behind a built-in name without its suffixes, or none for another name."""
    for suffix in SUFFIXES:
        if name.endswith(suffix):
            return plain_choices(name.removesuffix(suffix))
    return BUILT_IN.get(name, {})
