"""What the report says of the simulated policies: which did best, and how far to trust them."""

from fairbandit.bandit.basis import basis_of
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.report.ranking import is_as_fair, ranks, too_close
from fairbandit.report.results import Results, Row
from fairbandit.report.text import joined, number


def best_policy(results: Results) -> str:
    """The least regret among the policies that were unfair least often.

    Its first sentence also ends a run, so that holds whatever speaks against the policy.
    """
    tau, spec = results.focus, results.spec
    rows = [results.summary[policy, tau] for policy in results.policies]
    best, *others = (
        row for _, row in sorted(zip(ranks(rows), rows, strict=True), key=lambda x: x[0])
    )
    close = too_close(best, others, results.paired) if spec.trials > 1 else []
    text: str = best["policy"]
    if close:
        names = joined([row["policy"] for row in close])
        text += f" ({names} {'is' if len(close) == 1 else 'are'} too close to tell apart)"
    if faults := _faults(results, best["policy"]):
        text += f", but {' and '.join(faults)}"
    text += (
        f". At τ = {tau:g} it made {number(best['unfair'])} unfair decisions in {spec.rounds:,} "
        f"rounds, and lost the least reward of those that were as fair (regret "
        f"{number(best['regret'])})."
    )
    if best["unfair_arm"] > best["unfair"] + 0.5:
        text += (
            " It is fair on average over a mixture of arms; "
            f"the arm drawn was unfair {number(best['unfair_arm'])} times."
        )
    if best["fallbacks"] > spec.rounds / 2:
        text += " Most of its rounds were fallbacks, which carry no certificate."
    if others and spec.trials == 1:
        text += " One trial cannot show whether that ranking is luck."
    sound = [row for row in others if is_as_fair(row, rows) and not _faults(results, row["policy"])]
    if faults and sound:
        text += (
            f" The best with no such fault is {sound[0]['policy']} ({number(sound[0]['regret'])})."
        )
    greedy = min(rows, key=lambda row: row["regret"])
    if not is_as_fair(greedy, rows):
        text += (
            f" {greedy['policy']} lost less ({number(greedy['regret'])}), with "
            f"{number(greedy['unfair'])} unfair decisions."
        )
    return text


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
            by_basis.setdefault(basis_of(policy, results.findings.grounds), []).append(policy.name)
    sentences = []
    for (rests_on, warning), names in by_basis.items():
        whose = "They" if len(by_basis) == 1 else f"Those of {joined(names)}"
        sentences += [f"{whose} rest on {rests_on}.", *filter(None, [warning])]
    broken = [row for policy in results.policies if (row := _most_false(results, policy))]
    if broken:
        counts = [
            f"{row['policy']} {number(row['false_certificates'])} at τ = {row['tau']:g}"
            for row in broken
        ]
        sentences.append(f"Some were false. Rounds per trial: {'; '.join(counts)}.")
    elif sentences and results.knows_truth:
        sentences.append("None was false in these trials.")
    return " ".join(sentences) or None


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
        faults.append(
            f"it gave one group {number(row['policy_gap'])} more than another, which is past "
            f"τ = {row['tau']:g}"
        )
    return faults


def _most_false(results: Results, policy: str) -> Row | None:
    rows = (row for row in results.summary.values() if row["policy"] == policy)
    worst = max(rows, key=lambda row: row["false_certificates"])
    return worst if worst["false_certificates"] > 0 else None
