"""Sizes past which a study is refused, before anything that large is allocated."""

from typing import NamedTuple

from fairbandit.errors import FairbanditError


class Limit(NamedTuple):
    what: str
    most: int
    cure: str

    def check(self, size: int, where: str) -> None:
        if size > self.most:
            raise FairbanditError(
                f"{where} needs {size:,} {self.what}; the limit is {self.most:,}. {self.cure}"
            )


_COARSER = "Use fewer features, or fewer levels for each."

PROFILES = Limit("profiles", 2**18, _COARSER)
PAIRS = Limit("profiles × arms × other groups", 2**23, _COARSER)
GAPS = Limit("groups × other groups × arms", 2**23, "Merge some groups, or some arms.")
CELLS = Limit("cells", 2**22, _COARSER)
INFERENCE = Limit(
    "entries in one table of exact inference",
    2**25,
    "Choose a reward with fewer ancestors, or name more of them as users or arms.",
)
OUTCOMES = Limit("stored probabilities", 2**26, _COARSER)
_NOT_BAYES = "Use fewer features or levels, or a policy such as f-ts-robust."
BAYES_FEATURES = Limit("user and arm features", 14, _NOT_BAYES)
BAYES_PAIRS = Limit("combinations of the user and arm features", 2**20, _NOT_BAYES)
FORMULA = Limit("characters", 10_000, "Move part of it into a mediator or a table.")
UNPACKED = Limit("bytes when unpacked", 8 * 2**30, "Unpack it yourself, or use a sample of it.")
SAMPLE = Limit("sampled values (rows × variables)", 2**28, "Use a smaller sample.")
COUNTED = Limit(
    "values (users × columns)",
    3 * 10**8,
    "Each user is analysed as a row. Use a shorter period, or a random sample of the users.",
)
SEARCH = {
    "pc": Limit("variables in PC", 250, "Give the graph as `graph.edges`, or use fewer variables."),
    "ges": Limit("variables in GES", 60, "Use `graph.method: pc`, or fewer variables."),
}
VARIANTS = Limit("variants (values × replicates)", 1_000, "Vary fewer values at a time.")
TRIALS = Limit("trials (of all variants together)", 10**6, "Use fewer trials.")
ROUNDS = Limit("rounds in a trial", 10**9, "Use fewer rounds.")
PLAYED = Limit("rounds in all (trials × rounds × variants)", 10**11, "Use fewer trials or rounds.")
YAML_BYTES = Limit("bytes", 2**24, "Is it a study or a config, and not a table of data?")
DEPTH = Limit("levels of nesting", 50, "Does an alias refer to itself?")
VALUES = Limit("values once its aliases are written out", 10**6, "Use fewer aliases.")
_NOT_SAVED = "Was it written by `Policy.save`?"
SAVED_POLICY = Limit("bytes", 2**32, _NOT_SAVED)
SAVED_HEADER = Limit("bytes for its header", 2**26, _NOT_SAVED)
SAVED_PACKED = Limit(
    "bytes when unpacked", 2**28, "Load it as `Policy.save` wrote it, uncompressed."
)
RULES_SEARCH = Limit("sums over pairs of questions", 2**27, "List fewer features, or merge groups.")
RULES_FILE = Limit("bytes", 2**24, "Is it a file of rules?")
