"""Discrete variables and Bayesian networks over them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from fairbandit.arrays import Floats
from fairbandit.errors import FairbanditError, suggest

Parents = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Variable:
    """A discrete variable. Its values are coded by their position in `levels`."""

    name: str
    levels: tuple[str, ...]
    numbers: tuple[float, ...] | None = None  # What each level stands for in a formula.

    @property
    def size(self) -> int:
        return len(self.levels)

    def code(self, value: object) -> int:
        """The level that `value` names: by its label, in any letter case, or by its number."""
        text = str(value)
        if text in self.levels:
            return self.levels.index(text)
        folded = [level.strip().casefold() for level in self.levels]
        if folded.count(text.strip().casefold()) == 1:
            return folded.index(text.strip().casefold())
        try:
            return (self.numbers or ()).index(float(text))
        except ValueError:
            raise FairbanditError(
                f"{self.name!r} has no value {text!r}. {suggest(text, self.levels)}"
            ) from None


@dataclass(frozen=True)
class Network:
    """A Bayesian network. `tables[v]` has an axis for each of `parents[v]`, then one for v."""

    variables: dict[str, Variable]
    parents: dict[str, tuple[str, ...]]
    tables: dict[str, Floats]

    def sizes(self, names: Iterable[str]) -> tuple[int, ...]:
        return tuple(self.variables[name].size for name in names)


def topological_order(parents: Parents) -> list[str]:
    """Causes before their effects. Refuses a cycle, and names it."""
    try:
        sorter = TopologicalSorter({name: sorted(parents[name]) for name in sorted(parents)})
        return list(sorter.static_order())
    except CycleError as error:
        raise FairbanditError(f"the graph has a cycle: {' → '.join(error.args[1])}.") from None


def ancestors(parents: Parents, names: Iterable[str]) -> set[str]:
    """`names` and all of their direct and indirect causes."""
    found: set[str] = set()
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending.extend(parents.get(name, ()))
    return found


def descendants(parents: Parents, name: str) -> set[str]:
    """The direct and indirect effects of `name`, without itself."""
    children: dict[str, tuple[str, ...]] = {}
    for child, causes in parents.items():
        for cause in causes:
            children[cause] = (*children.get(cause, ()), child)
    return ancestors(children, [name]) - {name}
