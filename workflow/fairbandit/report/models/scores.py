"""The scores of one setting in every random model, and the rows of the files made from them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.aggregation import averaged
from fairbandit.bandit.paired import paired_rows
from fairbandit.bandit.scores import TRIAL_SCORES
from fairbandit.config.random_model import draw_model
from fairbandit.report.ranking import ranks
from fairbandit.report.results import Results, Row
from fairbandit.report.variants import Setting


@dataclass(frozen=True)
class ModelScores(Setting):
    @property
    def policies(self) -> list[str]:
        return self.first.policies

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.first.findings.thresholds

    @property
    def focus(self) -> float:
        """The threshold to show where only one fits."""
        return self.thresholds[(len(self.thresholds) - 1) // 2]

    @cached_property
    def rows(self) -> list[Row]:
        """Those of models.parquet."""
        found = []
        for results in self.replicates:
            model = self.changes | _about(results)
            for tau in self.thresholds:
                scored = [results.summary[policy, tau] for policy in self.policies]
                found += [
                    model
                    | {key: row[key] for key in ("policy", "tau", *TRIAL_SCORES)}
                    | {"rank": rank}
                    for row, rank in zip(scored, ranks(scored), strict=True)
                ]
        return found

    def column(self, name: str, policy: str, tau: float) -> Floats:
        """(models,)"""
        return np.array([row[name] for row in self._by_policy[policy, tau]], float)

    def curves(self, policy: str, tau: float) -> tuple[Floats, Floats]:
        """Some rounds, and (models, those rounds) the regret by then."""
        curves = [results.curve(policy, tau) for results in self.replicates]
        rounds = np.array([row["round"] for row in curves[0]], float)
        return rounds, np.array([[row["regret"] for row in curve] for curve in curves])

    @cached_property
    def standings(self) -> dict[tuple[str, float], Row]:
        """The rows of ranks.csv, by policy and threshold."""
        return {key: self._standing(*key) for key in self._by_policy}

    @cached_property
    def paired(self) -> list[Row]:
        """As in paired.csv, with models in place of trials."""
        scores = {
            policy: {
                score: np.array([self.column(score, policy, tau) for tau in self.thresholds]).T
                for score in TRIAL_SCORES
            }
            for policy in self.policies
        }
        return [self.changes | row for row in paired_rows(scores, self.thresholds)]

    @cached_property
    def _by_policy(self) -> dict[tuple[str, float], list[Row]]:
        found: dict[tuple[str, float], list[Row]] = {}
        for row in self.rows:
            found.setdefault((row["policy"], row["tau"]), []).append(row)
        return found

    def _standing(self, policy: str, tau: float) -> Row:
        rank = self.column("rank", policy, tau)
        row: Row = self.changes | {"policy": policy, "tau": tau, "models": len(rank)}
        row |= {"rank": float(rank.mean()), "first": float(np.mean(rank == 1))}
        for score in TRIAL_SCORES:
            values = self.column(score, policy, tau)
            row |= {key: float(value[0]) for key, value in averaged(score, values).items()}
            worst = int(values.argmin() if score == "mean_reward" else values.argmax())
            row[f"{score}_worst"] = float(values[worst])
            row[f"{score}_worst_replicate"] = self.replicates[worst].spec.replicate
        return row


def _about(results: Results) -> Row:
    spec, space = results.spec, results.findings.space
    assert spec.random is not None
    drawn = draw_model(spec.random, spec.seed, spec.replicate)
    return {
        "replicate": spec.replicate,
        "effect": drawn.effect,
        "reward": drawn.reward,
        "cells": math.prod(space.sizes(results.separator)),
        "parent_cells": math.prod(space.sizes(results.graph.parents[space.roles.reward])),
        "context_cells": len(space.profiles) * len(space.arms),
    }
