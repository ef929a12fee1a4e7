"""A study's variants, grouped by their settings."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.bandit.aggregation import averaged
from fairbandit.bandit.scores import TRIAL_SCORES
from fairbandit.config.load import Variant, describe_setting
from fairbandit.report.results import Results, Row

log = logging.getLogger("fairbandit")


@dataclass(frozen=True)
class Setting:
    """One combination of the varied keys, with its replicates."""

    changes: dict[str, str]
    replicates: list[Results]

    @property
    def name(self) -> str:
        return describe_setting(self.changes) or "as written"

    @property
    def first(self) -> Results:
        return self.replicates[0]

    def nearest(self, tau: float) -> float:
        """The setting's own threshold, which is another where `thresholds` or a log is varied."""
        return min(self.first.findings.thresholds, key=lambda own: abs(own - tau))

    def scores(self, policy: str, tau: float) -> Row:
        """With replicates, the interval is over their means, so it includes the sample's spread."""
        rows = [results.summary[policy, tau] for results in self.replicates]
        result: Row = {}
        for score in TRIAL_SCORES:
            if len(rows) == 1:
                result |= {key: rows[0][key] for key in (score, f"{score}_low", f"{score}_high")}
            else:
                interval = averaged(score, np.array([row[score] for row in rows], float))
                result |= {key: float(value[0]) for key, value in interval.items()}
        return result


def settings_of(family: Sequence[tuple[Variant, Results]]) -> list[Setting]:
    """The study as written is a setting only where nothing is varied."""
    settings: dict[str, Setting] = {}
    for variant, results in family:
        if variant.changes or not variant.spec.vary:
            settings.setdefault(variant.setting, Setting(variant.changes, [])).replicates.append(
                results
            )
    return list(settings.values())


def warn_if_idle(settings: Sequence[Setting]) -> None:
    """Equal scores would otherwise pass for the finding that a setting does not matter."""
    first, *others = (setting.first for setting in settings)
    keys = list(settings[0].changes)
    if first.spec.replicates > 1 and not any(r.spec.learns for r in (first, *others)):
        log.warning(
            "The policies are given the true model, so replicates redraw only the warm start and "
            "the trials. `learn: true` relearns the graph."
        )
    if not others:
        return
    if all(_scores(other) == _scores(first) for other in others):
        cure = "" if first.spec.learns else " The policies learn only with `learn: true`."
        log.warning(f"Varying {', '.join(keys)} changes no score.{cure}")
    elif all(key.startswith("item_table") for key in keys) and all(
        np.array_equal(other.findings.space.arms, first.findings.space.arms) for other in others
    ):
        log.warning(
            "The same item types occur in every setting, so the arms and their rewards are "
            "unchanged; only the offline sample's mix of arms differs."
        )


def _scores(results: Results) -> dict[tuple[str, float], tuple[float, float]]:
    return {key: (row["regret"], row["unfair"]) for key, row in results.summary.items()}
