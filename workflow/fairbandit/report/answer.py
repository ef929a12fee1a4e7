"""A model's results in plain sentences, for someone who has not read the paper."""

import numpy as np

from fairbandit.bandit.findings import Findings
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.report.results import BEST, Answer, Results
from fairbandit.report.text import between, number, percent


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
    points.append((BEST, best_policy(results)))
    return Answer(verdict, headline + _existing_gap(findings), tuple(points))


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
    if best["unfair_arm"] > best["unfair"] + 0.5:
        text += (
            " It is fair on average over a mixture of arms; "
            f"the arm drawn was unfair {number(best['unfair_arm'])} times."
        )
    if best["fallbacks"] > results.spec.rounds / 2:
        text += " Most of its rounds were fallbacks, which carry no certificate."
    if others and results.spec.trials == 1:
        text += " One trial cannot show whether that ranking is luck."
    elif others and best["regret_high"] >= others[0]["regret_low"]:
        runner_up, regret = others[0]["policy"], number(others[0]["regret"])
        text += f" {runner_up} is too close to tell apart ({regret})."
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
        return "cannot tell", (
            f"In this model {sensitive} has no path to the reward, so it cannot show whether "
            "anyone is treated unfairly."
        )
    in_uplift = "" if findings.control is None else " in uplift"
    if not at.some_arm_may_be_unfair:
        largest = number(max(findings.worst.high, -findings.worst.low))
        fair = "The campaign adds no unfairness." if in_uplift else "No one is treated unfairly."
        within = f"within even τ = {findings.thresholds[0]:g}"
        return "fair", f"{fair} The largest gap{in_uplift} is {largest}, {within}."
    sure, possible = percent(at.some_arm_is_unfair), percent(at.some_arm_may_be_unfair)
    if not at.some_arm_is_unfair:
        return "may be unfair", (
            f"At τ = {at.tau:g}, some arms may be unfair{in_uplift} to {possible} of users; "
            "the model cannot settle it."
        )
    doubt = "" if sure == possible else f", and may be to {possible}"
    return (
        "unfair",
        f"At τ = {at.tau:g}, some arms are unfair{in_uplift} to {sure} of users{doubt}.",
    )


def _existing_gap(findings: Findings) -> str:
    if findings.control is None or findings.control_gap < TOLERANCE:
        return ""
    return (
        f" A gap of up to {number(findings.control_gap)} is there without the campaign, with "
        f"{findings.space.arm_name(findings.control)}."
    )


def _who(results: Results) -> str:
    findings = results.findings
    space, worst = findings.space, findings.worst
    what = "reward" if findings.control is None else "uplift"
    if max(worst.high, -worst.low) < TOLERANCE:
        return f"No user's expected {what} would change in another group."
    gains = worst.low + worst.high >= 0
    size = between(worst.low, worst.high) if gains else between(-worst.high, -worst.low)
    sensitive = space.roles.sensitive
    if label := results.label(sensitive):
        sensitive = f"{sensitive} ({label})"
    text = (
        f"The largest gap: a user with {space.profile_name(worst.profile)} who gets "
        f"{space.arm_name(worst.arm)} would have {size} {'more' if gains else 'less'} {what} "
        f"had {sensitive} been {space.groups[worst.other]}."
    )
    if findings.effects:
        text += f" Counted as effects of {sensitive}: {', '.join(findings.effects)}."
    return text


def _mend(findings: Findings) -> str:
    at = findings.focus
    stuck, greedy = percent(at.no_arm_surely_fair), percent(at.best_arm_may_be_unfair)
    if not at.no_arm_surely_fair:
        best = f"may be unfair to {greedy} of them" if at.best_arm_may_be_unfair else "is fair too"
        return f"Yes. Every user has a fair arm, and the most rewarding arm {best}."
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
        f"{findings.space.roles.sensitive} = {group} loses {number(loss)}"
        for group, loss in zip(findings.space.groups, by_group, strict=True)
        if loss > TOLERANCE
    ]
    otherwise = ", or else the least unfair," if at.no_arm_surely_fair else ""
    share = f" ({percent(at.price / best)})" if best > 0 else ""
    return (
        f"Always playing the best fair arm{otherwise} lowers the mean reward from {number(best)} "
        f"to {number(best - at.price)}{share}: {'; '.join(losers)}. "
        "The gap narrows only because someone gets less."
    )
