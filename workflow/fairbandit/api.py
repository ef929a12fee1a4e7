"""The library's front door. `docs/library.md` lists what is public."""

import copy
import logging
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairbandit.arrays import grid
from fairbandit.bandit.labels import preprocessor_of
from fairbandit.bandit.simulation import Experiment, Simulator, is_guarded
from fairbandit.bandit.workload import blocks
from fairbandit.causal.model import label_columns, pair_columns
from fairbandit.causal.separator import Separator
from fairbandit.config.config import resolve_config
from fairbandit.config.load import Variant, locate, read_mapping, read_study, variants_of
from fairbandit.config.policy import PolicySpec, warn_of_idle_options
from fairbandit.config.random_model import exported
from fairbandit.config.schema import StudySpec
from fairbandit.data.logged import LoggedData
from fairbandit.deployment.policy import Policy
from fairbandit.deployment.policy_tables import conventions_of
from fairbandit.deployment.rules import Rules, rules_of
from fairbandit.errors import FairbanditError
from fairbandit.estimation.learners import Learner
from fairbandit.estimation.nuisances import UserModels
from fairbandit.fairness.result import AuditResult
from fairbandit.io.atomic import write_text
from fairbandit.io.results import Columns
from fairbandit.report.log import result_rows
from fairbandit.report.log.answer import Answer
from fairbandit.report.log.brief import Brief
from fairbandit.report.log.evaluation import evaluation_rows, evaluation_text, evaluation_warnings
from fairbandit.report.log.short_report import check_destination, write_report
from fairbandit.report.log.warnings import warn, warnings_on_rows, warnings_on_verdict
from fairbandit.report.overview import overview_html, subject_of
from fairbandit.studies.audit import audit_rows
from fairbandit.studies.decisions import Decisions
from fairbandit.studies.pipeline import Stages
from fairbandit.studies.simulation import aggregate
from fairbandit.studies.study_type import study_type

NamedPolicy = str | Mapping[str, Any] | type


class Study:
    """One causal model or one log, and the questions that can be asked of it.

    Get one from `load_study`. Each step runs in memory when a method first needs it, and is then
    kept. The numbers are those that the workflow writes for the same study and seed.

    Every study has `edges`, `separator`, `audit`, `simulate`, `history` and `policy`, which for a
    log rest on a model fitted to it. The methods that judge a log by its rows, such as `verdict`
    and `recommend`, raise `FairbanditError` for a study of a known model.

    Parameters
    ----------
    path
        A study file, or a mapping with a study's keys and its `name`.
    config
        Config keys, which are laid over the study's own.
    outcome_model, propensity_model
        As for `load_study`.

    Examples
    --------
    >>> import fairbandit
    >>> study = fairbandit.load_study("job-ads")
    >>> study.name, study.separator().size
    ('job-ads', 12)
    """

    def __init__(
        self,
        path: Path | Mapping[str, Any],
        config: Mapping[str, Any],
        *,
        outcome_model: Learner | None = None,
        propensity_model: Learner | None = None,
    ) -> None:
        self._replicate, self._warned = 0, frozenset[str]()
        self._path, self._written = (
            (path, read_study(path)) if isinstance(path, Path) else read_mapping(path)
        )
        self._config = copy.deepcopy(dict(config))
        spec = self._spec()
        if not spec.log and (outcome_model is not None or propensity_model is not None):
            raise FairbanditError(
                f"outcome_model and propensity_model are for a log, and {spec.name} is not one."
            )
        models = UserModels(outcome_model, propensity_model, spec.seed % 2**32)
        self._stages = Stages(spec, resolve_config(config).sources_of(spec), models)

    @property
    def name(self) -> str:
        """The study's name: its file's name without the suffix, or the mapping's `name`."""
        return self._stages.spec.name

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The values of τ, the largest gap that counts as fair, at which the study is judged."""
        return study_type(self._stages.spec).thresholds(self._stages.sampled)

    def replicate(self, number: int) -> "Study":
        """The same study with its offline sample redrawn. A `random` one also gets a new model.

        Parameters
        ----------
        number
            Which replicate, from 0 to one below the study's `replicates`. It loads as number 0.

        Examples
        --------
        >>> import fairbandit
        >>> keys = {"name": "drawn", "random": {"users": 2, "arms": 3}, "replicates": 10}
        >>> study = fairbandit.load_study(keys)
        >>> study.replicate(1).edges() == study.edges()
        False
        """
        other = copy.copy(self)
        other._replicate = operator.index(number)
        other._stages = Stages(other._spec(), self._stages.sources, self._stages.models)
        return other

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a `random` study's model as a study file, which gives the same numbers.

        Parameters
        ----------
        path
            The YAML file to write.

        Examples
        --------
        >>> import fairbandit
        >>> keys = {"name": "drawn", "random": {"users": 2, "arms": 3}, "replicates": 10}
        >>> study = fairbandit.load_study(keys)
        >>> study.replicate(7).export("seventh.yaml")
        >>> fairbandit.load_study("seventh.yaml").edges() == study.replicate(7).edges()
        True
        """
        write_text(Path(path), exported(self._variant()))

    def edges(self) -> list[tuple[str, str]]:
        """The causal graph that the policies use, as sorted (cause, effect) pairs.

        It is the true graph, unless the study learns one or gives its own.

        Examples
        --------
        >>> import fairbandit
        >>> study = fairbandit.load_study("job-ads")
        >>> [cause for cause, effect in study.edges() if effect == "appeal"]
        ['male', 'wording']
        """
        return sorted(self._stages.graph.edges)

    def separator(self) -> Separator:
        """The minimum d-separation set W between the reward and the user's and arm's features.

        Once W is known, the user and the arm say nothing more about the reward. So D-UCB and
        its relatives learn just one mean reward for each combination of W's values (a cell).

        Returns
        -------
        Separator
            Its `names` (W), the `mediators` among them (Z), and its number of cells as `size`.

        Examples
        --------
        >>> import fairbandit
        >>> study = fairbandit.load_study("job-ads")
        >>> study.separator().names
        ('appeal', 'channel', 'senior')
        """
        return self._stages.separator

    def audit(self) -> pd.DataFrame:
        """The counterfactual gap for each profile of user, arm and other group.

        The gap is how much the user's expected reward would rise had they been in the `other`
        group. A model may leave it open between `delta_low` and `delta_high`. For a log this takes
        the fitted model for true, so use `verdict` to judge the log itself.

        Returns
        -------
        pandas.DataFrame
            The rows of `audit.parquet`, whose columns `docs/results.md` describes.

        Examples
        --------
        >>> import fairbandit
        >>> study = fairbandit.load_study("job-ads")
        >>> print(study.audit().delta_high.max().round(2))
        0.48
        """
        return _frame(audit_rows(self._stages.examined[0]))

    def answer(self) -> Answer:
        """What a log shows, in words: who is behind, by how much, why, and the verdict.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
        >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
        >>> study = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1])
        >>> study.answer().lead.partition(":")[0]
        'The share with hired = 1 is lower for users with sex = f than for users with sex = m'
        """
        return Answer(self._stages.spec, self._explained)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a log's answer as a short report: one web page, which prints on two sheets.

        It has the lead, the warnings, the table, the charts and the assumptions, and needs no
        network and no other file.

        Parameters
        ----------
        path
            The file to write, whose name ends in `.html`. It may not be one that the study reads.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
        >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
        >>> fairbandit.load_study(keys | {"log": log}, thresholds=[0.1]).report("hiring.html")
        """
        page, stages = Path(path).expanduser(), self._stages
        sources = [source.path for source in stages.sources.values() if source.path]
        check_destination(page, [self._path, *stages.spec.own_files, *sources])
        write_report(page, [Brief.of(stages.spec, self._explained)])

    def disparities(self) -> pd.DataFrame:
        """A log's gaps in outcome, uplift and allocation, as differences and as ratios.

        `gap` is what `group` would get as `other` less what it gets, and `ratio` the first over
        the second. The `confounders` and the `allowed` features are held fixed.

        Returns
        -------
        pandas.DataFrame
            The rows of `disparities.csv`: one for each criterion and pair of groups, and for
            allocation one for each arm.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
        >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
        >>> study = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1])
        >>> study.disparities()[["group", "gap", "ratio"]].round(1).values.tolist()
        [['f', 0.5, 2.0], ['m', -0.5, 0.5]]
        """
        return pd.DataFrame(result_rows.disparity_rows(self._of_a_log.auditor.with_allocation))

    def explain(self) -> pd.DataFrame:
        """Why a log's groups differ in outcome: parts that sum to the gap, with 95% intervals.

        Returns
        -------
        pandas.DataFrame
            The rows of `explanation.csv`. Those without a `feature` are whole parts, which sum to
            the `total`. One with a `feature` is what that accounts for on its own.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
        >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
        >>> study = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1])
        >>> study.explain().query("group == 'f' and gap > 0").part.tolist()
        ['total', 'direct']
        """
        return pd.DataFrame(result_rows.explanation_rows(self._of_a_log.auditor.explained))

    def verdict(self) -> pd.DataFrame:
        """Whether a log shows unfair treatment, with a row for each threshold τ.

        Returns
        -------
        pandas.DataFrame
            The rows of `verdict.csv`, whose columns `docs/logs.md` describes.

        Examples
        --------
        Half of the women in this log were hired, and all of the men.

        >>> import fairbandit, pandas as pd
        >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
        >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
        >>> study = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1])
        >>> study.verdict().verdict.tolist()
        ['unfair']
        """
        return pd.DataFrame(result_rows.verdict_rows(self._verdicts))

    def gaps(self) -> pd.DataFrame:
        """A log's gaps between groups, had both been given the same arm.

        A `gap` is the `other` group's mean reward minus that of `group`, with a 95% interval.

        Returns
        -------
        pandas.DataFrame
            The rows of `gaps.csv`: one for each pair of groups, arm and threshold.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
        >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
        >>> study = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1])
        >>> study.gaps()[["group", "other", "gap"]].round(1).values.tolist()
        [['f', 'm', 0.5], ['m', 'f', -0.5]]
        """
        return pd.DataFrame(result_rows.gap_rows(self._verdicts))

    def logged_gaps(self) -> pd.DataFrame:
        """A log's gaps between groups as the campaign was run, which counts who got which arm.

        Returns
        -------
        pandas.DataFrame
            The rows of `logged_gaps.csv`: one for each pair of groups and threshold.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
        >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
        >>> study = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1])
        >>> study.logged_gaps().gap.round(1).tolist()
        [0.5, -0.5]
        """
        return pd.DataFrame(result_rows.logged_rows(self._verdicts))

    def subgroups(self) -> pd.DataFrame:
        """The subgroups of a log that fare worst, such as women under 30, with their gaps.

        They are sought on some of the rows and tested on the others.

        Returns
        -------
        pandas.DataFrame
            The rows of `subgroups.csv`. There are none if no feature marks out a subgroup.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
        >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
        >>> study = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1])
        >>> len(study.subgroups())
        0
        """
        header = result_rows.subgroup_header(self._verdicts)
        return pd.DataFrame(result_rows.subgroup_rows(self._verdicts), columns=header)

    def recommend(self, tau: float | None = None) -> Rules:
        """Learn from a log which arm to give to whom, as a few rules that a person can read.

        Parameters
        ----------
        tau
            If given, the rules are the best whose gap between groups, by the study's `criterion`,
            is within it. `FairbanditError` is raised if no such rules are found.

        Examples
        --------
        In this log, mail makes the young buy and puts the old off.

        >>> import fairbandit, pandas as pd
        >>> rows = [("young", "mail", 1), ("young", "none", 0)]
        >>> rows += [("old", "mail", 0), ("old", "none", 1)]
        >>> log = pd.DataFrame(rows * 500, columns=["age", "offer", "bought"])
        >>> keys = {"name": "shop", "users": ["age"], "sensitive": "age", "arms": ["offer"]}
        >>> rules = fairbandit.load_study(keys | {"reward": "bought", "log": log}).recommend()
        >>> rules.apply(pd.DataFrame({"age": ["young", "old"]})).arm_offer.tolist()
        ['mail', 'none']
        """
        return rules_of(self._of_a_log.learner, tau)

    def evaluate(self, decisions: Decisions) -> pd.DataFrame:
        """Estimate from a log what other decisions would have earned, and how fair they would be.

        Decisions that were fitted on the log's own rows will look too good.

        Parameters
        ----------
        decisions
            The name of a column of the log that holds an arm for each row; `Rules`, or anything
            else with `action_probabilities`; or a function that takes the log's rows as one
            DataFrame, without the reward and the mediators, and returns an arm for each.

        Returns
        -------
        A row for each `group` (None for everyone) and `tau`, with the mean reward as `value`, `low`
        and `high`; the widest `gap` by the study's `criterion`, with `gap_low`, `gap_high` and the
        `other` group; the `verdict`, and by any `min_ratio` the `ratio_verdict`; and the share of
        users with `no_overlap`. `attrs["text"]` says it in words, and `attrs["warnings"]` lists
        what limits it.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> rows = [("young", "mail", 1), ("young", "none", 0)]
        >>> rows += [("old", "mail", 0), ("old", "none", 0)]
        >>> log = pd.DataFrame(rows * 500, columns=["age", "offer", "bought"])
        >>> keys = {"users": ["age"], "sensitive": "age", "arms": ["offer"], "reward": "bought"}
        >>> study = fairbandit.load_study(keys | {"log": log, "thresholds": [0.1]})
        >>> found = study.evaluate(lambda rows: ["mail"] * len(rows))
        >>> found.value.round(2).tolist(), found.verdict[0]
        ([0.5, 0.0, 1.0], 'unfair')
        """
        found = self._of_a_log.evaluation(decisions)
        frame, warnings = pd.DataFrame(evaluation_rows(found)), evaluation_warnings(found)
        for warning in warnings:
            logging.getLogger("fairbandit").warning(warning)
        text = evaluation_text(found, has_thresholds=bool(self._stages.spec.thresholds))
        frame.attrs |= {"text": text, "warnings": warnings}
        return frame

    def simulate(
        self,
        policies: Sequence[NamedPolicy] | None = None,
        *,
        trials: int | None = None,
        rounds: int | None = None,
        thresholds: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """Run bandit policies on the study's model, and score each trial.

        An argument that is left out takes the study's value.

        Parameters
        ----------
        policies
            Built-in names such as "f-ts", mappings with a policy's options, or your own classes.
        trials
            How many independent runs each policy gets. All policies meet the same users.
        rounds
            How many users arrive in a trial.
        thresholds
            The values of τ. A policy with a guard runs once for each.

        Returns
        -------
        pandas.DataFrame
            The rows of `trials.parquet`: the scores of each `policy`, `tau` and `trial`.

        Examples
        --------
        >>> import fairbandit
        >>> study = fairbandit.load_study("job-ads")
        >>> trials = study.simulate(["d-ts", "f-ts"], trials=2, rounds=500, thresholds=[0.2])
        >>> (trials.groupby("policy").unfair.sum() > 0).to_dict()
        {'d-ts': True, 'f-ts': False}
        """
        spec = self._spec(policies=policies, trials=trials, rounds=rounds, thresholds=thresholds)
        spec = study_type(spec).as_simulated(self._stages.sampled.space)
        simulator = self._simulator(spec)
        scores = (
            (policy.name, found)
            for block in blocks(spec.trials)
            for policy, found in zip(
                spec.policies, simulator.run(spec.policies, block), strict=True
            )
        )
        return _frame(
            result.trials() for result in aggregate(spec, self._stages.examined[1], scores)
        )

    def history(
        self,
        policy: NamedPolicy,
        *,
        tau: float | None = None,
        trial: int = 0,
        rounds: int | None = None,
    ) -> pd.DataFrame:
        """What happened in each round of one simulated trial.

        Parameters
        ----------
        policy
            A built-in policy's name, such as "f-ts", or a mapping with its options.
        tau
            The largest gap that counts as fair. A policy with a guard needs it.
        trial
            Which trial, counted from 0. It is the same as that trial of `simulate`.
        rounds
            How many rounds to play, if not the study's number.

        Returns
        -------
        pandas.DataFrame
            A row for each round, with `user_*`, `arm_*`, `mediator_*`, `reward`, and `fallback`,
            which is true where the guard could certify no arm.

        Examples
        --------
        >>> import fairbandit
        >>> study = fairbandit.load_study("job-ads")
        >>> rounds = study.history("f-ts", tau=0.2, rounds=100)
        >>> len(rounds), "arm_wording" in rounds
        (100, True)
        """
        spec, chosen, tau = self._one_policy(policy, tau, rounds)
        space, observed = self._stages.sampled.space, self._stages.problem.beliefs.observed
        parts = []
        for draws, played in self._simulator(spec).rounds(chosen, tau, trial):
            labels = pair_columns(space, draws.profile, played["arm"])
            labels |= label_columns(
                space, "mediator", observed, grid(space.sizes(observed))[played["outcome"]]
            )
            parts.append(
                labels | {"reward": played["reward"].copy(), "fallback": played["fallback"] > 0}
            )
        return _frame(parts)

    def policy(self, policy: NamedPolicy, *, tau: float | None = None, trial: int = 0) -> Policy:
        """A built-in policy to run on real users, one at a time or in batches.

        Given the users and outcomes of a simulated trial, it picks that trial's arms.

        Parameters
        ----------
        policy
            A built-in policy's name, such as "f-ts", or a mapping with its options.
        tau
            The largest gap that counts as fair. A policy with a guard needs it.
        trial
            Which trial's random numbers the policy uses.

        Examples
        --------
        >>> import fairbandit
        >>> study = fairbandit.load_study("job-ads")
        >>> policy, user = study.policy("f-ts", tau=0.2), {"male": 1, "senior": 0}
        >>> choice = policy.select(user)
        >>> choice.certified
        True
        >>> policy.update(user, choice.arm, reward=0.83, mediators={"appeal": 1})
        """
        spec, chosen, tau = self._one_policy(policy, tau, None)
        if chosen.user_class:
            raise FairbanditError(
                f"{chosen.name!r} is a class of your own; make an instance of it yourself."
            )
        simulator = self._simulator(spec)
        state = simulator.factory.start(chosen, tau, simulator.problem.offline)
        beliefs, data = simulator.problem.beliefs, self._stages.data
        binnings = list(data.users.binnings) if data else []
        if isinstance(data, LoggedData):
            binnings += [data.binnings[name] for name in beliefs.observed]
        preprocessor = preprocessor_of(spec, chosen, self._stages.fit.model, beliefs, binnings)
        parts = chosen, beliefs, state, simulator.policy_stream(chosen, trial), preprocessor
        return Policy(parts, conventions_of(spec, data, beliefs))

    def __repr__(self) -> str:
        return f"<Study {self.name!r} of {subject_of(self._stages.spec)}>"

    def _repr_html_(self) -> str:
        return overview_html(self._stages.spec)

    @property
    def _explained(self) -> AuditResult:
        self._warn(warnings_on_verdict(result := self._of_a_log.auditor.explained))
        return result

    @property
    def _verdicts(self) -> AuditResult:
        result = self._of_a_log.auditor.verdicts
        self._warn(warnings_on_verdict(result))
        return result

    def _warn(self, sentences: list[str]) -> None:
        warn([sentence for sentence in sentences if sentence not in self._warned])
        self._warned = self._warned.union(sentences)

    @property
    def _of_a_log(self) -> Stages:
        if study_type(self._stages.spec).knows_truth:
            raise FairbanditError(
                f"{self.name} is not a log. Its model is known, so `audit()` is exact."
            )
        self._warn(warnings_on_rows(self._stages.fitted.diagnostics))
        return self._stages

    def _spec(self, **changes: object) -> StudySpec:
        return self._variant(**changes).spec

    def _variant(self, **changes: object) -> Variant:
        given = {
            key: list(value) if isinstance(value, np.ndarray) else value
            for key, value in changes.items()
            if value is not None
        }
        overrides = resolve_config(self._config | given).overrides
        return variants_of(self._written, self._path, overrides)[0].redrawn(self._replicate)

    def _one_policy(
        self, policy: NamedPolicy, tau: float | None, rounds: int | None
    ) -> tuple[StudySpec, PolicySpec, float]:
        spec = self._spec(policies=[policy], thresholds=[tau or 0.0], rounds=rounds)
        spec = study_type(spec).as_simulated(self._stages.sampled.space)
        if tau is None and is_guarded(spec.policies[0]):
            raise FairbanditError(
                f"{spec.policies[0].name!r} has a guard, so it needs a threshold: pass tau=..."
            )
        warn_of_idle_options(spec.policies, self._stages.problem.beliefs.binary)
        return spec, spec.policies[0], tau or 0.0

    def _simulator(self, spec: StudySpec) -> Simulator:
        findings = self._stages.examined[1]
        return Simulator(
            self._stages.problem,
            findings.gaps,
            Experiment.of(spec, spec.thresholds or findings.thresholds),
        )


def load_study(
    study: str | os.PathLike[str] | Mapping[str, Any],
    *,
    outcome_model: Learner | None = None,
    propensity_model: Learner | None = None,
    **config: Any,
) -> Study:
    """Open a study. Its keys are checked at once, and its data is read when first needed.

    Parameters
    ----------
    study
        A study file; the name of a bundled study, such as "job-ads"; or a mapping with a study's
        keys and its `name`. In a mapping, a table such as `log` may be a DataFrame.
    outcome_model
        For a log, a scikit-learn regressor of the reward or, if that is 0 or 1, a classifier. It
        takes the place of the default stack. A copy is fitted for each fold and arm, on the user
        features: numbers standardised, and labels as columns of 0 and 1.
    propensity_model
        For a log, a scikit-learn classifier with `predict_proba`: of the arm in each group, and of
        the group where features are held fixed. Logged propensities are still used where the log
        has them.
    **config
        Config keys, such as `seed=1` or `thresholds=[0.1]`, which are laid over the study's own.
        `config/README.md` lists them.

    Raises
    ------
    FairbanditError
        If the study cannot be found, or a key is unknown or has a bad value.

    Examples
    --------
    A bundled study, at a threshold of your choice:

    >>> import fairbandit
    >>> fairbandit.load_study("job-ads", thresholds=[0.2]).thresholds
    (0.2,)

    A log that is already in memory:

    >>> import pandas as pd
    >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
    >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
    >>> study = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1])
    >>> study.verdict().verdict.tolist()
    ['unfair']
    """
    path = study if isinstance(study, Mapping) else locate(Path(study)).absolute()
    return Study(path, config, outcome_model=outcome_model, propensity_model=propensity_model)


def _frame(parts: Iterable[Columns]) -> pd.DataFrame:
    frame: pd.DataFrame = pa.concat_tables([pa.table(dict(part)) for part in parts]).to_pandas()
    return frame
