"""What a policy does, in words, from its four choices."""

from fairbandit.config.policy import PolicySpec

_CELLS = {
    "auto": "each cell of the separator or of the direct causes of the reward, whichever promises "
    "less regret",
    "arm": "each arm",
    "context": "each kind of user and arm",
    "parents": "each combination of the reward's direct causes",
    "separator": "each cell of the separator",
}
_INDICES = {
    "ucb": "Learns a mean reward for {cells}, and plays the arm that could be best.",
    "thompson": "Learns a mean reward for {cells}, and plays an arm as often as it may be best.",
    "linear": "Fits a linear model for each arm, and plays the arm that could be best.",
    "fair-linear": "Fits a linear model for each arm, and favours arms that even out the groups.",
}
_INTERVALS = {
    "paper": "It assumes a noise of 1, as the paper does, and so explores for long.",
    "calibrated": "It uses the study's own noise scale.",
}
_GUARDS = {
    "none": "It has no guard.",
    "printed": "It plays only arms that the paper's bound certifies as fair.",
    "tight": "It plays only arms that it can certify as fair.",
    "mixing": "It mixes a certified arm with one that is not, so that the mixture is fair.",
    "careful": "It mixes in an arm without a certificate only while that arm may yet get one.",
}


def describe_policy(policy: PolicySpec) -> str:
    if policy.user_class:
        sentences = [f"Your own class, {policy.user_class.rpartition(':')[2]}."]
    elif policy.index == "uniform":
        sentences = ["Plays every arm equally often."]
    else:
        index = _INDICES[policy.index].format(cells=_CELLS[policy.cells])
        sentences = [index, _INTERVALS[policy.intervals], _GUARDS[policy.guard]]
    sentences += ["It bounds each gap as a whole."] * policy.joint
    sentences += ["Its certificates take nothing that was learned for true."] * policy.robust
    sentences += ["It starts from the offline sample."] * policy.warm
    return " ".join(sentences)
