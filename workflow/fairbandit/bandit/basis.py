"""What a policy's certificates rest on, in words."""

from typing import NamedTuple

from fairbandit.bandit.grounds import Grounds
from fairbandit.study.policy import PolicySpec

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


class Basis(NamedTuple):
    rests_on: str
    warning: str | None  # Where some of that is an estimate, taken for true.


def basis_of(spec: PolicySpec, grounds: Grounds | None) -> Basis:
    """For a built-in policy with a guard. One that was saved in format 1 has no `grounds`."""
    if grounds is None:
        return Basis(
            "the graph, probabilities, noise and range that the policy was saved with",
            "If its study learned any of those, they are estimates taken for true.",
        )
    model = (_EDGES if spec.robust else _MODELS)[grounds.graph]
    scale = "estimated" if grounds.scale_is_estimated else "declared"
    estimates = [] if spec.robust else list(_ESTIMATES[grounds.graph])
    estimates += ["noise", "range"] * grounds.scale_is_estimated
    rests_on = f"{model}, and the {scale} noise and range of the reward"
    if not estimates:
        return Basis(rests_on, None)
    *others, last = estimates
    named = f"{', '.join(others)} and {last}" if others else last
    cure = "Declare `reward.noise` and `reward.range`." if spec.robust else "Use a -robust policy."
    return Basis(
        rests_on, f"The estimated {named} are taken for true, so a certificate may be false. {cure}"
    )
