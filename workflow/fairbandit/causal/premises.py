"""What a study asserts about its graph, which is all that a robust certificate may rest on."""

from dataclasses import dataclass

from fairbandit.causal.graph import Knowledge
from fairbandit.causal.model import Space
from fairbandit.causal.network import Parents, ancestors, descendants
from fairbandit.causal.separator import minimum_cut


@dataclass(frozen=True)
class GraphPremises:
    """These hold in every graph whose edges are among those that the study leaves possible."""

    separator: tuple[str, ...]
    row_features: tuple[str, ...]  # The user and arm features that may move its mediators.
    effects: tuple[str, ...]  # The user features that may be effects of S.
    mean_varies: bool  # Whether the reward may have a parent outside the separator.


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


def premises_of(possible: Parents, space: Space) -> GraphPremises:
    """Dropping edges only thins the moral graph, so the cut separates in each graph within."""
    roles, causes = space.roles, possible[space.roles.reward]
    set_by_round = (*roles.users, *roles.arms)
    if set(set_by_round) <= set(causes):  # Then each is in every cut, and no search is needed.
        separator = tuple(sorted(set_by_round))
    else:
        separator = minimum_cut(possible, space.domain_sizes, roles)
    of_mediators = {name: possible[name] for name in roles.mediators}
    upstream = ancestors(of_mediators, [name for name in separator if name in of_mediators])
    moved = descendants(possible, roles.sensitive)
    return GraphPremises(
        separator,
        row_features=tuple(name for name in set_by_round if name in upstream),
        effects=tuple(name for name in roles.users if name in moved),
        mean_varies=not set(causes) <= set(separator),
    )
