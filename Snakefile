# Counterfactually fair causal bandits.
#
#     sources → fetch → binarize → sample → graph → CPTs → separator → compile → audit
#                                                                                  ↓
#                         report ← tables, figures ← aggregate ← simulate (in batches)
#
# config/config.yaml holds the defaults; `--config` and `--configfile` are laid over them.

import time

from fairbandit.runner import launch

STARTED = time.time()
plan = launch.load_plan(config, check=workflow.is_main_process)
step = launch.step_params(plan)


wildcard_constraints:
    study=launch.any_of(plan.variants),
    source=launch.any_of(plan.sources),
    batch=r"\d+",


rule all:
    default_target: True
    input:
        "results/report.html",
        ".snakemake/fairbandit/epoch",
    localrule: True


include: "rules/common.smk"
include: "rules/data.smk"
include: "rules/causal.smk"
include: "rules/bandit.smk"
include: "rules/log.smk"
include: "rules/report.smk"


onstart:
    launch.start()


onsuccess:
    launch.print_summary()


onerror:
    launch.print_errors(since=STARTED)
