"""The study of a real log, for which there is no truth but what its rows show.

`fit_study_log` and `auditor_of` lead from the rows to the verdict, and need no graph. `LogStudy`
also fits a causal model to half of the rows, on which the bandit policies are simulated.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, distinct, is_rate, ratio, total
from fairbandit.bandit.beliefs import control_of
from fairbandit.causal.graph import Graph, Knowledge
from fairbandit.causal.model import Model, Noise, Roles, Sample, Space, from_counts
from fairbandit.config.schema import StudySpec
from fairbandit.data.logged import LoggedData
from fairbandit.data.sources import Origin
from fairbandit.data.truth import not_effects, roles_of
from fairbandit.errors import FairbanditError, listing
from fairbandit.estimation.nuisances import SMALLEST, UserModels
from fairbandit.fairness.audit import Auditor, Question, default_thresholds, reference_effect
from fairbandit.fairness.criteria import Criterion
from fairbandit.fairness.fitted import FittedLog, fit_log
from fairbandit.randomness import stream
from fairbandit.studies import description
from fairbandit.studies.study_type import Sampled, StudyData, StudyType

if TYPE_CHECKING:
    from fairbandit.causal.estimation import Fit

log = logging.getLogger("fairbandit")
_POOL = 10_000  # Rewards kept on each side of the mean, to draw a log's noise from.
_ARM_ROUNDS, _FEWEST_ROUNDS = 10**6, 50  # Arms × rounds in a trial, unless `rounds` is set.


class LogStudy(StudyType):
    knows_truth = False
    own_steps = ("binarize", "scores", "verdict", "recommend", "compare")

    def binarize(self, origins: Mapping[str, Origin]) -> LoggedData:
        from fairbandit.data.log import read_log

        return read_log(self.study, origins)

    def describe(self, data: StudyData) -> Iterator[str]:
        if data is None:
            yield from description.without_data(self.study, roles_of(self.study))
            return
        assert isinstance(data, LoggedData)
        if self.study.recommend.model_fields_set:
            from fairbandit.policy_learning.rewards import arm_costs

            arm_costs(self.study.recommend, data, control_in(self.study, data))
        space = Space(data.roles, data.variables, data.users.codes, data.arms)
        yield from description.space(self.study, space, data)
        name, reward = data.roles.reward, data.reward[~np.isnan(data.reward)]
        yield f"reward: {name}, mean {reward.mean():.4g}, from {reward.min():g} to {reward.max():g}"

    def sample(self, data: StudyData | FittedLog, rng: np.random.Generator) -> Sampled:
        """The rows are in random order already, and each half has whole clusters."""
        assert isinstance(data, FittedLog)
        (space, profile), found = data.profiles(), data.data
        mediators = {name: found.codes[name].astype(np.int32) for name in space.roles.mediators}
        propensity = None
        if found.propensity is not None and data.estimator.is_trusted:
            propensity = np.maximum(found.propensity, SMALLEST)
        rows = Sample(profile, found.arm, mediators, found.reward, propensity)
        half = np.where(np.isnan(found.reward), -1, found.split("holdout"))
        learning, held_out = rows.take(half == 0), rows.take(half == 1)
        if not (len(learning) and len(held_out)):
            raise FairbanditError(
                "too few clusters, or rows with a reward, to learn on one half of the log and test "
                "on the other. `fairbandit verdict` needs no such split."
            )
        log.info(
            f"For the graph and the policies, the log is split at random: {len(learning):,} rows "
            f"to learn from, {len(held_out):,} held out. The verdict uses all."
        )
        return Sampled(
            space,
            learning,
            held_out=held_out,
            modelled=data.modelled,
            reference_effect=reference_effect(data).size,
        )

    def searched(self, sampled: Sampled) -> Sampled:
        """Only the user features that matter to the reward."""
        space = sampled.space
        names = tuple(name for name in space.roles.users if name in sampled.modelled)
        profiles, profile = distinct(space.user_codes(names))
        roles = replace(space.roles, users=names)
        variables = {name: space.variables[name] for name in roles.features}
        rows = replace(sampled.offline, profile=profile[sampled.offline.profile])
        return Sampled(Space(roles, variables, profiles, space.arms), rows)

    def optional_features(self, roles: Roles) -> int:
        return len(roles.users) - 1

    def truth(self, sampled: Sampled, believed: Model | None = None) -> Model:
        assert believed is not None
        return believed

    def repair(self, learned: Graph, sampled: Sampled, knowledge: Knowledge) -> Graph:
        from fairbandit.causal.discovery import add_missed_causes, keep_paths

        kept, alpha = keep_paths(learned, sampled.space, knowledge), self.study.graph.alpha
        return add_missed_causes(kept, sampled.space, sampled.offline, knowledge, alpha)

    def fit(self, sampled: Sampled, graph: Graph) -> "Fit":
        from fairbandit.causal.estimation import fit

        study, space, rows = self.study, sampled.space, sampled.offline
        noise, span = _noise_of(study, rows.reward), _range_of(study, sampled, graph)
        result = fit(space, graph, rows, study.smoothing, noise, span)
        # Who is in a log is no secret of its held-out half, and every profile must have a weight.
        assert sampled.held_out is not None
        users = np.bincount(
            np.concatenate([rows.profile, sampled.held_out.profile]), minlength=len(space.profiles)
        )
        model = result.model
        ignored = tuple(name for name in space.roles.users if name not in sampled.modelled)
        weight = from_counts(space, users, ()).weight
        population = replace(model.population, weight=weight, ignored=ignored)
        reward = replace(model.reward, mean=np.asarray(np.clip(model.reward.mean, *span)))
        return replace(result, model=replace(model, population=population, reward=reward))

    def thresholds(self, sampled: Sampled) -> tuple[float, ...]:
        shares = self.study.default_thresholds
        return self.study.thresholds or default_thresholds(sampled.reference_effect, shares)

    def as_simulated(self, space: Space) -> StudySpec:
        """A round weighs every arm, so the default is cut short where there are very many."""
        study, rounds = self.study, max(_FEWEST_ROUNDS, _ARM_ROUNDS // len(space.arms))
        if "rounds" in study.model_fields_set or rounds >= study.rounds:
            return study
        return study.model_copy(update={"rounds": int(float(f"{rounds:.2g}"))})

    def describe_thresholds(self) -> str:
        if self.study.thresholds:
            return super().describe_thresholds()
        shares = ", ".join(f"{share:.0%}" for share in self.study.default_thresholds)
        whole = {
            "outcome": "mean reward",
            "uplift": "largest average uplift",
            "allocation": "largest share of an arm",
        }[self.study.judged]
        return f"{shares} of the {whole}"

    def drawn_from_users(self, space: Space) -> tuple[str, ...]:
        return space.roles.users


def _noise_of(study: StudySpec, reward: Floats) -> Noise:
    if reward.min() == reward.max():
        raise FairbanditError(
            f"the reward is {reward[0]:g} throughout the learning half. The log is too small."
        )
    if is_rate(reward) and study.reward.noise in (None, "bernoulli"):
        return Noise("bernoulli", 0.5)
    scale = study.reward.noise
    if not isinstance(scale, float):
        scale = float(reward.std())
        log.warning(
            f"σ = {scale:.3g} is the learning half's standard deviation, not a proven noise "
            "scale, so the simulated policies' certificates are approximate. The verdict does not "
            "use it. Declare `reward.noise` to set it."
        )
    is_low = reward <= reward.mean()
    return Noise("empirical", scale, reward[is_low][:_POOL], reward[~is_low][:_POOL])


def _range_of(study: StudySpec, sampled: Sampled, graph: Graph) -> tuple[float, float]:
    reward = sampled.offline.reward
    if study.reward.range:
        return study.reward.range
    if is_rate(reward):
        return 0.0, 1.0
    cells, cell = distinct(
        sampled.offline.codes(sampled.space, graph.parents[sampled.space.roles.reward])
    )
    means = ratio(total(cell, reward, len(cells)), np.bincount(cell))
    margin = 3 * reward.std() / np.sqrt(len(reward) / len(cells))
    low, high = max(reward.min(), means.min() - margin), min(reward.max(), means.max() + margin)
    log.info(
        f"The range of the cell means is estimated from the learning half as [{low:.3g}, "
        f"{high:.3g}]; `reward.range` sets it."
    )
    return float(low), float(high)


def fit_study_log(
    study: StudySpec, data: LoggedData, models: UserModels | None = None
) -> FittedLog:
    """Shuffle a log and fit it. The study's name is in no stream, so a new one changes nothing."""
    criterion = Criterion(study.judged, control_in(study, data))
    if criterion.name == "allocation" and len(data.arms) == 1:
        raise FairbanditError(
            f"criterion: {data.arm_name(0)} is the log's only arm, so there is no allocation to "
            "judge."
        )
    data = data.shuffled(stream(study.seed, "log", study.replicate, "order"))
    for grouping in data.groupings:
        groups = len(grouping.counts)
        limits.GAPS.check(groups * (groups - 1) * len(data.arms), f"comparing by {grouping.name}")
    confounders = [name for name in not_effects(study, data.roles) if name not in data.sensitive]
    edges = (*study.graph.require, *study.graph.forbid, *(study.graph.edges or ()))
    in_graph = [name for edge in edges for name in edge]
    fitted = fit_log(
        data, criterion, confounders, study.allowed, in_graph, models, study.known_before
    )
    log.info(
        "The reward is seen to depend on "
        f"{listing(fitted.strata.features) or 'no other user feature'}."
    )
    return fitted


def control_in(study: StudySpec, data: LoggedData) -> int | None:
    if study.control is not None and len(data.arms) == 1:
        only = (
            f"{data.arm_name(0)} is the log's only arm"
            if data.roles.arms
            else "there are no `arms`"
        )
        raise FairbanditError(
            f"control: {only}, so there is no uplift to judge. Leave `control` out to compare the "
            "groups' rewards."
        )
    return control_of(study, Space(data.roles, data.variables, np.zeros((0, 0), int), data.arms))


def auditor_of(study: StudySpec, fitted: FittedLog, models: UserModels | None = None) -> Auditor:
    """What answers the study's question about its fitted log."""
    question = Question(
        study.thresholds,
        study.default_thresholds,
        study.min_ratio,
        study.monitor,
        all_are_effects=study.graph.edges is not None,
        stream=partial(stream, study.seed, "log", study.replicate, "largest error"),
    )
    return Auditor(fitted, question, models)
