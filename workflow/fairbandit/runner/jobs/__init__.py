"""The jobs that the rules start, with a module for each stage of the workflow.

The job of the step `graph` is the function `run_graph`. It reads the rule's inputs, calls the
library and writes the rule's outputs. If there is a `preload_graph`, it is called once before the
step's jobs are forked.

A step is rerun when its module changes, or anything that the module imports. So steps share a
module only if they import much the same: an edit to a figure must not rerun any trial.
"""

STEPS = {
    "sources": ("fetch",),
    "data": ("binarize", "sample", "counts"),
    "causal": ("graph", "cpts", "separator"),
    "bandit": ("compile", "audit", "aggregate"),
    "simulate": ("simulate",),
    "log": ("scores", "verdict"),
    "policy_learning": ("recommend", "compare"),
    "figures": ("figures", "draw_advice", "ablation", "combine_models", "paper"),
    "report": ("provenance", "tidy", "page"),
}


def module_of_step(step: str) -> str:
    """The full name of the module that holds the job of `step`."""
    return next(f"{__name__}.{stage}" for stage, steps in STEPS.items() if step in steps)
