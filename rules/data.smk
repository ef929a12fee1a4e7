# From sources to an offline sample.


rule fetch:
    input:
        EPOCH,
    output:
        work("fetched", study="sources/{source}"),
    log:
        "results/logs/fetch/{source}.log",
    localrule: True
    resources:
        mem_mb=500,
        runtime=60,
    params:
        **step("fetch"),
    shell:
        launch.SHELL


rule binarize:
    input:
        EPOCH,
        lambda wildcards: fetched(wildcards.study),
    output:
        work("data"),
        # A fault deep in a large or downloaded file shows only here, and must cost no result.
        update("results/{study}/arms.csv"),
    log:
        "results/logs/binarize/{study}.log",
    localrule: True
    resources:
        mem_mb=lambda wildcards: needs.data_memory(plan, wildcards.study),
        runtime=30,
    params:
        **step("binarize"),
    shell:
        launch.SHELL


rule sample:
    input:
        EPOCH,
        lambda wildcards: data(wildcards.study),
    output:
        work("sample"),
    log:
        "results/logs/sample/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("sample"),
    shell:
        launch.SHELL


rule counts:
    """Not part of a run. `make counts` copies its output into resources/counts."""
    input:
        [file for study in plan.variants for file in fetched(study)],
    output:
        [f"results/counts/{key}.json" for key in plan.sources],
    log:
        "results/logs/counts.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("counts"),
    shell:
        launch.SHELL
