"""What the report says of a `random` study, over all of its models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.report.models.growth import Slope, slopes
from fairbandit.report.models.scores import ModelScores
from fairbandit.report.ranking import is_as_fair, ranks, too_close
from fairbandit.report.results import Answer, Row
from fairbandit.report.table import Table
from fairbandit.report.text import joined, number, percent, plus_minus

_SHOWN = {"fair_regret": "Fair regret", "unfair": "Unfair decisions"}
_COUNTED = {"false_certificates": "False certificates", "fallbacks": "Fallbacks"}


@dataclass(frozen=True)
class ModelsAnswer(Answer):
    best: tuple[str, ...] = ()  # A line for each setting.

    @property
    def advice(self) -> list[str]:
        return list(self.best)


def answer(settings: Sequence[ModelScores]) -> ModelsAnswer:
    points, best = [], []
    for scores in settings:
        where = f" with {scores.name}" * bool(scores.changes)
        name, why = _best(scores)
        points.append((f"Which policy did best{where}?", f"{name}. {why}"))
        best.append(f"Best policy{where}: {name}.")
    count = len(settings[0].replicates)
    models = f"{count:,} random models" if count > 1 else "One random model"
    headline = f"{models}, to compare policies on. Each policy's worst case is in ranks.csv."
    return ModelsAnswer("benchmark", headline, tuple(points), tuple(best))


def rank_table(settings: Sequence[ModelScores]) -> Table:
    rows: list[tuple[str, ...]] = []
    for scores in settings:
        rows.append((_heading(scores),))
        for row in sorted(_at_focus(scores), key=lambda row: row["rank"]):
            cells = [f"{row['rank']:.1f}", percent(row["first"])]
            for score in _SHOWN:
                cells += [plus_minus(row[score], row[f"{score}_high"]), _worst(row, score)]
            rows.append((row["policy"], *cells, *(number(row[score]) for score in _COUNTED)))
    caption = (
        "Each policy's mean rank, the share of models in which it came first, and its scores: the "
        "mean over the models ± its 95% interval, and the worst model, with its replicate's "
        "number. In each model the fairest policies rank first, by their regret."
    )
    header = ("Policy", "Rank", "First", *(x for name in _SHOWN.values() for x in (name, "Worst")))
    return Table(caption, (*header, *_COUNTED.values()), tuple(rows))


def slope_table(settings: Sequence[ModelScores]) -> Table:
    rows: list[tuple[str, ...]] = []
    for scores in settings:
        rows.append((_heading(scores),))
        rows += [
            (policy, *map(_slope, slopes(scores, policy, scores.focus).values()))
            for policy in scores.policies
        ]
    caption = (
        "The power with which regret grows, ± its 95% interval. Theorem 1's upper bound for "
        "D-UCB has the power 0.5 of both. Where fairness has a price, a fair policy pays it in "
        "every round, so its power of the rounds tends to 1."
    )
    return Table(caption, ("Policy", "Of |W|", "Of the rounds"), tuple(rows))


def _best(scores: ModelScores) -> tuple[str, str]:
    """By the rule for a single study, with the models in place of its trials.

    The first part also ends a run, so it holds whatever speaks against the policy.
    """
    rows = _at_focus(scores)
    rank = dict(zip(scores.policies, ranks(rows), strict=True))
    best, *others = sorted(rows, key=lambda row: rank[row["policy"]])
    name = best["policy"]
    if close := [row["policy"] for row in too_close(best, others, scores.paired)]:
        name += f" ({joined(close)} {'are' if close[1:] else 'is'} too close to tell apart)"
    if faults := _faults(scores, best):
        name += f", but {joined(faults)}"
    why = (
        f"At τ = {scores.focus:g} it made {number(best['unfair'])} unfair decisions on average, "
        f"and lost the least reward of those that were as fair (regret {number(best['regret'])}). "
        f"It came first in {percent(best['first'])} of the models."
    )
    if best["unfair_arm"] > best["unfair"] + 0.5:
        why += f" It mixes arms; the arm drawn was unfair {number(best['unfair_arm'])} times."
    if not is_as_fair(greedy := min(rows, key=lambda row: row["regret"]), rows):
        why += (
            f" {greedy['policy']} lost less ({number(greedy['regret'])}), with "
            f"{number(greedy['unfair'])} unfair decisions."
        )
    return name, why


def _faults(scores: ModelScores, best: Row) -> list[str]:
    """Models count at any threshold, since a reader may choose another than the one shown."""
    own = [row for row in scores.rows if row["policy"] == best["policy"]]
    false = {row["replicate"] for row in own if row["false_certificates"]}
    partial = {row["replicate"] for row in own if row["policy_gap"] > row["tau"] + TOLERANCE}
    faults = [
        f"{fault} in {len(models):,} of the models"
        for fault, models in (
            ("it certified unfair rounds", false),
            ("its policy gap was past τ", partial),
        )
        if models
    ]
    falls_back = best["fallbacks"] > scores.first.spec.rounds / 2
    return faults + ["most of its rounds were fallbacks"] * falls_back


def _at_focus(scores: ModelScores) -> list[Row]:
    return [scores.standings[policy, scores.focus] for policy in scores.policies]


def _heading(scores: ModelScores) -> str:
    return f"{scores.name}; " * bool(scores.changes) + f"τ = {scores.focus:g}"


def _worst(row: Row, score: str) -> str:
    worst = row[f"{score}_worst"]
    return f"{number(worst)} (no. {row[f'{score}_worst_replicate']})" if worst else "0"


def _slope(found: Slope) -> str:
    if math.isnan(found.slope):
        return "–"
    half = found.slope_high - found.slope
    return f"{found.slope:.2f}".replace("-", "−") + f" ± {half:.2f}" * math.isfinite(half)
