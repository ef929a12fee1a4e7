"""A known model's audit in plain sentences, for someone who has not read the paper."""

from typing import TYPE_CHECKING

import numpy as np

from fairbandit.bandit.audit import Findings
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.causal.model import describe
from fairbandit.report.model.policies import best_policy, certificates, favouring
from fairbandit.report.results import Conclusion, Results, Row
from fairbandit.report.table import Table
from fairbandit.report.text import between, joined, number, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNEQUAL = "fair arms, but policies treat groups differently"


class ModelResults(Results):
    """The results of a study whose true model is known."""

    def answer(self) -> Conclusion:
        return model_answer(self)

    def audit_tables(self) -> list[Table]:
        return [fairness_table(self)]

    def audit_figure(self) -> "Figure":
        from fairbandit.report.model.charts import model_audit

        return model_audit(self.findings)


def model_answer(results: Results) -> Conclusion:
    """Whether anyone is treated unfairly, who, what mending it costs, and which policy to use."""
    findings = results.findings
    verdict, headline = _headline(findings)
    points, favoured = [("Who, and by how much?", _who(results))], favouring(results)
    limits = _existing_gap(findings) + _allowed(results)
    if verdict == "fair" and favoured:
        points += _different_arms(results, favoured)
        headline = _fair_arms_unequal_policies(results, favoured, limits)
        return _concluded(results, _UNEQUAL, headline, points, tone="may be unfair")
    if verdict in ("unfair", "may be unfair"):
        points += [
            ("Can a choice of arm mend it?", _mend(findings)),
            ("What would it cost to play only the fairest arms?", _cost(findings)),
        ]
    elif verdict == "fair":
        points.append(
            ("What does fairness cost?", "Nothing: every arm is fair, so there is nothing to mend.")
        )
    if favoured:
        points.append(("Did a policy favour a group?", f"Yes: {_favours(favoured)}"))
    return _concluded(results, verdict, headline + limits, points)


def _concluded(
    results: Results, verdict: str, headline: str, points: list[tuple[str, str]], tone: str = ""
) -> Conclusion:
    """The answer, with the points on the policies that end it whatever the verdict is."""
    best, why = best_policy(results)
    points.append(("Which policy did best?", f"{best}. {why}"))
    if basis := certificates(results):
        points.append(("Can the policies' certificates be trusted?", basis))
    return Conclusion(verdict, headline, tuple(points), (f"Best policy: {best}.",), tone)


def _fair_arms_unequal_policies(results: Results, rows: list[Row], limits: str) -> str:
    """Where every arm is fair, a `policy_gap` past τ can only come from who gets which arm."""
    findings = results.findings
    in_uplift = "" if findings.control is None else " in uplift"
    largest = number(max(findings.worst.high, -findings.worst.low))
    who = rows[0]["policy"] if len(rows) == 1 else f"{len(rows)} of the policies"
    return (
        f"Every arm is fair: with the same arm, the largest gap{in_uplift} is {largest}.{limits} "
        f"But {who} gave the groups different arms, and that changed what a group got by up to "
        f"{number(rows[0]['policy_gap'])} a round, which is more than τ = {rows[0]['tau']:g}."
    )


def _different_arms(results: Results, rows: list[Row]) -> list[tuple[str, str]]:
    """Which policies treated the groups differently, and whether any group was the worse for it."""
    findings, worst = results.findings, rows[0]
    how = (
        f"Yes: {joined([row['policy'] for row in rows])}. Under {worst['policy']}, one group would "
        f"have got {number(worst['policy_gap'])} a round more or less in another group's place, "
        "with that group's arms. A guard does not prevent this, since it judges each arm on its own"
        + ", and `allowed` does not cover the choice of arm"
        * bool(findings.space.roles.allowed)
        + ". Whether the groups may get different arms is for you to decide. "
        "If they may not, use a policy whose policy gap is within τ."
    )
    # The most that a group can have lost in a round is the whole regret, spread over its rounds.
    shares = np.bincount(findings.space.group, findings.weight)
    rounds = results.spec.rounds * shares[shares > 0].min()
    harmless = [row for row in rows if row["regret"] / rounds <= min(findings.thresholds)]
    harm = []
    if harmless:
        harm.append(
            f"Hardly, under {joined([row['policy'] for row in harmless])}. Every group got within "
            f"{number(max(row['regret'] for row in harmless) / rounds)} a round of what its own "
            "best arms give, so it could not have gained more than that from another group's arms."
        )
    if others := [row["policy"] for row in rows if row not in harmless]:
        harm.append(
            f"Perhaps, under {joined(others)}, which lost enough reward for one group to have "
            "got clearly worse arms than it could have had."
        )
    return [
        ("Did a policy treat the groups differently?", how),
        ("Did a group lose by that?", " ".join(harm)),
    ]


def _favours(rows: list[Row]) -> str:
    return (
        f"{joined([row['policy'] for row in rows])} gave one group more than it would have got as "
        f"another, counting the arms chosen for each: up to {number(rows[0]['policy_gap'])} a "
        f"round. That is more than τ = {rows[0]['tau']:g}."
    )


def _headline(findings: Findings) -> tuple[str, str]:
    sensitive, at = findings.space.roles.sensitive, findings.focus
    if not findings.has_path:
        return "cannot tell", (
            f"In this model {sensitive} has no path to the reward, so it cannot show whether "
            "anyone is treated unfairly."
        )
    in_uplift = "" if findings.control is None else " in uplift"
    if not at.some_arm_may_be_unfair:
        largest = number(max(findings.worst.high, -findings.worst.low))
        if findings.vacuous == findings.thresholds:
            return "cannot tell", (
                f"The largest gap{in_uplift} is {largest}. No gap could be past "
                f"τ = {min(findings.thresholds):g}, since the mean reward lies between "
                f"{findings.range[0]:g} and {findings.range[1]:g}. For a verdict, set `thresholds` "
                "to the largest gap that you would accept, in the reward's own units."
            )
        fair = "The campaign adds no unfairness." if in_uplift else "No one is treated unfairly."
        within = f"within even the strictest threshold, τ = {min(findings.thresholds):g}"
        return "fair", f"{fair} The largest gap{in_uplift} is {largest}, {within}."
    sure, possible = percent(at.some_arm_is_unfair), percent(at.some_arm_may_be_unfair)
    meaning = f"by a gap{in_uplift} of more than τ = {at.tau:g}"
    # "Some arms" would suggest that these users have another arm, which is fair.
    some_are_fair = at.no_arm_surely_fair < at.some_arm_may_be_unfair - TOLERANCE
    if not at.some_arm_is_unfair:
        arms = "Some arms" if some_are_fair else "Every arm"
        return "may be unfair", (
            f"{arms} may be unfair to {possible} of users, {meaning}. The model leaves it open."
        )
    some_are_fair |= at.every_arm_is_unfair < at.some_arm_is_unfair - TOLERANCE
    arms = "Some arms are" if some_are_fair else "Every arm is"
    doubt = "" if sure == possible else f" (and perhaps to {possible})"
    return "unfair", f"{arms} unfair to {sure} of users{doubt}, {meaning}."


def _existing_gap(findings: Findings) -> str:
    if findings.control is None or findings.control_gap < TOLERANCE:
        return ""
    return (
        f" A gap of up to {number(findings.control_gap)} is there without the campaign, with "
        f"{findings.space.arm_name(findings.control)}."
    )


def _allowed(results: Results) -> str:
    """Wherever the verdict is shown, so that nobody takes it to be about the whole gap."""
    roles = results.findings.space.roles
    if not roles.allowed:
        return ""
    names = joined([results.label(name) or name for name in roles.allowed], 6)
    return f" This leaves out any gap that arises through {names}, which the study allows."


def _who(results: Results) -> str:
    findings = results.findings
    space, worst = findings.space, findings.worst
    what = "reward" if findings.control is None else "uplift"
    if max(worst.high, -worst.low) < TOLERANCE:
        but = ", except by the allowed paths" * bool(space.roles.allowed)
        return f"No user's expected {what} would change in another group{but}."
    gains = worst.low + worst.high >= 0
    size = between(worst.low, worst.high) if gains else between(-worst.high, -worst.low)
    sensitive = results.label(space.roles.sensitive) or space.roles.sensitive

    def named(labels: dict[str, str]) -> str:
        return ", ".join(describe({results.label(n) or n: label}) for n, label in labels.items())

    text = (
        f"The gap is largest for a user with {named(space.profile_labels(worst.profile))} who is "
        f"given {named(space.arm_labels(worst.arm)) or 'the only arm'}. They could expect {size} "
        f"{'more' if gains else 'less'} {what} had {sensitive} been {space.groups[worst.other]}."
    )
    if findings.effects:
        effects = joined([results.label(name) or name for name in findings.effects], 6)
        text += f" That counts the change in {effects} that being in another group could bring."
    return text


def _mend(findings: Findings) -> str:
    at = findings.focus
    stuck, greedy = percent(at.no_arm_surely_fair), percent(at.best_arm_may_be_unfair)
    if not at.no_arm_surely_fair:
        if not at.best_arm_may_be_unfair:
            return "Yes. Every user has a fair arm, and the most rewarding arm is fair too."
        gaps, limit = findings.gaps, at.tau + TOLERANCE
        is_open = ((gaps.far > limit) & (gaps.near <= limit))[findings.weight > 0]
        verb = "may be" if is_open.any() else "is"
        return (
            f"Yes. Every user has a fair arm, though the most rewarding arm {verb} unfair to "
            f"{greedy} of them."
        )
    if at.no_arm_surely_fair < at.some_arm_may_be_unfair - TOLERANCE:
        return f"In part. {stuck} of users have no arm that is surely fair; the others do."
    far = findings.gaps.far[findings.weight > 0]
    far = far[far.min(axis=1) > at.tau + TOLERANCE]
    text = f"No. For {stuck} of users no arm is surely fair."
    if np.ptp(far, axis=1).max() < TOLERANCE:
        return f"{text} Their gap is the same with every arm, so its cause lies elsewhere."
    return (
        f"{text} It can narrow their gaps, though: to at most {number(far.min(axis=1).max())} "
        f"with the fairest arm, from up to {number(far.max())}."
    )


def _cost(findings: Findings) -> str:
    at, best = findings.focus, findings.best_reward
    if at.price < TOLERANCE:
        return "Nothing: the most rewarding arm is already as fair as any."
    by_group = findings.group_price[findings.thresholds.index(at.tau)]
    losers = [
        f"{number(loss)} where {findings.space.roles.sensitive} = {group}"
        for group, loss in zip(findings.space.groups, by_group, strict=True)
        if loss > TOLERANCE
    ]
    otherwise = ", or else the least unfair," if at.no_arm_surely_fair else ""
    share = f", or by {percent(at.price / best)}" if best > 0 else ""
    return (
        f"Always playing the best fair arm{otherwise} lowers the mean reward from {number(best)} "
        f"to {number(best - at.price)}{share}. On average a user loses {joined(losers, 8)}. "
        "The gap narrows only because someone gets less."
    )


def fairness_table(results: Results) -> Table:
    """Who is treated unfairly at each threshold, and what fairness costs there."""

    def span(certain: float, possible: float) -> str:
        return (
            percent(certain)
            if percent(certain) == percent(possible)
            else f"{percent(certain)} to {percent(possible)}"
        )

    rows = tuple(
        (
            f"{at.tau:g}",
            span(at.some_arm_is_unfair, at.some_arm_may_be_unfair),
            span(at.every_arm_is_unfair, at.no_arm_surely_fair),
            number(at.price),
        )
        for at in results.findings.at
    )
    header = (
        "τ",
        "Users with an unfair arm",
        "Users with no fair arm",
        "Price of fairness per round",
    )
    caption = (
        "The audit at each threshold. Where the model does not settle a gap, a range runs from "
        "the users for whom it is certain to those for whom it is possible. The price is the "
        "reward given up by playing the best fair arm in place of the best arm."
    )
    return Table(caption, header, rows)
