"""What a policy's certificates rest on, in words."""

from typing import NamedTuple

from fairbandit.bandit.grounds import MOST_CONTEXTS, Grounds
from fairbandit.config.policy import PolicySpec
from fairbandit.errors import listing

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
    estimates += ["set of features that matter"] * grounds.features_are_chosen
    rests_on = f"{model}, the {scale} noise and range of the reward, and any arms declared safe"
    if not estimates:
        return Basis(rests_on, None)
    *others, last = estimates
    named = f"{', '.join(others)} and {last}" if others else last
    verb = "are" if others or last == "probabilities" else "is"
    who = "Even with a robust guard" if spec.robust else "Unless a guard is robust"
    return Basis(
        rests_on,
        f"{who}, the estimated {named} {verb} taken for true, so a certificate may be false.",
    )


def what_would_help(grounds: Grounds, sensitive: str) -> str:
    """For a robust policy that certifies little."""
    rows, effects = int(grounds.profile_rows.sum()), grounds.premises.effects
    cures = ["more rows"] * grounds.is_countable
    if grounds.graph == "learned":
        if effects:
            cures.append(
                f"`ahead`, for those of {listing(effects, 4)} that {sensitive!r} does not cause"
            )
        cures.append("edges ruled out by `graph.forbid` or `graph.edges`")
    cures += ["fewer features or levels"] * (not grounds.is_countable)
    size = f"A robust guard has {rows:,} offline rows for {grounds.contexts:,} combinations"
    if not grounds.is_countable:
        size += f", and past {MOST_CONTEXTS:,} it certifies only the arms declared safe"
    return f"{size}. What would help: {'; '.join(cures)}."
