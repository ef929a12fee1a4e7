"""A log made ready for its questions: the estimator, the criterion and the strata of users."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from fairbandit.arrays import Ints
from fairbandit.causal.model import Space
from fairbandit.data.logged import LoggedData
from fairbandit.estimation.aipw import AIPW
from fairbandit.estimation.independence import predictors_of
from fairbandit.estimation.nuisances import UserModels
from fairbandit.fairness.criteria import Criterion
from fairbandit.fairness.diagnostics import Diagnostics, diagnose
from fairbandit.fairness.strata import Strata, find_strata, profiles_of
from fairbandit.fairness.suspects import tied_to_the_arm

_MOST_FOR_THE_ARM = 3  # Features that are in the graph only because the arm depends on them.
_MOST_SUSPECTS = 3  # Features that are each left out in turn. This bounds the work.


@dataclass(frozen=True)
class FittedLog:
    """All that the verdict, the rules and the comparison of policies start from."""

    estimator: AIPW
    criterion: Criterion
    strata: Strata
    confounders: tuple[str, ...]  # These and the `allowed` features are held fixed.
    allowed: tuple[str, ...]
    diagnostics: Diagnostics
    modelled: tuple[str, ...]  # The user features of the causal graph.

    @property
    def data(self) -> LoggedData:
        return self.estimator.data

    def profiles(self) -> tuple[Space, Ints]:
        """The space of the graph and the simulation, and each row's profile in it."""
        return self._profiles

    @cached_property
    def _profiles(self) -> tuple[Space, Ints]:
        return profiles_of(self.data, self.modelled)

    def suspects(self) -> list[tuple[str, ...]]:
        """Sets of features that may have been measured late, and on which a gap could depend.

        A few are taken alone, and then all together, since one may stand in for another.
        """
        found = self.diagnostics
        tied = tied_to_the_arm(self.data) if found.may_follow_arm or found.holds_reward else ()
        names = [*dict.fromkeys((*found.holds_reward, *found.may_follow_arm, *tied))]
        names = [name for name in names if name not in found.known_before]
        if self.estimator.arms == 1 or self.criterion.name == "allocation":
            names = [name for name in names if name in self.estimator.held_fixed]
        holders = tuple(name for name in names if name in found.holds_reward)
        sets = [*((name,) for name in names[:_MOST_SUSPECTS]), holders, tuple(names)]
        return [each for each in dict.fromkeys(sets) if each]


def fit_log(
    data: LoggedData,
    criterion: Criterion,
    confounders: Collection[str] = (),
    allowed: Collection[str] = (),
    in_graph: Collection[str] = (),
    models: UserModels | None = None,
    known_before: Collection[str] = (),
) -> FittedLog:
    """Fit a shuffled log. The features `in_graph` are modelled whether they matter or not."""
    users, group = data.roles.users, data.groupings[0].group
    held_fixed = [name for name in users if name in confounders or name in allowed]
    found = predictors_of(data, data.arm, group, [n for n in users if n != data.roles.sensitive])
    strata = find_strata(data, data.reward, holds_fixed=bool(held_fixed))
    kept = {*data.sensitive, *strata.features, *in_graph}
    modelled = [name for name in users if name in kept]
    if not found.left_out and not any(data.covariates[n].is_coarsened for n in found.names):
        modelled += [name for name in found.names[:_MOST_FOR_THE_ARM] if name not in kept]
    if criterion.name == "allocation":
        strata = Strata(tuple(n for n in users if n in found.names), not found.left_out)
    estimator = AIPW.fit(data, held_fixed, models)
    return FittedLog(
        estimator,
        criterion,
        strata,
        tuple(name for name in held_fixed if name not in allowed),
        tuple(name for name in held_fixed if name in allowed),
        diagnose(estimator, (*found.names, *found.left_out), known_before),
        tuple(modelled),
    )
