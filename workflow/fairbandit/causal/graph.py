"""A causal graph that remembers why each edge is there, and the knowledge that it must obey."""

from collections.abc import Iterable
from dataclasses import dataclass

from fairbandit.causal.model import Roles
from fairbandit.causal.network import Parents, ancestors, topological_order
from fairbandit.errors import FairbanditError, listing, suggest

Edge = tuple[str, str]


@dataclass(frozen=True)
class Graph:
    """A DAG. `edges` says what settled each edge's direction; `docs/results.md` lists the words."""

    nodes: tuple[str, ...]
    edges: dict[Edge, str]

    @classmethod
    def of(cls, parents: Parents, reason: str) -> "Graph":
        edges = {(cause, name): reason for name in parents for cause in parents[name]}
        return cls(tuple(parents), edges)

    @property
    def parents(self) -> dict[str, tuple[str, ...]]:
        causes: dict[str, list[str]] = {name: [] for name in self.nodes}
        for source, target in sorted(self.edges):
            causes[target].append(source)
        return {name: tuple(sources) for name, sources in causes.items()}

    def plus(self, edge: Edge, reason: str) -> "Graph":
        return Graph(self.nodes, {edge: reason} | self.edges)


@dataclass(frozen=True)
class Knowledge:
    """No edge runs from a later tier to an earlier one."""

    tier: dict[str, int]
    required: tuple[Edge, ...] = ()
    forbidden: tuple[Edge, ...] = ()

    def allows(self, source: str, target: str) -> bool:
        return self.tier[source] <= self.tier[target] and (source, target) not in self.forbidden


def knowledge_of(
    roles: Roles, ahead: Iterable[str], required: tuple[Edge, ...], forbidden: tuple[Edge, ...]
) -> Knowledge:
    """Tiers: the features `ahead`, S, the other user features, arms, mediators, the reward."""
    tiers = (ahead, [roles.sensitive], roles.users, roles.arms, roles.mediators, [roles.reward])
    tier: dict[str, int] = {}
    for number, names in enumerate(tiers):
        tier = dict.fromkeys(names, number) | tier
    _check_names([*required, *forbidden], roles)
    for source, target in required:
        if (source, target) in forbidden:
            raise FairbanditError(f"the edge {source} → {target} is both required and forbidden.")
        if tier[source] > tier[target]:
            can_move = source in roles.users and source != roles.sensitive
            cure = f" List {source!r} under `confounders`." if can_move else ""
            raise FairbanditError(
                f"the required edge {source} → {target} runs against the order of causes: "
                f"confounders, the sensitive attribute, other users, arms, mediators, reward.{cure}"
            )
    topological_order(Graph(tuple(tier), dict.fromkeys(required, "study")).parents)
    return Knowledge(tier, required, forbidden)


def given_graph(roles: Roles, edges: Iterable[Edge]) -> Graph:
    """The study's own graph, checked."""
    graph = Graph((*roles.features, roles.reward), dict.fromkeys(edges, "study"))
    _check_names(graph.edges, roles)
    check_structure(graph.parents, roles)
    return graph


def check_structure(parents: Parents, roles: Roles) -> None:
    """Refuse a graph with a cycle, an effect of the reward, or a user feature that comes late."""
    topological_order(parents)
    for name, causes in parents.items():
        if roles.reward in causes:
            raise FairbanditError(f"the reward {roles.reward!r} cannot be a cause of {name!r}.")
        if name in roles.users and not set(causes) <= set(roles.users):
            raise FairbanditError(_not_only_users(name, parents, roles))


def _not_only_users(name: str, parents: Parents, roles: Roles) -> str:
    """Names all that would have to be user features, so that one correction is enough."""
    missing = ancestors(roles.intervened(parents), [name]) - set(roles.users)
    if arms := sorted(missing & set(roles.arms)):
        return (
            f"the user feature {name!r} is caused by {arms[0]!r}, which is an arm feature. "
            "An arm is chosen after the user arrives."
        )
    cause = next(cause for cause in parents[name] if cause in missing)
    return (
        f"the user feature {name!r} is caused by {cause!r}, which is not a user feature. "
        f"Add {listing(sorted(missing))} to `users`."
    )


def _check_names(edges: Iterable[Edge], roles: Roles) -> None:
    known = (*roles.features, roles.reward)
    for name in (end for edge in edges for end in edge):
        if name not in known:
            raise FairbanditError(f"graph: {name!r} is not a variable. {suggest(name, known)}")
