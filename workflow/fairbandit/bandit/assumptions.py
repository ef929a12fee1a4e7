"""What a certificate may rest on, apart from the policies' model: the study's own assertions."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fairbandit.arrays import Ints, distinct
from fairbandit.causal.graph import Knowledge, given_graph, knowledge_of
from fairbandit.causal.model import Model, Sample, Space
from fairbandit.causal.network import Parents, ancestors
from fairbandit.causal.paths import moved_features
from fairbandit.causal.separator import minimum_cut
from fairbandit.config.policy import PolicySpec
from fairbandit.config.schema import StudySpec
from fairbandit.errors import listing

# Profile classes × arm classes × values of Z. Past this, counts would cost much time and memory,
# and would need many millions of rows to certify anything, so a robust policy keeps none.
MOST_CONTEXTS = 2**18
_EDGES = {
    "true": "the study's graph",
    "given": "the study's `graph.edges`",
    "learned": "the study's order of causes and the edges that it rules out",
}
_MODELS = {
    "true": "the study's graph and probabilities",
    "given": "the study's `graph.edges`, the estimated probabilities",
    "learned": "the learned graph, the estimated probabilities",
}
_ESTIMATES = {"true": [], "given": ["probabilities"], "learned": ["graph", "probabilities"]}


@dataclass(frozen=True)
class GraphAssumptions:
    """These hold in every graph whose edges are among those that the study leaves possible."""

    separator: tuple[str, ...]
    row_features: tuple[str, ...]  # The user and arm features that may move its mediators.
    effects: tuple[str, ...]  # The user features that may be effects of S.
    mean_varies: bool  # Whether the reward may have a parent outside the separator.
    # Whether one of `effects` may cause an allowed feature. If so, the shares of users who agree in
    # that feature are not P(b | do(s), rest), and set no limit on a twin's chance.
    effects_feed_allowed: bool = False


def possible_parents(knowledge: Knowledge) -> Parents:
    """Every edge that is not ruled out. Within a tier, edges run both ways."""
    return {
        target: tuple(
            source
            for source in knowledge.tier
            if source != target
            and knowledge.allows(source, target)
            and (target, source) not in knowledge.required
        )
        for target in knowledge.tier
    }


def structure_of(possible: Parents, space: Space) -> GraphAssumptions:
    """Dropping edges only thins the moral graph, so the cut separates in each graph within."""
    roles, causes = space.roles, possible[space.roles.reward]
    set_by_round = (*roles.users, *roles.arms)
    if set(set_by_round) <= set(causes):  # Then each is in every cut, and no search is needed.
        separator = tuple(sorted(set_by_round))
    else:
        separator = minimum_cut(possible, space.domain_sizes, roles)
    of_mediators = {name: possible[name] for name in roles.mediators}
    upstream = ancestors(of_mediators, [name for name in separator if name in of_mediators])
    effects = moved_features(possible, roles)
    return GraphAssumptions(
        separator,
        row_features=tuple(name for name in set_by_round if name in upstream),
        effects=effects,
        mean_varies=not set(causes) <= set(separator),
        effects_feed_allowed=not ancestors(possible, roles.allowed).isdisjoint(effects),
    )


@dataclass(frozen=True)
class GuardAssumptions:
    """What a study asserts about its graph and its reward, and how much data it has."""

    graph: Literal["true", "given", "learned"]  # Unless it is true, the CPTs are estimates.
    structure: GraphAssumptions
    contexts: int  # How many combinations a robust guard would have to count.
    noise: float  # As declared.
    noise_is_normal: bool
    scale_is_estimated: bool  # Whether the noise or the range was read off a log.
    profile_rows: Ints  # (profiles,) how often each is in the offline sample
    features_are_chosen: bool = False  # Whether a wide log left some out, by what its rows showed.
    allowed: tuple[str, ...] = ()  # The gap leaves out the paths through these.

    @property
    def is_countable(self) -> bool:
        return self.contexts <= MOST_CONTEXTS


def assumptions_of(study: StudySpec, truth: Model, offline: Sample) -> GuardAssumptions:
    """Of the `truth` this reads the declared noise, and the graph if the policies are given it."""
    space, noise, given = truth.space, truth.reward.noise, study.graph.edges is not None
    structure = structure_of(possible_edges(study, truth), space)
    return GuardAssumptions(
        graph="true" if not study.learns else "given" if given else "learned",
        structure=structure,
        contexts=count_contexts(structure, space),
        noise=noise.scale,
        noise_is_normal=noise.kind == "normal",
        scale_is_estimated=noise.kind == "empirical"
        and None in (study.reward.noise, study.reward.range),
        profile_rows=np.bincount(offline.profile, minlength=len(space.profiles)),
        allowed=space.roles.allowed,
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


def count_contexts(structure: GraphAssumptions, space: Space) -> int:
    """Return the number of combinations that a robust guard would have to count."""
    names = sorted({*structure.separator, *structure.row_features})
    users = space.profiles if structure.effects else distinct(space.user_codes(names))[0]
    values = math.prod(space.sizes([name for name in names if name in space.roles.mediators]))
    return len(users) * len(distinct(space.arm_codes(names))[0]) * values


class Caveat(NamedTuple):
    """The two texts that travel with a certificate, as `Choice.rests_on` and `Choice.warning`."""

    rests_on: str
    warning: str | None  # Where some of that is an estimate, taken for true.


def caveat_of(spec: PolicySpec, assumptions: GuardAssumptions | None) -> Caveat:
    """Say what a guard's certificates assume. A policy saved in format 1 has no `assumptions`."""
    if assumptions is None:
        return Caveat(
            "the graph, probabilities, noise and range that the policy was saved with",
            "If its study learned any of those, they are estimates taken for true.",
        )
    caveat = (_bayesian_caveat if spec.is_bayesian else _interval_caveat)(spec, assumptions)
    if not assumptions.allowed:
        return caveat
    paths = f"the study's word that a gap through {listing(assumptions.allowed)} is allowed"
    return caveat._replace(rests_on=f"{paths}, {caveat.rests_on}")


def _interval_caveat(spec: PolicySpec, assumptions: GuardAssumptions) -> Caveat:
    model = (_EDGES if spec.robust else _MODELS)[assumptions.graph]
    scale = "estimated" if assumptions.scale_is_estimated else "declared"
    estimates = [] if spec.robust else list(_ESTIMATES[assumptions.graph])
    estimates += ["noise", "range"] * assumptions.scale_is_estimated
    estimates += ["set of features that matter"] * assumptions.features_are_chosen
    rests_on = f"{model}, the {scale} noise and range of the reward, and any arms declared safe"
    if not estimates:
        return Caveat(rests_on, None)
    *others, last = estimates
    named = f"{', '.join(others)} and {last}" if others else last
    verb = "are" if others or last == "probabilities" else "is"
    who = "Even with a robust guard" if spec.robust else "With a plain guard, as in f-ts"
    return Caveat(
        rests_on,
        f"{who}, the estimated {named} {verb} taken for true, so a certificate may be false.",
    )


def _bayesian_caveat(spec: PolicySpec, assumptions: GuardAssumptions) -> Caveat:
    unknown = "graphs and probabilities" if assumptions.graph == "learned" else "probabilities"
    scale = "estimated" if assumptions.scale_is_estimated else "declared"
    chosen = "the features that the log showed to matter, " * assumptions.features_are_chosen
    return Caveat(
        f"a prior over {unknown}, {_EDGES[assumptions.graph]}, {chosen}the {scale} range of the "
        "reward, and any arms declared safe",
        f"A Bayesian certificate rests on a prior: it says that an arm is fair with a posterior "
        f"probability of {100 * (1 - spec.alpha):g}%. A gap that the rows are too few to show "
        "counts as none, so it can be false where a gap is small or confined to a few users or "
        "arms. For "
        "a worst-case guarantee, use f-ts-robust.",
    )
