"""The nuisances of AIPW: an outcome model, a propensity model, and where overlap fails.

The *treatment* is the arm, within each group. To hold features fixed while a user changes group,
the same models are fitted once more, with the group as the treatment.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Floats, Ints, combined, is_rate, ratio, total
from fairbandit.data.features import MOST_LEVELS, Covariate
from fairbandit.data.logged import LoggedData
from fairbandit.errors import FairbanditError
from fairbandit.estimation import learners
from fairbandit.estimation.independence import design_effect, intraclass_correlation, predictors_of
from fairbandit.estimation.intervals import ALPHA
from fairbandit.estimation.learners import Design, Learner, Matrix
from fairbandit.estimation.overlap import Overlap, find_overlap
from fairbandit.io.table import narrow

FEW = 12  # Up to this many treatments, each has models of its own. It bounds the work.
# A thin cell's constant is shrunk toward the overall mean, as if by so many more rows. Only the
# scores of single rows use it, since it cancels from the mean of a group under an arm.
_PRIOR_ROWS = 10
SMALLEST = 1e-12  # A smaller logged propensity is taken for this, so that no square overflows.
Rows = Ints | slice


@dataclass(frozen=True)
class UserModels:
    """A user's own scikit-learn estimators, in place of the default stack, and a seed for them."""

    outcome: Learner | None = None
    propensity: Learner | None = None
    seed: int = 0

    @property
    def classifies_outcome(self) -> bool:
        return hasattr(self.outcome, "predict_proba")

    def __post_init__(self) -> None:
        for name, model, method in (
            ("outcome_model", self.outcome, "predict"),
            ("propensity_model", self.propensity, "predict_proba"),
        ):
            needed = "fit", "get_params", method
            if model is not None and (
                isinstance(model, type) or not all(hasattr(model, each) for each in needed)
            ):
                raise FairbanditError(
                    f"{name} must be an instance of a scikit-learn estimator with `fit` and "
                    f"`{method}`, such as RandomForestClassifier(), and not {model!r}."
                )


@dataclass(frozen=True)
class OutcomeModel:
    """Out-of-fold predictions of an outcome for every row, under any treatment."""

    block: Ints  # (rows,)
    constants: Floats  # (blocks, treatments)
    effects: Matrix | None  # (rows, treatments or 1) what the features add, in units of `scale`
    scale: float

    def predict(self, treatment: Ints | int, rows: Rows = slice(None)) -> Floats:
        """(rows,) under one treatment for all of the `rows`, or under one for each."""
        return np.asarray(self.constants[self.block[rows], treatment] + self.added(treatment, rows))

    def added(self, treatment: Ints | int, rows: Rows = slice(None)) -> Floats | float:
        """The part of `predict` that comes from the features."""
        if self.effects is None:
            return 0.0
        if self.effects.shape[1] == 1 or np.ndim(treatment) == 0:
            picked = self.effects[rows, 0 if self.effects.shape[1] == 1 else treatment]
        else:
            picked = np.take_along_axis(self.effects[rows], np.expand_dims(treatment, 1), 1)[:, 0]
        return picked.astype(np.float64) * self.scale


@dataclass(frozen=True)
class PropensityModel:
    """The estimated probability of every treatment for every row."""

    table: Matrix | Floats  # (strata, treatments), or (rows, treatments) without `stratum`
    stratum: Ints | None = None  # (rows,)

    def predict(self, treatment: Ints | int) -> Floats:
        """(rows,) of one treatment for all rows, or of one for each."""
        rows = np.arange(len(self.table)) if self.stratum is None else self.stratum
        return np.asarray(self.table[rows, treatment], np.float64)


@dataclass(frozen=True)
class Nuisances:
    """All that AIPW needs to know about one treatment, besides the rewards themselves."""

    features: tuple[str, ...]  # What the models go by.
    outcome: OutcomeModel
    propensity: PropensityModel  # As estimated, even where the log has propensities.
    overlap: Overlap
    weight: Floats  # (rows,) 1 / the propensity of each row's own treatment; 0 without overlap
    is_rough: bool  # With over `FEW` treatments, propensities are only shares among like users.


def fit_nuisances(
    data: LoggedData,
    features: Sequence[str],
    treatment: Ints,
    block: Ints,
    *,
    logged: Floats | None = None,
    models: UserModels | None = None,
) -> Nuisances:
    """Model the reward and the `treatment` from `features`, separately in each `block` of rows.

    `logged` propensities, where given, take the place of the estimated ones in the weights.
    """
    models, treatments = models or UserModels(), int(treatment.max()) + 1
    features = features if treatments > 1 else ()
    logged = None if logged is None else np.maximum(logged, SMALLEST)
    outcome = fit_outcome(data, features, data.reward, treatment, block, models)
    is_rough = False
    if treatments > FEW or not (features or logged is not None):
        found = predictors_of(data, treatment, block, features)
        covariates = [data.covariates[name] for name in found.names]
        is_rough = bool(found.left_out) or any(each.is_coarsened for each in covariates)
        stratum = combined([block, *(each.levels for each in covariates)], len(data))
        propensity, overlap = _counted(data, treatment, stratum, is_logged=logged is not None)
    else:
        covariates = [data.covariates[name] for name in features]
        with learners.one_thread():
            table = _propensities(data, covariates, treatment, block, outcome, models)
            overlap = find_overlap(data, covariates, treatment, block, table, logged)
        propensity = PropensityModel(table)
        if not features:  # Plain shares, in double precision.
            propensity = _counted(data, treatment, block, is_logged=True)[0]
    own = propensity.predict(treatment) if logged is None else logged
    weight = ratio(~overlap.lacks(treatment), own)
    return Nuisances(tuple(features), outcome, propensity, overlap, weight, is_rough)


def fit_outcome(
    data: LoggedData,
    features: Sequence[str],
    target: Floats,
    treatment: Ints,
    block: Ints,
    models: UserModels | None = None,
) -> OutcomeModel:
    """Regress any `target`, which may have blanks, on the `features`, treatment and block."""
    shape = int(block.max()) + 1, int(treatment.max()) + 1
    cell = block.astype(np.int64) * shape[1] + treatment
    column = treatment if shape[1] <= FEW else np.zeros_like(treatment)
    effects, scale = None, float(np.nanstd(target))
    if features and scale > 0:
        covariates = [data.covariates[name] for name in features]
        own = models.outcome if models else None
        with learners.one_thread():
            # A classifier can model only an outcome of 0 or 1.
            if models and own is not None and (is_rate(target) or not models.classifies_outcome):
                design = Design(data, covariates, flags=MOST_LEVELS)
                found = learners.regress_with(own, design, target, block, column, models.seed)
                effects = ((found - np.nanmean(target)) / scale).astype(np.float32)
            else:
                effects = learners.regress(
                    Design(data, covariates), target / scale, block, column, cell
                )
    model = OutcomeModel(block, np.zeros(shape), effects, scale)
    left, known = target - model.added(treatment), ~np.isnan(target)
    sums, rows = (total(cell, v, shape[0] * shape[1]) for v in (np.where(known, left, 0), known))
    constants = (sums + _PRIOR_ROWS * np.nanmean(left)) / (rows + _PRIOR_ROWS)
    effects = effects if effects is not None and effects.any() else None
    return replace(model, constants=constants.reshape(shape), effects=effects)


def _propensities(
    data: LoggedData,
    covariates: list[Covariate],
    treatment: Ints,
    block: Ints,
    outcome: OutcomeModel,
    models: UserModels,
) -> Matrix:
    counts = _counts(block, treatment)
    users = counts.sum(axis=1, keepdims=True)
    shares, design = ratio(counts, users), Design(data, covariates)
    if not covariates:
        return shares.astype(np.float32)[block]
    if models.propensity is not None:
        design = Design(data, covariates, flags=MOST_LEVELS)
        table = learners.classify_with(
            models.propensity, design, treatment, block, shares, models.seed
        )
    elif outcome.effects is None or design.is_saturated:
        table = learners.classify(design, treatment, block, shares)
    else:
        # Many features may each pull too faintly to be seen. What they do to the reward, the
        # prognostic score (Hansen 2008), shows their pull in just the direction that would bias.
        prognostic = outcome.effects.mean(axis=1).astype(np.float64)
        design = Design(data, covariates, extra=prognostic)
        table = learners.classify(design, treatment, block, shares, keep=1)
    # Weights are truncated at √rows times the usual one, which keeps their error of the order of
    # the estimate's own (Ionides 2008).
    return np.maximum(table, ratio(shares, np.sqrt(users)).astype(np.float32)[block])


def _counted(
    data: LoggedData, treatment: Ints, stratum: Ints, *, is_logged: bool
) -> tuple[PropensityModel, Overlap]:
    """The plain shares in each stratum. A treatment that a stratum never got lacks overlap there.

    Where propensities are logged, it must also have been missed beyond chance.
    """
    counts = _counts(stratum, treatment)
    users, lacking = counts.sum(axis=1, keepdims=True), counts == 0
    if is_logged:
        effect = design_effect(data, slice(None), intraclass_correlation(data, treatment))
        lacking &= users * counts.sum(axis=0) / len(data) / effect > np.log(counts.size / ALPHA)
    stratum = narrow(stratum, len(counts))
    return PropensityModel(ratio(counts, users), stratum), Overlap(stratum, lacking)


def _counts(stratum: Ints, treatment: Ints) -> Floats:
    shape = int(stratum.max()) + 1, int(treatment.max()) + 1
    cell = stratum.astype(np.int64) * shape[1] + treatment
    return np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float64)
