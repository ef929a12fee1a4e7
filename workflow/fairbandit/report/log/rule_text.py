"""Rules as sentences."""

import math
from collections.abc import Callable

from fairbandit.causal.model import describe
from fairbandit.errors import listing
from fairbandit.policy_learning.rules import Bounded, Rule, RuleList, RulesFile


def instructions(document: RulesFile, gain: Callable[[Bounded], str] | None = None) -> list[str]:
    """A line for each rule; with its share and its gain, if there is a way to say a `gain`."""
    # A lone arm comes first, since one line says it.
    trees = sorted(document.trees, key=lambda tree: len(tree.rules) > 1)
    lines: list[str] = []
    for tree in trees:
        users = "the rest" if lines else f"{_percent(tree.chance)} of users, drawn at random"
        figures = [_figures(rule, tree, document, gain) if gain else "" for rule in tree.rules]
        orders = [_order(rule, tree, document) for rule in tree.rules]
        said = [f"{order}{figure}." for order, figure in zip(orders, figures, strict=True)]
        if len(trees) == 1:
            lines += said
        elif len(tree.rules) == 1:
            lines.append(f"Send {describe(tree.rules[0].arm)} to {users}{figures[0]}.")
        else:
            lines += [f"For {users}:", *(f"  {line}" for line in said)]
    return lines


def sentences(document: RulesFile) -> list[str]:
    lines = instructions(document, lambda gain: f"{shown(gain)} each")
    if fairness := document.fairness:
        claim = "Certified" if fairness.certified else "Not certified"
        lines.append(
            f"{claim} fair at τ = {fairness.tau:g}: the widest gap between the groups' benefits "
            f"is {shown(fairness.gap)}."
        )
        lines += uncovered(document)
    return lines


def uncovered(document: RulesFile) -> list[str]:
    names = document.fairness.uncovered if document.fairness else ()
    return [f"That leaves out {listing(names, 5)}, for want of rows."] if names else []


def whom(rule: Rule, tree: RuleList, document: RulesFile) -> str:
    """The users that a rule is for: `V4 = 2 and V5 is not 2`, `everyone else` or `everyone`."""
    tests = (
        test.describe(has_empty=document.features[test.feature].seen_empty) for test in rule.when
    )
    return " and ".join(tests) or ("everyone else" if len(tree.rules) > 1 else "everyone")


def shown(found: Bounded) -> str:
    """With as many digits as the interval supports."""
    if not (width := found.high - found.low) > 0:
        return f"{found.value:.3g}"
    decimals = max(0, 1 - math.floor(math.log10(width)))
    value, low, high = (
        f"{round(number, decimals) + 0.0:,.{decimals}f}".replace("-", "−")
        for number in (found.value, found.low, found.high)
    )
    return f"{value} ({low} to {high})"


def _order(rule: Rule, tree: RuleList, document: RulesFile) -> str:
    if not rule.arm:
        return "The log has no arms, so there is nothing to choose"
    users, arm = whom(rule, tree, document), describe(rule.arm)
    return f"If {users}, send {arm}" if rule.when else f"Send {arm} to {users}"


def _figures(
    rule: Rule, tree: RuleList, document: RulesFile, gain: Callable[[Bounded], str]
) -> str:
    facts = []
    if rule.share is not None and len(tree.rules) > 1:
        facts.append(f"{_percent(rule.share)} of {'them' if tree.chance < 1 else 'users'}")
    if rule.gain:
        facts.append(f"a gain of {gain(rule.gain)} over {document.gain_over}")
    return f": {', '.join(facts)}" if facts else ""


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.02 < share < 0.98 else f"{share * 100:.3g}%"
