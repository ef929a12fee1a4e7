"""A recommendation log, read into profiles, arms and rewards."""

from pathlib import Path

import numpy as np

from fairbandit.causal.model import Sample
from fairbandit.data.binning import binned
from fairbandit.data.logged import Log
from fairbandit.data.rows import PROPENSITY, usable_rows, wanted_columns
from fairbandit.data.table import Labels, Numbers, RawTable
from fairbandit.data.truth import make_space, roles_of
from fairbandit.errors import FairbanditError, listing
from fairbandit.study.parts import RewardSpec
from fairbandit.study.schema import StudySpec
from fairbandit.study.spec import explained
from fairbandit.study.written import written_variable
from fairbandit.support.arrays import Floats, distinct

FEWEST_ROWS = 20
_CLEARLY = 5  # Standard errors.


def read_log(path: Path, study: StudySpec) -> Log:
    assert study.log is not None
    table = usable_rows(path, study.log, wanted_columns(study, "log"))
    return explained(lambda: _coded(table, study), str(path))


def _coded(table: RawTable, study: StudySpec) -> Log:
    if table.rows < FEWEST_ROWS:
        raise FairbanditError(f"{table.rows} usable rows are too few; a log needs {FEWEST_ROWS}.")
    variables, codes = {}, {}
    for name, feature in study.features.items():
        variables[name], codes[name] = binned(name, feature, table.columns.pop(name))
    profiles, profile = distinct(np.array([codes.pop(name) for name in study.users]).T)
    arms, arm = distinct(np.array([codes.pop(name) for name in study.arms]).T)
    space = make_space(roles_of(study), variables, profiles, arms)
    propensity = None
    if isinstance(column := table.columns.get(PROPENSITY), Numbers):
        propensity = column.values
        if len(wrong := propensity[(propensity <= 0) | (propensity > 1)]):
            raise FairbanditError(
                f"column {study.propensity!r} holds {wrong[0]:g}. "
                "A propensity is the chance of the logged arm: above 0 and at most 1."
            )
    reward = _reward(study.reward, table.columns[study.reward.name])
    rows = Sample(profile.astype(np.int32), arm.astype(np.int32), codes, reward, propensity)
    if study.reward.range:
        _check_range(rows, study.reward.range)
    return Log(space, rows, table.dropped)


def _check_range(rows: Sample, span: tuple[float, float]) -> None:
    """Refuse a declared range that the mean reward, overall or of some rows, is clearly outside."""
    pair = distinct(np.array([rows.profile, rows.arm]).T)[1]
    for cell in (np.zeros(len(rows), np.int64), pair):
        count = np.bincount(cell)
        mean = np.bincount(cell, rows.reward) / count
        own_variance = np.bincount(cell, (rows.reward - mean[cell]) ** 2) / count
        error = np.sqrt(np.maximum(own_variance, rows.reward.var()) / count)
        outside = (count >= FEWEST_ROWS) & (abs(mean - np.clip(mean, *span)) > _CLEARLY * error)
        if outside.any():
            at = outside.argmax()
            raise FairbanditError(
                f"`reward.range` is [{span[0]:g}, {span[1]:g}], but {count[at]:,} rows have a mean "
                f"reward of {mean[at]:.3g}. Widen it, or leave it out to have it estimated."
            )


def _reward(spec: RewardSpec, column: Numbers | Labels) -> Floats:
    if isinstance(column, Labels):
        success = written_variable(spec.name, column.labels).code(spec.success)
        reward: Floats = (column.codes == success).astype(np.float64)
    else:
        reward = column.values
    if reward.min() == reward.max():
        raise FairbanditError(
            f"the reward {spec.name!r} is {reward[0]:g} in every row, so there is nothing to learn."
        )
    if spec.noise == "bernoulli" and len(others := reward[(reward != 0) & (reward != 1)]):
        raise FairbanditError(
            f"the reward is declared bernoulli, but holds {listing([f'{others[0]:g}'])}."
        )
    return reward
