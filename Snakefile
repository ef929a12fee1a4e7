# Counterfactually fair causal bandits.
#
#     fetch → binarize → sample → graph → cpts, separator → compile → audit
#                                                                       ↓
#                    page ← figures, paper, ablation ← aggregate ← simulate (in batches)
#
# config/config.yaml holds the defaults; `--config` and `--configfile` are laid over them.

from pathlib import Path

from fairbandit.runner import launch
from fairbandit.runner.terminal import Terminal

RESULTS = Path(workflow.modifier.path_modifier.replace_prefix("results"))
plan = launch.load_plan(config, workflow, RESULTS)


include: "rules/common.smk"
include: "rules/data.smk"
include: "rules/causal.smk"
include: "rules/bandit.smk"
include: "rules/log.smk"
include: "rules/policy_learning.smk"
include: "rules/variants.smk"
include: "rules/report.smk"
include: "rules/targets.smk"


rule all:
    default_target: True
    input:
        rules.page.output,
        rules.binarized.input,
        rules.samples.input,
        rules.graphs.input,
        rules.models.input,
        rules.audits.input,
        rules.trials.input,
        rules.verdicts.input,
        rules.recommendations.input,
        rules.plots.input,
        rules.paper.input,
    localrule: True


# As a module, it leaves the terminal to the workflow that uses it.
if workflow.is_main_process and workflow.modifier.is_main_snakefile():
    terminal = Terminal(workflow, RESULTS)

    onstart:
        launch.refuse_to_share_the_folder()

    onsuccess:
        terminal.answer()
