"""What each arm costs."""

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.config.formula import Coded, Formula
from fairbandit.config.parts import RecommendSpec
from fairbandit.config.spec import explained
from fairbandit.data.logged import Log
from fairbandit.errors import FairbanditError, suggest


def arm_costs(spec: RecommendSpec, log: Log, control: int | None) -> Floats:
    """(arms,) A bare number is the cost of every arm but the control."""
    if spec.cost is None:
        if spec.budget is not None:
            raise FairbanditError("recommend: a `budget` needs a `cost` for the arms.")
        return np.zeros(len(log.arms))
    text = spec.cost
    cost = explained(lambda: _evaluated(Formula(text), log, control), "recommend.cost")
    if spec.budget is not None and cost.min() > spec.budget:
        raise FairbanditError(
            f"recommend.budget: no rules can keep to {spec.budget:g} a user, since the cheapest "
            f"arm, {log.arm_name(int(cost.argmin()))}, costs {cost.min():g}."
        )
    return cost


def _evaluated(formula: Formula, log: Log, control: int | None) -> Floats:
    names = log.roles.arms
    for name in formula.names:
        if name not in names:
            raise FairbanditError(
                f"{name!r} is not an arm feature. Put a label in quotes. {suggest(name, names)}"
            )
    operands = {name: Coded(log.variables[name], log.arms[:, at]) for at, name in enumerate(names)}
    cost = np.broadcast_to(formula.evaluate(operands), len(log.arms)).copy()
    if not formula.names and cost.any() and len(cost) > 1:
        if control is None:
            label = log.variables[names[0]].levels[-1]
            raise FairbanditError(
                "every arm would cost the same, which changes nothing. Name the free arm as "
                f'`control`, or write a formula such as {cost[0]:g} * ({names[0]} == "{label}").'
            )
        cost[control] = 0
    if not (usable := abs(cost) < 1e30).all():
        raise FairbanditError(f"it is no finite number for {log.arm_name(int(usable.argmin()))}.")
    return cost
