"""What a study gives a certificate to stand on, apart from the policies' model."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairbandit.arrays import Ints, distinct
from fairbandit.causal.graph import given_graph, knowledge_of
from fairbandit.causal.model import Model, Sample, Space
from fairbandit.causal.network import Parents
from fairbandit.causal.premises import GraphPremises, possible_parents, premises_of
from fairbandit.config.schema import StudySpec

# Kinds of user × kinds of arm × values of Z. Past this a ledger would cost much time and memory,
# and would need many millions of rows to certify anything, so a robust policy keeps none.
MOST_CONTEXTS = 2**18


@dataclass(frozen=True)
class Grounds:
    graph: Literal["true", "given", "learned"]  # Unless it is true, the CPTs are estimates.
    premises: GraphPremises
    contexts: int  # The size of a ledger.
    noise: float  # As declared.
    noise_is_normal: bool
    scale_is_estimated: bool  # Whether the noise or the range was read off a log.
    profile_rows: Ints  # (profiles,) how often each is in the offline sample
    features_are_chosen: bool = False  # Whether a wide log left some out, by what its rows showed.

    @property
    def is_countable(self) -> bool:
        return self.contexts <= MOST_CONTEXTS


def grounds_of(study: StudySpec, truth: Model, offline: Sample) -> Grounds:
    """Of the `truth` this reads the declared noise, and the graph if the policies are given it."""
    space, noise, given = truth.space, truth.reward.noise, study.graph.edges is not None
    premises = premises_of(possible_edges(study, truth), space)
    return Grounds(
        graph="true" if not study.learns else "given" if given else "learned",
        premises=premises,
        contexts=count_contexts(premises, space),
        noise=noise.scale,
        noise_is_normal=noise.kind == "normal",
        scale_is_estimated=noise.kind == "empirical"
        and None in (study.reward.noise, study.reward.range),
        profile_rows=np.bincount(offline.profile, minlength=len(space.profiles)),
        features_are_chosen=any(
            space.variables[name].levels == ("",) for name in space.roles.users
        ),
    )


def possible_edges(study: StudySpec, truth: Model) -> Parents:
    """Each variable's possible causes. Only the study's word removes one, never a test."""
    roles, graph = truth.space.roles, study.graph
    if not study.learns:
        return truth.parents
    if graph.edges is not None:
        return given_graph(roles, graph.edges).parents
    return possible_parents(knowledge_of(roles, study.ahead, graph.require, graph.forbid))


def count_contexts(premises: GraphPremises, space: Space) -> int:
    names = sorted({*premises.separator, *premises.row_features})
    users = space.profiles if premises.effects else distinct(space.user_codes(names))[0]
    values = math.prod(space.sizes([name for name in names if name in space.roles.mediators]))
    return len(users) * len(distinct(space.arm_codes(names))[0]) * values
