# A target for each stage, as in `snakemake --cores 8 graphs`. Any result file is one too.


def made_by(rule, folders=plan.variants):
    return expand(rule.output, study=folders)


LOGS = [folder for folder in plan.variants if "verdict" in plan.own_steps(folder)]


rule downloads:
    """Fetch the sources."""
    input:
        wiring.downloads(),
    localrule: True


rule binarized:
    """Bin the data."""
    input:
        made_by(rules.binarize, sorted(set(plan.data_folders.values()))),
    localrule: True


rule samples:
    """Draw the offline samples."""
    input:
        made_by(rules.sample),
    localrule: True


rule graphs:
    """Learn the graphs."""
    input:
        made_by(rules.graph),
    localrule: True


rule models:
    """Estimate the probabilities."""
    input:
        made_by(rules.cpts),
    localrule: True


rule separators:
    """Find the separators."""
    input:
        made_by(rules.separator),
    localrule: True


rule problems:
    """Compile the environments and beliefs."""
    input:
        made_by(rules.compile),
    localrule: True


rule audits:
    """Audit the models."""
    input:
        made_by(rules.audit),
    localrule: True


rule trials:
    """Simulate the policies."""
    input:
        made_by(rules.aggregate),
    localrule: True


rule verdicts:
    """Judge the logs."""
    input:
        made_by(rules.verdict, LOGS),
    localrule: True


rule recommendations:
    """Say what the logs recommend."""
    input:
        made_by(rules.recommend, LOGS),
        made_by(rules.compare, LOGS),
    localrule: True


rule plots:
    """Draw the figures."""
    input:
        made_by(rules.figures, plan.studies),
        made_by(rules.draw_advice, ADVISED),
        made_by(rules.ablation, ABLATED),
        made_by(rules.combine_models, RANDOM),
    localrule: True


rule paper:
    """Regenerate the paper's tables and figures."""
    input:
        [f"results/paper/{file}" for artifacts in PAPER.values() for file in files_of(artifacts)],
    localrule: True
