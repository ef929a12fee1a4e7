"""A log's reward column as numbers, and the checks that it is what the study says."""

from collections.abc import Sequence

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, distinct
from fairbandit.config.parts import RewardSpec
from fairbandit.data.binning import bare, labelled_variable
from fairbandit.errors import FairbanditError, listing
from fairbandit.io.table import Cautions, Column, Numbers, Places

LARGEST = 1e50  # Fourth powers of larger rewards could overflow, and of smaller ones vanish.
_FEWEST = 20  # Rows whose mean is compared with the range.
_CLEARLY = 5  # Standard errors.


def reward_values(
    spec: RewardSpec, column: Column, usable: Bools, cautions: Cautions
) -> tuple[Numbers, str | None]:
    """The rewards, and for a column of labels the one that counts as 1."""
    if isinstance(column, Numbers):
        return column, None
    labels = column.labels
    success = labels[labelled_variable(spec.name, labels).code(spec.success)]
    worth = [float(bare(label) == bare(success)) for label in labels]
    used = np.flatnonzero(np.bincount(column.codes[usable & ~column.missing]))
    if twins := [labels[at] for at in used if worth[at] == 1 and labels[at] != success]:
        cautions.add(f"{spec.name!r}: {listing(twins)} counts as a success, like {success!r}.")
    failures = [labels[at] for at in used if worth[at] == 0]
    if len(set(map(bare, failures))) > 1:
        cautions.add(
            f"{spec.name!r}: only {success!r} counts as a success, and {listing(failures, 6)} as "
            "failures. Correct any that is a slip, or list it under `missing`."
        )
    return Numbers(np.array([*worth, np.nan])[column.codes]), success


def cap_of(spec: RewardSpec, reward: Floats) -> float | None:
    """The number that `reward.cap` stands for. A percentile is of the rewards above 0."""
    if not isinstance(spec.cap, str):
        cap = spec.cap
    elif len(positive := reward[reward > 0]):
        cap = float(np.percentile(positive, float(spec.cap.removesuffix("%"))))
    else:
        raise FairbanditError(f"reward.cap: no {spec.name} is above 0, so it has no percentile.")
    if cap is not None and not (reward < cap).any() and (reward > cap).any():
        raise FairbanditError(
            f"reward.cap: no {spec.name} is below {cap:g}, so all would be alike."
        )
    return cap


def check_reward(spec: RewardSpec, reward: Floats, places: Places) -> None:
    given = reward[~np.isnan(reward)]
    if not len(given):
        raise FairbanditError(f"the reward {spec.name!r} is empty in every row.")
    if given.min() == given.max():
        cure = " that has one. If an empty cell means 0, set `reward.blank: 0`."
        raise FairbanditError(
            f"the reward {spec.name!r} is {given[0]:g} in every row"
            + (cure if len(given) < len(reward) else ", so there is nothing to learn.")
        )
    if not 1 / LARGEST <= abs(reward[row := int(np.nanargmax(abs(reward)))]) <= LARGEST:
        raise FairbanditError(
            f"the largest reward is {reward[row]:g}, on {places.of(row)}; its size must be from "
            f"{1 / LARGEST:g} to {LARGEST:g}. Change the unit, or list it under `missing`."
        )
    if spec.noise == "bernoulli" and len(others := given[(given != 0) & (given != 1)]):
        raise FairbanditError(f"the reward is declared bernoulli, but holds '{others[0]:g}'.")


def check_range(span: tuple[float, float], reward: Floats, features: Sequence[Ints]) -> None:
    """Refuse a declared range that the mean reward, overall or of like rows, is clearly outside."""
    given = ~np.isnan(reward)
    alike, reward = distinct(np.array([codes[given] for codes in features]).T)[1], reward[given]
    for cell in (np.zeros(len(reward), np.int64), alike):
        count = np.bincount(cell)
        mean = np.bincount(cell, reward) / count
        own_variance = np.bincount(cell, (reward - mean[cell]) ** 2) / count
        error = np.sqrt(np.maximum(own_variance, reward.var()) / count)
        outside = (count >= _FEWEST) & (abs(mean - np.clip(mean, *span)) > _CLEARLY * error)
        if outside.any():
            at = outside.argmax()
            raise FairbanditError(
                f"`reward.range` is [{span[0]:g}, {span[1]:g}], but {count[at]:,} rows have a mean "
                f"reward of {mean[at]:.3g}. Widen it, or leave it out to have it estimated."
            )
