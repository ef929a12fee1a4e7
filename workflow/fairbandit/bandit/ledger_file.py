"""A policy's grounds and its ledger as plain values, for a saved policy.

What does not fit the rest of the file raises a ValueError, since the kernels check no bounds.
"""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.grounds import Grounds, count_contexts
from fairbandit.bandit.kernel.layout import Ledger, PolicyState
from fairbandit.causal.model import Space
from fairbandit.causal.premises import GraphPremises


def stored_ledger(beliefs: Beliefs, state: PolicyState) -> dict[str, Any]:
    counted = {name: np.array(array) for name, array in _counted(state.ledger).items()}
    return {"grounds": beliefs.grounds and asdict(beliefs.grounds), "counted": counted}


def restored_grounds(stored: dict[str, Any], space: Space) -> Grounds | None:
    if (fields := stored["grounds"]) is None:
        return None
    grounds = Grounds(**fields | {"premises": GraphPremises(**fields["premises"])})
    premises, rows = grounds.premises, np.asarray(grounds.profile_rows)
    if (
        grounds.graph not in ("true", "given", "learned")
        or not {*premises.separator, *premises.row_features} <= set(space.variables)
        or not set(premises.effects) <= set(space.roles.users)
        or not 0 <= grounds.noise < np.inf
        or rows.shape != (len(space.profiles),)
        or rows.dtype.kind != "i"
        or rows.min() < 0
    ):
        raise ValueError("the grounds do not fit the policy")
    return replace(grounds, contexts=count_contexts(premises, space))


def restore_ledger(state: PolicyState, stored: dict[str, Any]) -> None:
    """Fill in the ledger of a cold policy."""
    for name, array in _counted(state.ledger).items():
        values = np.asarray(stored["counted"][name], float)
        least = -np.inf if name == "mean" else -1e-6  # A scatter may round to just below 0.
        if values.shape != array.shape or not (np.isfinite(values) & (values >= least)).all():
            raise ValueError(f"the ledger's {name} does not fit the policy")
        array[...] = values
    state.ledger.rows[:] = state.ledger.outcomes.sum(axis=1)
    state.ledger.cells["fresh"] = False


def _counted(ledger: Ledger) -> dict[str, Floats]:
    """Views of all that cannot be worked out afresh."""
    cells = {name: ledger.cells[name] for name in ("count", "mean", "scatter")}
    held = {name: ledger.held[name] for name in ledger.held.dtype.names or ()}
    return cells | held | {"outcomes": ledger.outcomes}
