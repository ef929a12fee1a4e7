"""The true model that a study describes: written out, in a network, or over two tables."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Ints, distinct, grid
from fairbandit.causal.graph import check_structure, given_graph
from fairbandit.causal.model import (
    Model,
    Noise,
    Population,
    Reward,
    Roles,
    Space,
    from_counts,
    from_network,
)
from fairbandit.causal.network import Network, Variable, ancestors, descendants
from fairbandit.causal.paths import moved_features, refuse_recanting_witness
from fairbandit.config.schema import StudySpec
from fairbandit.config.written import written_reward, written_table, written_variable
from fairbandit.data.counts import Counts
from fairbandit.errors import FairbanditError, suggest

_TIED = 0.001  # The level at which the whole source shows a feature to be tied to S.


def roles_of(study: StudySpec) -> Roles:
    """The names of a study's variables, by the role that each has."""
    users, arms, mediators = tuple(study.users), tuple(study.arms), tuple(study.mediators)
    return Roles(users, study.sensitive, arms, mediators, study.reward.name, study.allowed)


def require_groups(sensitive: Variable) -> None:
    """Refuse a sensitive attribute that has only one value."""
    if sensitive.size < 2:
        raise FairbanditError(
            f"the sensitive attribute {sensitive.name!r} is {sensitive.levels[0]!r} for everyone, "
            "so there is no other group to compare with."
        )


def make_space(
    roles: Roles,
    variables: Mapping[str, Variable],
    profiles: Ints | None = None,
    arms: Ints | None = None,
) -> Space:
    """The space of these profiles and arms; by default, of every combination of values."""
    user_sizes = [variables[name].size for name in roles.users]
    arm_sizes = [variables[name].size for name in roles.arms]
    groups = variables[roles.sensitive].levels
    require_groups(variables[roles.sensitive])
    profile_count = math.prod(user_sizes) if profiles is None else len(profiles)
    arm_count = math.prod(arm_sizes) if arms is None else len(arms)
    limits.PROFILES.check(profile_count, "the study")
    limits.PAIRS.check(profile_count * arm_count * (len(groups) - 1), "the study")
    return Space(
        roles,
        {name: variables[name] for name in roles.features},
        grid(user_sizes) if profiles is None else profiles,
        grid(arm_sizes) if arms is None else arms,
    )


def written_model(study: StudySpec) -> Model:
    """The model of a study that writes out all of its tables and formulas."""
    variables = {name: written_variable(name, f.values or ()) for name, f in study.features.items()}
    space = make_space(roles_of(study), variables)
    network, reward = _written_parts(study, space, (*study.users, *study.mediators))
    return Model(space, network, from_network(space, network), reward)


def table_model(study: StudySpec, users: Counts, items: Counts) -> Model:
    """Users as in the whole source, arms as they occur, and the study's formulas."""
    variables = {variable.name: variable for variable in (*users.variables, *items.variables)}
    variables |= {
        name: written_variable(name, f.values or ()) for name, f in study.mediators.items()
    }
    space = make_space(roles_of(study), variables, users.codes, items.codes)
    network, reward = _written_parts(study, space, tuple(study.mediators))
    model = Model(space, network, from_counts(space, users.counts, ()), reward)
    return replace(model, population=_population(study, model, users.counts))


def _population(study: StudySpec, model: Model, counts: Ints) -> Population:
    """Counts do not say how the effects of S cause each other, which matters for `allowed`.

    Unless the study gives its edges, the allowed features come first, and the others may all cause
    each other.
    """
    space, roles, edges = model.space, model.space.roles, study.graph.edges
    effects = _effects(study, space, counts)
    among = dict.fromkeys(effects, (roles.sensitive, *effects))
    if edges is not None:
        among = {name: given_graph(roles, edges).parents[name] for name in roles.users}
    refuse_recanting_witness(model.parents | among, roles)
    moved = moved_features(model.parents | among, roles)
    population = from_counts(space, counts, moved)
    if edges is None or not roles.allowed:
        return population
    chance = np.ones(len(counts))
    for name in moved:  # An allowed feature may come after these, so it cannot be conditioned on.
        cell, row = (distinct(space.user_codes(n))[1] for n in ((*among[name], name), among[name]))
        chance *= np.bincount(cell, counts)[cell] / np.bincount(row, counts)[row]
    return replace(population, chance=chance)


def network_model(study: StudySpec, whole: Network) -> Model:
    """A BIF network, cut down to the ancestors of the reward under the policy's choice of arm."""
    name = study.reward.name
    for node in (*study.users, *study.arms, name):
        if node not in whole.variables:
            raise FairbanditError(
                f"{study.network} has no node {node!r}. {suggest(node, whole.variables)}"
            )
    parents = {node: () if node in study.arms else causes for node, causes in whole.parents.items()}
    relevant = ancestors(parents, [name, *study.users, *study.arms])
    mediators = sorted(relevant - {name, *study.users, *study.arms})
    roles = replace(roles_of(study), mediators=tuple(mediators))
    for node in set(study.allowed) - set(roles.features):
        raise FairbanditError(
            f"allowed: {node!r} is neither a user feature nor a cause of the reward in "
            f"{study.network}. {suggest(node, (*roles.users, *mediators))}"
        )
    check_structure({node: parents[node] for node in (*roles.features, name)}, roles)
    space = make_space(roles, whole.variables)
    tables = {node: whole.tables[node] for node in (*roles.users, *mediators)}
    network = Network(space.variables, {node: parents[node] for node in roles.features}, tables)
    mean = np.asarray(whole.tables[name][..., whole.variables[name].code(study.reward.success)])
    low, high = span = study.reward.range or (0.0, 1.0)
    if mean.min() < low or mean.max() > high:
        raise FairbanditError(f"the chance of success leaves `reward.range`, [{low:g}, {high:g}].")
    reward = Reward(parents[name], mean, Noise("bernoulli", 0.5), span)
    return Model(space, network, from_network(space, network), reward)


def not_effects(study: StudySpec, roles: Roles) -> list[str]:
    """The user features that, by the study's word, S does not cause."""
    others = [name for name in roles.users if name != roles.sensitive]
    if study.graph.edges is not None:
        affected = descendants(given_graph(roles, study.graph.edges).parents, roles.sensitive)
        return [name for name in others if name not in affected]
    return [name for name in others if name in study.ahead]


def _written_parts(
    study: StudySpec, space: Space, names: tuple[str, ...]
) -> tuple[Network, Reward]:
    parents: dict[str, tuple[str, ...]] = dict.fromkeys(space.variables, ())
    tables = {}
    for name in names:
        parents[name], tables[name] = written_table(name, study.features[name], space.variables)
    check_structure(parents, space.roles)
    return Network(space.variables, parents, tables), written_reward(study.reward, space.variables)


def _effects(study: StudySpec, space: Space, counts: Ints) -> list[str]:
    """The features tied to S, or to another such feature, given those ahead of S."""
    from fairbandit.causal.independence import independence_p

    ahead, tied = not_effects(study, space.roles), [study.sensitive]
    candidates = sorted(set(study.users) - {*ahead, *tied})
    if study.graph.edges is not None:
        return candidates
    strata = distinct(space.user_codes(ahead))[1]

    def is_tied(name: str) -> bool:
        values, others = space.user_codes([name])[:, 0], distinct(space.user_codes(tied))[1]
        return independence_p(values, others, strata, counts) < _TIED

    while found := [name for name in candidates if name not in tied and is_tied(name)]:
        tied += found
    return tied[1:]
