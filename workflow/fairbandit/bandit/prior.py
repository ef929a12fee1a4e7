"""The graphs that a Bayesian policy averages over, as far as the study leaves them open.

Its model has the user features, the arm features, and the mediators that the learned model finds
next to the reward. Other mediators are summed out. That loses no generality, since whatever acts
through one of them can have a direct edge instead, and it keeps a large network within reach.

An allowed mediator cannot be summed out, since a direct edge in its place would mix the allowed
path with the others. Nor can a cause of one, which may be a recanting witness (`causal.paths`). So
the model has all that the study leaves possible of those, whatever the learned graph says.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from fairbandit import limits
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Model, Space
from fairbandit.causal.network import Parents, ancestors, descendants
from fairbandit.causal.paths import real_mediators
from fairbandit.config.policy import PolicySpec
from fairbandit.config.schema import StudySpec
from fairbandit.errors import FairbanditError, listing
from fairbandit.randomness import stream

_MOST_VALUES = (
    2**24
)  # Of all modelled variables together. A mediator that would pass it is left out.
# Up to so many variables and values, a refit takes well under a second, and a default run waits.
_FEW_VARIABLES, _FEW_VALUES = 11, 2**16


@dataclass(frozen=True)
class GraphPrior:
    """The variables of a Bayesian policy's model, and the edges that it may and must have."""

    users: tuple[str, ...]
    mediators: tuple[str, ...]
    # For the reward, each mediator, and each user feature that may be an effect of S:
    possible: dict[str, tuple[str, ...]]  # its possible parents,
    required: dict[str, tuple[str, ...]]  # and those of them that it has in every graph.
    seed: int  # Of the posterior draws.

    def names(self, space: Space) -> tuple[str, ...]:
        """Return the modelled variables, without the reward."""
        return (*self.users, *space.roles.arms, *self.mediators)

    def abstains(self, policy: PolicySpec, space: Space) -> bool:
        """Whether the policy is `optional`, and this model would keep a run waiting for long."""
        sizes = space.sizes(self.names(space))
        is_large = len(sizes) > _FEW_VARIABLES or math.prod(sizes) > _FEW_VALUES
        lacks_paths = not set(space.roles.allowed_mediators) <= set(self.mediators)
        return policy.optional and (is_large or lacks_paths)


def prior_of(
    study: StudySpec, believed: Model, possible: Parents, separator: Sequence[str]
) -> GraphPrior:
    """Build the prior from the study's `possible` edges. Of `believed`, it reads no probability."""
    space, roles = believed.space, believed.space.roles
    users = tuple(name for name in roles.users if name not in believed.population.ignored)
    names = [*users, *roles.arms]
    wanted = (*believed.reward.parents, *separator)
    if on_paths := real_mediators(possible, roles):
        names += on_paths
        sizes = space.sizes(names)
        if len(sizes) > limits.BAYES_FEATURES.most or math.prod(sizes) > limits.BAYES_PAIRS.most:
            names, wanted = [*users, *roles.arms], ()  # `check_size` refuses such a prior.
    for name in wanted:
        fits = math.prod(space.sizes([*names, name])) <= _MOST_VALUES
        if name in roles.mediators and name not in names and fits:
            names += [name] * (len(names) < limits.BAYES_FEATURES.most)
    mediators = tuple(name for name in roles.mediators if name in names)
    hidden = set(roles.mediators) - set(mediators)

    possible = required = roles.intervened(possible)
    if study.learns and study.graph.edges is None:
        edges = dict.fromkeys(study.graph.require, "study")
        required = roles.intervened(Graph((*roles.features, roles.reward), edges).parents)
    effects = [name for name in users if name in descendants(possible, roles.sensitive)]
    may, must = {}, {}
    for child in (*effects, *mediators, roles.reward):
        causes = set(possible[child])
        if causes & hidden:  # It may also be a common cause, and so tie the child to any mediator.
            causes = ancestors(possible, [child, *mediators]) - {child}
        may[child] = tuple(name for name in names if name in causes)
        must[child] = tuple(n for n in may[child] if n in _through(hidden, required, child))
    seed = int(stream(study.seed, *study.drawn_as, "posterior").integers(2**62))
    return GraphPrior(users, mediators, may, must, seed)


def _through(hidden: Collection[str], parents: Parents, child: str) -> set[str]:
    """The causes of `child` that are direct, or act through hidden variables alone."""
    return ancestors({name: parents[name] for name in (child, *hidden)}, [child])


def check_size(policy: PolicySpec, space: Space, prior: GraphPrior) -> None:
    """Refuse a Bayesian policy whose model is past the limits."""
    names, where = (*prior.users, *space.roles.arms), f"the policy {policy.name!r}"
    if policy.is_bayesian and not policy.optional:
        limits.BAYES_FEATURES.check(len(names), where)
        limits.BAYES_PAIRS.check(math.prod(space.sizes(names)), where)
        if left_out := [n for n in space.roles.allowed_mediators if n not in prior.mediators]:
            raise FairbanditError(
                f"allowed: {where} must model {listing(left_out)} and every mediator that may be "
                "a cause, as well as the user and arm features. That is past its limit of "
                f"{limits.BAYES_FEATURES.most} variables or {limits.BAYES_PAIRS.most:,} "
                "combinations of their values. Rule out some causes under `graph.forbid` or "
                "`graph.edges`, or use f-ts-warm."
            )


def check_prior(prior: GraphPrior, space: Space, observed: Sequence[str]) -> None:
    """Raise a ValueError unless `prior_of` could have built this prior, which comes from a file."""
    roles, names = space.roles, prior.names(space)
    children = {*prior.mediators, roles.reward}
    fits = (
        prior.users == tuple(name for name in roles.users if name in prior.users)
        and roles.sensitive in prior.users
        and prior.mediators == tuple(name for name in observed if name in prior.mediators)
        and children <= prior.possible.keys() <= {*children, *prior.users} - {roles.sensitive}
        and prior.required.keys() == prior.possible.keys()
        and isinstance(prior.seed, int)
    )
    if prior.mediators:
        fits &= len(names) <= limits.BAYES_FEATURES.most
        fits &= math.prod(space.sizes(names)) <= _MOST_VALUES
    for child, causes in prior.possible.items():
        allowed = prior.users if child in prior.users else names
        fits &= sorted(causes) == sorted(n for n in allowed if n in causes and n != child)
        fits &= prior.required[child] == tuple(n for n in causes if n in prior.required[child])
    TopologicalSorter(prior.required).prepare()  # A cycle raises a ValueError too.
    if not fits:
        raise ValueError("the prior does not fit the policy")
