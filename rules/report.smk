# Tables, figures, the paper's artifacts and the report.

from fairbandit.report.artifacts import buildable, files_of

PAPER = files_of(buildable(plan.studies))


def figures(names, study="{study}"):
    return [f"results/{study}/figures/{name}.svg" for name in names]


def pictures(names):
    """The same figures as PNG, which `snakemake --report` shows with their captions."""
    files = {name: f"results/{{study}}/figures/{name}.png" for name in names}
    return [report(file, caption(name), category="{study}") for name, file in files.items()]


def family(study):
    return [file for variant in plan.families[study] for file in finished(variant.folder)]


def shown(study):
    """All that the report reads of a study."""
    files = fetched(study) + family(study) + work("figures", study=study) + figures(FIGURES, study)
    if len(plan.families[study]) > 1:
        files += work("ablation", study=study) + figures(["ablation"], study)
    return files


rule figures:
    input:
        lambda wildcards: finished(wildcards.study),
    output:
        work("figures"),
        figures(FIGURES),
        pictures(FIGURES),
        [f"results/{{study}}/summary.{extension}" for extension in TABLE],
    log:
        "results/logs/figures/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("figures"),
    shell:
        launch.SHELL


rule ablation:
    input:
        lambda wildcards: family(wildcards.study),
    output:
        work("ablation"),
        figures(["ablation"]),
        pictures(["ablation"]),
        [f"results/{{study}}/ablation.{extension}" for extension in TABLE],
        [f"results/{{study}}/stability.{extension}" for extension in TABLE],
        "results/{study}/replicates.csv",
    log:
        "results/logs/ablation/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("ablation"),
    shell:
        launch.SHELL


rule paper:
    input:
        [file for study in plan.studies for file in finished(study)],
    output:
        "results/work/paper.npz",
        [report(f"results/paper/{file}", caption("paper"), category="Paper") for file in PAPER],
    log:
        "results/logs/paper.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("paper"),
    shell:
        launch.SHELL


rule provenance:
    input:
        [file for study in plan.variants for file in fetched(study) + data(study)],
        [file for study in plan.variants for file in work("sample", study=study)],
    output:
        "results/provenance.json",
    log:
        "results/logs/provenance.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("provenance"),
    shell:
        launch.SHELL


rule page:
    input:
        [file for study in plan.studies for file in shown(study)],
        ["results/work/paper.npz"] if PAPER else [],
        "results/provenance.json",
    output:
        "results/report.html",
        "results/summary.txt",
    log:
        "results/logs/report.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("report"),
    shell:
        launch.SHELL
