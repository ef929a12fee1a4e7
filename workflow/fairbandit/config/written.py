"""The tables and formulas of a study, worked out."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats
from fairbandit.causal.model import Noise, Reward, describe
from fairbandit.causal.network import Variable
from fairbandit.config.formula import Coded, Formula
from fairbandit.config.parts import Feature, RewardSpec
from fairbandit.config.schema import StudySpec
from fairbandit.errors import FairbanditError, listing, suggest

log = logging.getLogger("fairbandit")
Variables = Mapping[str, Variable]
_ROUNDING = 1e-6


def written_variable(name: str, values: Sequence[str]) -> Variable:
    """A variable that formulas can use as a number, if all of its values are numbers."""
    try:
        numbers = tuple(float(value) for value in values)
    except ValueError:
        return Variable(name, tuple(values))
    return Variable(name, tuple(values), numbers if np.isfinite(numbers).all() else None)


def written_table(
    name: str, feature: Feature, variables: Variables
) -> tuple[tuple[str, ...], Floats]:
    """A feature's parents and CPT. Without probabilities, its values are equally likely."""
    variable = variables[name]
    if feature.table is not None:
        parents = _known(feature.given, variables, name)
        table = _from_rows(variable, parents, feature.table, variables)
    elif feature.p is not None:
        parents, table = _from_formulas(variable, feature.p, variables)
    else:
        return (), np.full(variable.size, 1 / variable.size)
    sums = table.sum(axis=-1)
    invalid = ~((table >= -_ROUNDING) & (table <= 1 + _ROUNDING)).all(axis=-1)
    for wrong, problem in (
        (invalid, "are not all between 0 and 1"),
        (abs(sums - 1) > _ROUNDING, "do not sum to 1"),
    ):
        if wrong.any():
            row = tuple(np.argwhere(wrong)[0])
            shown = ", ".join(f"{value:.6g}" for value in table[row])
            raise FairbanditError(
                f"the probabilities of {name!r}{_where(parents, row, variables)} {problem}: "
                f"{shown}."
            )
    table = np.where(table < 1e-15, 0.0, table)
    return parents, table / table.sum(axis=-1, keepdims=True)


def written_reward(spec: RewardSpec, variables: Variables) -> Reward:
    """The reward's mean for each combination of its parents, checked against its range."""
    formula = Formula(spec.mean or "")
    parents = _known(formula.names, variables, "reward")
    mean = _tabulate(formula, parents, variables)
    noise = (
        Noise("normal", spec.noise) if isinstance(spec.noise, float) else Noise("bernoulli", 0.5)
    )
    low, high = span = spec.range or (0.0, 1.0)
    is_coin = noise.kind == "bernoulli"
    wider = f"outside [{low:g}, {high:g}]. Declare a wider `reward.range`"
    checks = [
        (~np.isfinite(mean), "which is not a finite number"),
        (is_coin & (abs(mean - 0.5) > 0.5 + 1e-9), "which is not a probability"),
        ((mean < low - 1e-9) | (mean > high + 1e-9), wider),
    ]
    for wrong, problem in checks:
        if wrong.any():
            cell = tuple(np.argwhere(wrong)[0])
            value = "NaN" if np.isnan(mean[cell]) else f"{mean[cell]:.6g}"
            raise FairbanditError(
                f"the reward's mean{_where(parents, cell, variables)} is {value}, {problem}."
            )
    _warn_if_idle("the reward's formula", mean, parents, variables)
    return Reward(parents, np.asarray(np.clip(mean, low, high)), noise, span)


def check_formulas(study: StudySpec) -> None:
    """Refuse what can be refused without the data: a formula's syntax, or a name in it."""
    formulas = [("reward", study.reward.mean)] if study.reward.mean else []
    for name, feature in study.mediators.items():
        chances = feature.p.values() if isinstance(feature.p, Mapping) else feature.p or ()
        formulas += [(name, text) for text in chances]
    for name, text in formulas:
        _known(Formula(text).names, study.features, name)


def _warn_if_idle(what: str, table: Floats, parents: Sequence[str], variables: Variables) -> None:
    """`age > 30` is never true of a binned age, which a formula sees as 0 or 1."""
    for axis, name in enumerate(parents):
        numbers = variables[name].numbers or ()
        if len(numbers) > 1 and not np.ptp(table, axis=axis).any():
            log.warning(
                f"{name!r} makes no difference to {what}, in which it runs from "
                f"{min(numbers):g} to {max(numbers):g}. A formula sees a binned feature as the "
                "number of its level, not as its value in the file."
            )


def _from_formulas(
    variable: Variable, chances: Mapping[str, str] | Sequence[str], variables: Variables
) -> tuple[tuple[str, ...], Floats]:
    """One value may be left out; it takes the rest."""
    if isinstance(chances, Mapping):
        formulas = {variable.code(value): Formula(text) for value, text in chances.items()}
    else:
        formulas = dict(enumerate(map(Formula, chances)))
    if not variable.size - isinstance(chances, Mapping) <= len(formulas) <= variable.size:
        raise FairbanditError(
            f"{variable.name!r} has {variable.size} values, but `p` gives {len(formulas)} "
            "probabilities."
        )
    used = [name for formula in formulas.values() for name in formula.names]
    parents = _known(list(dict.fromkeys(used)), variables, variable.name)
    table = np.zeros(_shape((*parents, variable.name), variables))
    for code, formula in formulas.items():
        table[..., code] = _tabulate(formula, parents, variables)
    for code in set(range(variable.size)) - set(formulas):
        table[..., code] = 1 - table.sum(axis=-1)
    _warn_if_idle(f"the formula of {variable.name!r}", table, parents, variables)
    return parents, table


def _from_rows(
    variable: Variable,
    parents: tuple[str, ...],
    rows: Sequence[Sequence[str]],
    variables: Variables,
) -> Floats:
    table = np.zeros(_shape((*parents, variable.name), variables))
    filled = np.zeros(table.shape[:-1], bool)
    where = f"the table of {variable.name!r}"
    for number, row in enumerate(rows, 1):
        if len(row) != len(parents) + variable.size:
            raise FairbanditError(
                f"row {number} of {where} has {len(row)} entries. It needs a value for each of the "
                f"{len(parents)} `given`, then {variable.size} probabilities."
            )
        cell = tuple(variables[name].code(value) for name, value in zip(parents, row, strict=False))
        if filled[cell]:
            raise FairbanditError(f"{where} has two rows{_where(parents, cell, variables)}.")
        formulas = [Formula(text) for text in row[len(parents) :]]
        if any(formula.names for formula in formulas):
            raise FairbanditError(f"row {number} of {where} holds something other than numbers.")
        table[cell], filled[cell] = [formula.evaluate({}) for formula in formulas], True
    if not filled.all():
        raise FairbanditError(
            f"{where} has no row{_where(parents, tuple(np.argwhere(~filled)[0]), variables)}."
        )
    return table


def _tabulate(formula: Formula, parents: tuple[str, ...], variables: Variables) -> Floats:
    shape = _shape(parents, variables)
    axes = np.indices(shape, sparse=True)
    operands = {
        name: Coded(variables[name], codes) for name, codes in zip(parents, axes, strict=True)
    }
    return np.broadcast_to(formula.evaluate(operands), shape)


def _shape(names: tuple[str, ...], variables: Variables) -> tuple[int, ...]:
    shape = tuple(variables[name].size for name in names)
    limits.CELLS.check(math.prod(shape), f"the table over {listing(names, 6)}")
    return shape


def _known(names: Sequence[str], variables: Collection[str], user: str) -> tuple[str, ...]:
    for name in names:
        if name not in variables:
            raise FairbanditError(
                f"{user}: {name!r} is not a user feature, arm or mediator. "
                f"{suggest(name, variables)}"
            )
    if len(set(names)) < len(names):
        raise FairbanditError(f"{user}: `given` repeats a name.")
    return tuple(names)


def _where(parents: tuple[str, ...], codes: tuple[int, ...], variables: Variables) -> str:
    labels = {name: variables[name].levels[code] for name, code in zip(parents, codes, strict=True)}
    return f" at {describe(labels)}" if parents else ""
