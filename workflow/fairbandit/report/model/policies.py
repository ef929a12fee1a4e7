"""What the report says of simulated policies.

That is what each does, its scores, which did best, and how far to trust their certificates.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fairbandit.bandit.assumptions import caveat_of
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.config.policy import PolicySpec
from fairbandit.config.schema import StudySpec
from fairbandit.report.results import Results, Row
from fairbandit.report.table import Table
from fairbandit.report.text import counted, joined, number, plus_minus

_CELLS = {
    "auto": "each cell of the separator or each combination of the reward's direct causes, "
    "whichever promises less regret",
    "arm": "each arm",
    "context": "each kind of user with each arm",
    "parents": "each combination of the reward's direct causes",
    "separator": "each cell of the separator",
}
_INDICES = {  # What each is called, and what it does.
    "ucb": ("UCB", "It learns a mean reward for {cells}, and plays the arm that could be best."),
    "thompson": (
        "Thompson sampling",
        "It learns a mean reward for {cells}, and plays an arm as often as it may be the best.",
    ),
    "posterior": (
        "Thompson sampling",
        "It averages over all the causal models that fit its data, and plays an arm as often as "
        "it may be the best.",
    ),
    "linear": (
        "LinUCB",
        "It fits a linear model for each arm, and plays the arm that could be best.",
    ),
    "fair-linear": (
        "Fair-LinUCB",
        "It fits a linear model for each arm, and favours arms that even out the groups.",
    ),
}
_INTERVALS = {
    "paper": "It assumes that rewards have a noise of 1, as the paper does, so it explores long.",
    "calibrated": "It knows how noisy the study's rewards are.",
}
_GUARDS = {
    "none": "Nothing keeps it from playing an unfair arm.",
    "printed": "It plays an arm only if the paper's bound (Eq. 12) certifies it as fair.",
    "tight": "It plays an arm only if it can certify it as fair.",
    "mixing": "It may draw between a certified arm and another, if that is fair on average.",
    "careful": "It may draw between a certified arm and one that could yet be certified, if that "
    "is fair on average.",
}
# No study can give these names to other choices. Every other policy is ours, or the user's.
IN_THE_PAPER = {
    "ucb": "UCB",
    "c-ucb": "C-UCB",
    "d-ucb": "D-UCB",
    "f-ucb": "F-UCB",
    "fair-linucb": "Fair-LinUCB",
}
_FEW = 6  # A study with no more policies than this shows them all from the start.
_SCORES = {
    "regret": "Regret",
    "fair_regret": "Fair regret",
    "unfair": "Unfair",
    "unfair_arm": "Unfair arm drawn",
    "fallbacks": "Fallbacks",
    "false_certificates": "False certificates",
    "policy_gap": "Policy gap",
}
Scored = Mapping[str, Any]  # A `policy`, a `tau` and its mean scores; or a row of paired.csv.
_ROUNDING = 1e-9


def policy_title(policy: PolicySpec) -> str:
    """What a policy is, in a few words. Only the paper's own algorithms get the paper's names.

    >>> policy_title(PolicySpec(name="f-ucb", guard="printed"))
    "The paper's F-UCB"
    >>> policy_title(PolicySpec(name="f-ucb-warm", guard="printed", warm=True))
    "UCB with the paper's guard, warm start"
    """
    if policy.user_class:
        return f"Your own class, {policy.user_class.rpartition(':')[2]}"
    if policy.index == "uniform":
        return "Random play"
    if policy.name in IN_THE_PAPER:
        return f"The paper's {IN_THE_PAPER[policy.name]}"
    index = _INDICES[policy.index][0] if policy.index in _INDICES else policy.index
    return f"{index} with {_guard_title(policy)}" + ", warm start" * policy.warm


def _guard_title(policy: PolicySpec) -> str:
    if policy.guard in ("none", "printed"):
        return "no guard" if policy.guard == "none" else "the paper's guard"
    basis = "Bayesian " if policy.is_bayesian else "robust " * policy.robust
    return f"a {basis}{'mixing ' * _mixes(policy)}guard"


def _mixes(policy: PolicySpec) -> bool:
    return policy.guard in ("mixing", "careful")


def describe_policy(policy: PolicySpec) -> str:
    """What a policy does, in a few sentences."""
    sentences = [f"{policy_title(policy)}."]
    if policy.index == "uniform" and not policy.user_class:
        sentences.append("It plays every arm equally often.")
    elif not policy.user_class:
        if policy.index in _INDICES:
            sentences.append(_INDICES[policy.index][1].format(cells=_CELLS[policy.cells]))
        sentences += [_INTERVALS[policy.intervals]] * (not policy.is_bayesian)
        sentences.append(_GUARDS[policy.guard])
    if policy.is_bayesian:
        sure = f"{100 * (1 - policy.alpha):g}%"
        sentences.append(f"Its certificates rest on a prior, under which each is {sure} sure.")
    sentences += ["It bounds each gap as a whole, and not cell by cell."] * policy.joint
    sentences += ["Its certificates do not rest on the learned model."] * policy.robust
    sentences += ["It learns from the offline sample before the first round."] * policy.warm
    return " ".join(sentences)


def few_to_compare(results: Results) -> list[PolicySpec]:
    """The policies that a reader should compare first: the best of each approach to fairness.

    These are random play, the policy without a guard that lost the least, the paper's F-UCB, the
    best with each type of guard, the user's own classes, and the best of all.
    """
    policies = {policy.name: policy for policy in results.spec.policies}
    if len(policies) <= _FEW:
        return list(policies.values())
    ranked = _ranked([results.summary[name, results.focus] for name in policies])
    chosen: dict[str, str] = {}
    for row in ranked:
        policy = policies[row["policy"]]
        if policy.user_class or policy.index == "uniform" or policy.name == "f-ucb":
            chosen[policy_title(policy)] = policy.name
        elif policy.guard not in ("none", "printed"):
            chosen.setdefault("mixing" if _mixes(policy) else _guard_title(policy), policy.name)
    names = {*chosen.values(), ranked[0]["policy"]}
    if unguarded := [row for row in ranked if policies[row["policy"]].guard == "none"]:
        names.add(min(unguarded, key=lambda row: row["regret"])["policy"])
    return sorted((policies[name] for name in policies if name in names), key=_caution)


def _caution(policy: PolicySpec) -> tuple[bool, ...]:
    """Sorts policies from random play, through those without a guard, to the most careful."""
    guarded = policy.guard != "none"
    own, learns = bool(policy.user_class), policy.index != "uniform"
    ours = policy.guard != "printed"
    return own, learns, guarded, ours, _mixes(policy), policy.robust, policy.is_bayesian


def comparison_table(results: Results) -> Table:
    """The few policies to compare, in words, with the scores that a newcomer needs."""
    policies, spec = few_to_compare(results), results.spec
    rows = [results.summary[policy.name, results.focus] for policy in policies]
    columns = {"regret": "Reward lost", "unfair": "Unfair rounds"}
    if any(row["unfair_arm"] > row["unfair"] + 0.5 for row in rows):
        columns["unfair_arm"] = "Unfair arms drawn"
    columns["fallbacks"] = "Fallbacks"
    if any(row["false_certificates"] for row in rows):
        columns["false_certificates"] = "False certificates"
    caption = (
        f"At τ = {results.focus:g}, over {counted(spec.rounds, 'round')}: means of "
        f"{counted(spec.trials, 'trial')} ± 95% intervals. Reward lost (regret) counts against "
        "always playing the best arm, fair or not. A fallback is a round in which a guard could "
        "certify no arm as fair."
    )
    if any(row["unfair_certain"] < row["unfair"] for row in rows):
        caption += " Unfair rounds include those whose gap the model leaves open."
    if allowed := spec.allowed:
        caption += f" A gap that arises through {joined(allowed)} does not count as unfair."
    if "unfair_arm" in columns:
        caption += " A mixing guard is fair on average, so the arm that it draws may be unfair."
    if any(policy.is_bayesian for policy in policies):
        caption += " A Bayesian guard's certificates rest on a prior."
    if len(policies) < len(spec.policies):
        caption += f" Of the {len(spec.policies)} policies, this is the best of each type."
    cells = (
        (
            policy_title(policy),
            policy.name,
            *(plus_minus(row[s], row[f"{s}_high"]) for s in columns),
        )
        for policy, row in zip(policies, rows, strict=True)
    )
    return Table(caption, ("Policy", "Its name", *columns.values()), tuple(cells), 2)


def nothing_to_draw(results: Results) -> dict[str, str]:
    """For each figure that would be blank, by its name, the sentence to show in its place."""
    tau, found = results.focus, {}
    rows = [results.summary[policy, tau] for policy in results.policies]
    unfair = {round(row["unfair"], 6) for row in rows}
    if results.knows_truth and not any(at.some_arm_may_be_unfair for at in results.findings.at):
        found["audit"] = "Every arm is fair to every user at every threshold, so no gap is drawn."
    if not any(row["regret"] for row in rows):
        found["regret"] = "No policy lost any reward."
        if not any(row["unfair"] or row["fallbacks"] for row in rows):
            found["comparison"] = f"No policy lost any reward, or was unfair at τ = {tau:g}."
    if unfair == {0}:
        found["unfair"] = f"No policy was unfair in any round at τ = {tau:g}."
    elif len(unfair) == 1 < len(rows):
        found["unfair"] = (
            f"At τ = {tau:g}, every policy {_was(rows[0])} unfair in {number(unfair.pop())} rounds."
        )
    if not any(row["fallbacks"] for row in rows):
        found["fallbacks"] = f"No policy had to fall back in any round at τ = {tau:g}."
    if not any(row["unfair"] for row in results.summary.values()):
        found["price"] = (
            "No policy was unfair at any threshold, so there is no trade between reward and "
            "fairness to draw."
        )
    return found


def policy_table(results: Results, thresholds: Sequence[float]) -> Table:
    """Every score of every policy, with a panel for each of `thresholds`."""
    rows: list[tuple[str, ...]] = []
    for tau in thresholds:
        rows.append((f"τ = {tau:g}",))
        for policy in results.policies:
            row = results.summary[policy, tau]
            rows.append(
                (policy, *(plus_minus(row[score], row[f"{score}_high"]) for score in _SCORES))
            )
    spec, where = results.spec, " on the fitted model" * (not results.knows_truth)
    caption = (
        f"{results.title}: scores{where} after {spec.rounds:,} rounds. "
        f"Means of {spec.trials:,} trials ± 95% intervals."
    )
    return Table(caption, ("Policy", *_SCORES.values()), tuple(rows))


def is_as_fair(row: Scored, rows: Iterable[Scored]) -> bool:
    """Whether it was unfair as rarely as any of `rows`, but for 1% and half a round.

    No test of significance is used here: one ruined trial in thirty would pass it.
    """
    return bool(row["unfair"] <= 1.01 * min(other["unfair"] for other in rows) + 0.5)


def ranks(rows: Sequence[Scored]) -> list[int]:
    """The fairest come first, by regret; then the fairest of the rest. Equals share a rank."""
    found: dict[int, int] = {}
    while left := {place: row for place, row in enumerate(rows) if place not in found}:
        regrets = {p: row["regret"] for p, row in left.items() if is_as_fair(row, left.values())}
        found |= {
            place: len(found) + 1 + sum(other < regret - _ROUNDING for other in regrets.values())
            for place, regret in regrets.items()
        }
    return [found[place] for place in range(len(rows))]


def _ranked(rows: Sequence[Row]) -> list[Row]:
    return [row for _, row in sorted(zip(ranks(rows), rows, strict=True), key=lambda x: x[0])]


def too_close(best: Scored, others: Sequence[Scored], paired: Iterable[Scored]) -> list[Scored]:
    """Those of `others` that the rows of paired.csv do not show to be worse than `best`.

    Worse is a higher regret or, for one that is not as fair, more unfair decisions. The best must
    beat every one of them, so many rivals need no correction (Berger 1982).
    """
    ahead = {
        (row["other"], row["score"])
        for row in paired
        if row["policy"] == best["policy"]
        and math.isclose(row["tau"], best["tau"], rel_tol=1e-8)
        and row["difference_high"] < -_ROUNDING
    }
    return [
        row
        for row in others
        if (row["policy"], "regret") not in ahead
        and (is_as_fair(row, [best]) or (row["policy"], "unfair") not in ahead)
    ]


def best_policy(results: Results) -> tuple[str, str]:
    """The policy that lost the least, among those that were unfair least often; and why.

    The first part also ends a run, so it holds whatever speaks against the policy.
    """
    tau, spec = results.focus, results.spec
    best, *others = rows = _ranked([results.summary[policy, tau] for policy in results.policies])
    close = too_close(best, others, results.paired) if spec.trials > 1 else []
    faults = _faults(results, best["policy"])
    name = qualified_name(best["policy"], spec, close, faults)
    why = (
        f"At τ = {tau:g} it {_was(best)} unfair in {number(best['unfair'])} of {spec.rounds:,} "
        f"rounds. Of the policies that were as fair, it lost the least reward: "
        f"{number(best['regret'])}."
    )
    if best["unfair_arm"] > best["unfair"] + 0.5:
        why += mixing_sentence(best)
    if best["fallbacks"] > spec.rounds / 2:
        why += " In most rounds it could certify no arm, and those rounds carry no guarantee."
    if others and spec.trials == 1:
        why += " One trial cannot show whether that ranking is luck."
    sound = [row for row in others if is_as_fair(row, rows) and not _faults(results, row["policy"])]
    if faults and sound:
        why += (
            f" The best with no such fault is {sound[0]['policy']}, which lost "
            f"{number(sound[0]['regret'])}."
        )
    if not is_as_fair(greedy := min(rows, key=lambda row: row["regret"]), rows):
        why += greedy_sentence(greedy)
    return name, why


def _was(row: Scored) -> str:
    """The score `unfair` also counts the rounds whose gap the model leaves open."""
    return "was" if row["unfair_certain"] == row["unfair"] else "may have been"


def qualified_name(best: str, study: StudySpec, close: Sequence[Scored], faults: list[str]) -> str:
    """The name of the `best` policy, with all that must be said wherever it is called best."""
    name = best
    if close:
        names = joined([row["policy"] for row in close])
        name += f" ({names} {'is' if len(close) == 1 else 'are'} too close to tell apart)"
    for policy in study.policies:
        if policy.name == best:
            name += ", whose guard allows a mixture of arms that is fair only on average" * _mixes(
                policy
            )
            name += ", with certificates that rest on a prior" * policy.is_bayesian
    return f"{name}, but {joined(faults)}" if faults else name


def mixing_sentence(row: Scored) -> str:
    """What a reader must know before they take a mixing policy for fair."""
    return (
        f" The arm that it drew from its mixture was unfair in {number(row['unfair_arm'])} rounds."
    )


def greedy_sentence(row: Scored) -> str:
    """What a policy gained by being unfair."""
    return (
        f" {row['policy']} lost only {number(row['regret'])}, but {_was(row)} unfair in "
        f"{number(row['unfair'])} rounds."
    )


def favouring(results: Results) -> list[Row]:
    """For each policy whose `policy_gap` is past some τ, its row with the largest such gap."""
    past = [row for row in results.summary.values() if row["policy_gap"] > row["tau"] + TOLERANCE]
    worst: dict[str, Row] = {}
    for row in sorted(past, key=lambda row: -row["policy_gap"]):
        worst.setdefault(row["policy"], row)
    return list(worst.values())


def certificates(results: Results) -> str | None:
    """What they rest on, and which were false. None if no policy gave any."""
    by_basis: dict[tuple[str, str | None], list[str]] = {}
    for policy in results.spec.policies:
        if policy.guard != "none" and not policy.user_class:
            by_basis.setdefault(caveat_of(policy, results.findings.assumptions), []).append(
                policy.name
            )
    broken = [row for policy in results.policies if (row := _most_false(results, policy))]
    if not (by_basis or broken):
        return None
    lines = ["A certificate is a policy's claim that its choice is fair."]
    if broken:
        counts = [
            f"{number(row['false_certificates'])} rounds of a trial for {row['policy']} at "
            f"τ = {row['tau']:g}"
            for row in broken
        ]
        lines[0] += f" Some were false: on average {'; '.join(counts)}."
    elif results.knows_truth:
        lines[0] += " None was false in these trials."
    for (rests_on, warning), names in by_basis.items():
        whose = "These" if len(by_basis) == 1 else f"Those of {joined(names)}"
        lines.append(f"{whose} rest on {rests_on}. {warning or ''}".strip())
    return "\n".join(lines)


def _faults(results: Results, policy: str) -> list[str]:
    """At any threshold, since a reader may choose another than the one that is shown."""
    faults = []
    if row := _most_false(results, policy):
        faults.append(
            f"it certified {number(row['false_certificates'])} unfair rounds per trial at "
            f"τ = {row['tau']:g}"
        )
    past = [row for row in favouring(results) if row["policy"] == policy]
    here = results.summary[policy, results.focus]
    for row in [here] if here["policy_gap"] > here["tau"] + TOLERANCE else past:
        gap = number(row["policy_gap"])
        fault = f"it gave one group {gap} more than another, which is past τ = {row['tau']:g}"
        if not any(at.some_arm_may_be_unfair for at in results.findings.at):
            fault = f"it gave the groups different arms, which changed what one group got by {gap}"
        faults.append(fault)
    return faults


def _most_false(results: Results, policy: str) -> Row | None:
    rows = (row for row in results.summary.values() if row["policy"] == policy)
    worst = max(rows, key=lambda row: row["false_certificates"])
    return worst if worst["false_certificates"] > 0 else None
