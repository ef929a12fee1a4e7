# What the rules share. Each runs one function of `fairbandit.runner.jobs`, which gets the rule's
# files by name, and its params in the file `settings`. Its `notes` hold what it said and made.

from fairbandit.paths import RESOURCES, slug
from fairbandit.runner.launch import RUN
from fairbandit.runner.plan import BINNING, batch_folder
from fairbandit.runner.wiring import memory, minutes
from fairbandit.runner.wiring import Wiring, any_of, by_name, for_each, kernel_digest

wiring = Wiring(plan, workflow, rules, RESULTS)
keys, settings = wiring.keys, wiring.settings

SMALL = {"mem_mb": memory, "runtime": 30}
MODEL = ["users", "sensitive", "arms", "mediators", "reward", "allowed"]
LEARNING = ["learn", "graph", "ahead"]
DRAWS = ["name", "replicate", "seed", "draws"]
TABLE = ["csv", "md", "tex"]


wildcard_constraints:
    study=any_of(plan.studies),


def caption(name):
    return str(RESOURCES / "report" / f"{name}.rst")
