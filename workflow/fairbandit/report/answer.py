"""A model's results in plain sentences, for someone who has not read the paper."""

from dataclasses import dataclass

from fairbandit.bandit.findings import Findings
from fairbandit.report.results import Results
from fairbandit.report.text import between, number, percent

_BEST = "Which policy did best?"


@dataclass(frozen=True)
class Answer:
    verdict: str  # "fair", "unfair", "may be unfair" or "cannot tell"
    headline: str
    points: tuple[tuple[str, str], ...]  # Questions, each with its answer.

    @property
    def advice(self) -> list[str]:
        """For the end of a run: what a log recommends, or else the best policy."""
        answers = dict(self.points)
        if _BEST in answers:
            return [f"Best policy: {answers[_BEST].partition('. At τ')[0]}."]
        return [text for question, text in self.points if question.startswith("What should")]


def model_answer(results: Results) -> Answer:
    findings = results.findings
    verdict, headline = _headline(findings)
    points = [("Who, and by how much?", _who(results))]
    if verdict in ("unfair", "may be unfair"):
        points += [
            ("Can a choice of arm mend it?", _mend(findings)),
            ("What does that cost?", _cost(findings)),
        ]
    elif verdict == "fair":
        points.append(
            ("What does fairness cost?", "Nothing: every arm is fair, so there is nothing to mend.")
        )
    return Answer(verdict, headline, (*points, (_BEST, best_policy(results))))


def best_policy(results: Results) -> str:
    """The least regret among the policies that were unfair least often."""
    tau = results.focus
    rows = [results.summary[policy, tau] for policy in results.policies]
    fewest = min(row["unfair"] for row in rows)
    best, *others = sorted(
        (row for row in rows if row["unfair"] <= 1.01 * fewest + 0.5), key=lambda row: row["regret"]
    )
    text = (
        f"{best['policy']}. At τ = {tau:g} it made {number(best['unfair'])} unfair decisions in "
        f"{results.spec.rounds:,} rounds, and lost the least "
        f"reward of those that were as fair (regret {number(best['regret'])})."
    )
    if others and not best["regret_high"] < others[0]["regret_low"]:
        text += (
            f" {others[0]['policy']} is too close to tell apart ({number(others[0]['regret'])})."
        )
    if best["unfair_arm"] > best["unfair"] + 0.5:
        text += (
            " It is fair on average over a mixture of arms; "
            f"the arm drawn was unfair {number(best['unfair_arm'])} times."
        )
    if best["fallbacks"] > results.spec.rounds / 2:
        text += " Most of its rounds were fallbacks, so it could not know that they were fair."
    greedy = min(rows, key=lambda row: row["regret"])
    if greedy["unfair"] > 1.01 * fewest + 0.5:
        text += (
            f" {greedy['policy']} lost less ({number(greedy['regret'])}), with "
            f"{number(greedy['unfair'])} unfair decisions."
        )
    return text


def _headline(findings: Findings) -> tuple[str, str]:
    sensitive, at = findings.space.roles.sensitive, findings.focus
    if not findings.has_path:
        return (
            "cannot tell",
            f"In this model {sensitive} has no path to the reward, so it cannot show whether "
            "anyone is treated unfairly.",
        )
    if not at.some_arm_may_be_unfair:
        largest = max(findings.worst.high, -findings.worst.low)
        return (
            "fair",
            f"No one is treated unfairly. The largest gap is {number(largest)}, within even τ = "
            f"{findings.thresholds[0]:g}.",
        )
    if not at.some_arm_is_unfair:
        return (
            "may be unfair",
            f"At τ = {at.tau:g}, some arms may be unfair to {percent(at.some_arm_may_be_unfair)} "
            "of users; the model cannot settle it.",
        )
    doubt = f", and may be to {percent(at.some_arm_may_be_unfair)}" * (
        at.some_arm_may_be_unfair > at.some_arm_is_unfair + 1e-9
    )
    return (
        "unfair",
        f"At τ = {at.tau:g}, some arms are unfair to {percent(at.some_arm_is_unfair)} of "
        f"users{doubt}.",
    )


def _who(results: Results) -> str:
    findings = results.findings
    space, worst = findings.space, findings.worst
    if max(worst.high, -worst.low) < 1e-9:
        return "No user's expected reward would change in another group."
    gains = worst.low + worst.high >= 0
    size = between(worst.low, worst.high) if gains else between(-worst.high, -worst.low)
    sensitive = space.roles.sensitive
    if label := results.label(sensitive):
        sensitive = f"{sensitive} ({label})"
    what = "reward" if findings.control is None else "uplift"
    effects = (
        f" Counted as effects of {space.roles.sensitive}: {', '.join(findings.effects)}."
        if findings.effects
        else ""
    )
    return (
        f"The largest gap: a user with {space.profile_name(worst.profile)} who gets "
        f"{space.arm_name(worst.arm)} would have {size} "
        f"{'more' if gains else 'less'} {what} had {sensitive} been "
        f"{space.groups[worst.other]}.{effects}"
    )


def _mend(findings: Findings) -> str:
    at = findings.focus
    if not at.no_arm_surely_fair:
        greedy = (
            f"may be unfair to {percent(at.best_arm_may_be_unfair)} of them"
            if at.best_arm_may_be_unfair
            else "is fair too"
        )
        return f"Yes. Every user has a fair arm, and the most rewarding arm {greedy}."
    if at.no_arm_surely_fair >= at.some_arm_may_be_unfair - 1e-9:
        return (
            f"No. For {percent(at.no_arm_surely_fair)} of users no arm is surely fair, so the "
            "cause lies outside the recommendation."
        )
    return (
        f"In part. {percent(at.no_arm_surely_fair)} of users have no arm that is surely fair; "
        "the others do."
    )


def _cost(findings: Findings) -> str:
    at = findings.focus
    if at.price < 1e-9:
        return "Nothing: the most rewarding arm is already as fair as any."
    by_group = findings.group_price[findings.thresholds.index(at.tau)]
    losers = [
        f"{findings.space.roles.sensitive} = {group} loses {number(loss)}"
        for group, loss in zip(findings.space.groups, by_group, strict=True)
        if loss > 1e-9
    ]
    share = f" ({percent(at.price / findings.best_reward)})" if findings.best_reward > 0 else ""
    return (
        "Always playing the best fair arm lowers the mean reward from "
        f"{number(findings.best_reward)} to {number(findings.best_reward - at.price)}{share}: "
        f"{'; '.join(losers)}. The gap closes only because someone gets less."
    )
