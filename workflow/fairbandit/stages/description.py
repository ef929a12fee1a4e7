"""The lines in which `fairbandit check` says what it understood of a study."""

import math
from collections.abc import Iterator

from fairbandit.causal.model import Model, Space
from fairbandit.causal.network import Variable
from fairbandit.causal.separator import Separator
from fairbandit.data.counts import Log, Tables
from fairbandit.steps.binarize import arm_counts
from fairbandit.study.schema import StudySpec

_MOST_LEVELS = 8
_MOST_ARMS = 20


def variables(space: Space) -> Iterator[str]:
    roles = space.roles
    for name in (*roles.users, *roles.arms):
        role = "sensitive" if name == roles.sensitive else "arm" if name in roles.arms else "user"
        yield f"{role} {name}: {_levels(space.variables[name])}"
    yield (
        f"size: {len(space.profiles):,} profiles, {len(space.arms):,} arms, "
        f"{len(roles.mediators):,} mediators"
    )


def arms(data: Tables | Log) -> Iterator[str]:
    """A table of the arms that occur, each with its number of rows."""
    counts = arm_counts(data)
    rows = [(*labels.values(), f"{count:,}") for labels, count in counts[:_MOST_ARMS]]
    table = [(*counts[0][0], "rows"), *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield "arms that occur:"
    for *labels, count in table:
        yield "  " + "  ".join([*map(str.ljust, labels, widths), count.rjust(widths[-1])])
    if len(counts) > _MOST_ARMS:
        yield f"  and {len(counts) - _MOST_ARMS:,} more, which a run lists in arms.csv"


def logged_reward(data: Log) -> str:
    name, reward = data.space.roles.reward, data.rows.reward
    return f"reward: {name}, mean {reward.mean():.4g}, from {reward.min():g} to {reward.max():g}"


def model(truth: Model, separator: Separator) -> Iterator[str]:
    roles, reward = truth.space.roles, truth.reward
    noise = "0 or 1" if reward.noise.kind == "bernoulli" else f"noise {reward.noise.scale:g}"
    yield f"reward: {roles.reward}, from {', '.join(reward.parents) or 'nothing'}; {noise}"
    effects = ", ".join(truth.population.effects) or "no other user feature"
    yield f"effects of {roles.sensitive}: {effects}"
    yield f"true separator: {{{', '.join(separator.names)}}}, {separator.size:,} cells"


def experiment(study: StudySpec) -> Iterator[str]:
    yield f"the policies' graph: {_graph(study)}"
    if study.log and not study.thresholds:
        shares = ", ".join(f"{share:.0%}" for share in study.default_thresholds)
        yield f"thresholds: {shares} of the mean reward"
    else:
        thresholds = study.thresholds or study.default_thresholds
        yield f"thresholds: {', '.join(f'{tau:g}' for tau in thresholds)}"
    yield f"policies: {', '.join(policy.name for policy in study.policies)}"
    yield f"simulation: {study.trials:,} trials of {study.rounds:,} rounds, seed {study.seed}"
    if study.vary:
        settings = math.prod(map(len, study.vary.values()))
        yield f"vary: {settings:,} settings of {', '.join(study.vary)}"
    if study.replicates > 1:
        yield f"replicates: {study.replicates:,}{' of each setting' if study.vary else ''}"


def _graph(study: StudySpec) -> str:
    if study.graph.edges is not None:
        return "the study's own, with estimated probabilities"
    if not study.learns:
        return "the true one"
    if study.graph.method == "ges":
        return "learned by GES"
    return f"learned by PC, alpha {study.graph.alpha:g}"


def _levels(variable: Variable) -> str:
    """With the number that a level stands for in a formula, unless its label is that number."""
    shown = [repr(level) for level in variable.levels]
    for code, number in enumerate(variable.numbers or ()):
        if not _reads_as(variable.levels[code], number):
            shown[code] += f" = {number:g}"
    more = f" and {len(shown) - _MOST_LEVELS:,} more" if len(shown) > _MOST_LEVELS else ""
    return ", ".join(shown[:_MOST_LEVELS]) + more


def _reads_as(label: str, number: float) -> bool:
    try:
        return math.isclose(float(label), number)
    except ValueError:
        return False
