# Compile, audit, simulate and aggregate.


def batches(wildcards):
    count = len(plan.batches(wildcards.study))
    return work(*(f"batch-{batch}" for batch in range(count)), study=wildcards.study)


rule compile:
    input:
        work("sample", "cpts", "separator"),
    output:
        work("problem"),
    log:
        "results/logs/compile/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("compile"),
    shell:
        launch.SHELL


rule audit:
    input:
        work("sample", "cpts", "problem"),
    output:
        work("audit"),
        "results/{study}/audit.parquet",
        "results/{study}/fairness.csv",
    log:
        "results/logs/audit/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("audit"),
    shell:
        launch.SHELL


rule kernels:
    input:
        EPOCH,
    output:
        "results/work/kernels.npz",
    log:
        "results/logs/kernels.log",
    priority: 1
    localrule: True
    resources:
        **SMALL,
    params:
        **step("kernels"),
    shell:
        launch.SHELL


rule simulate:
    """Stores its blocks of trials in results/{study}/blocks, and skips those already there.
    They are not declared as outputs, since Snakemake would delete them before each rerun."""
    input:
        work("problem", "audit"),
        # Not `ancient`: Snakemake would then miss a changed digest whenever this is remade.
        "results/work/kernels.npz",
    output:
        work("batch-{batch}"),
    log:
        "results/logs/simulate/{study}/{batch}.log",
    resources:
        mem_mb=memory,
        runtime=lambda wildcards: needs.batch_minutes(plan, wildcards.study, int(wildcards.batch)),
    params:
        **step("simulate"),
    shell:
        launch.SHELL


rule aggregate:
    input:
        batches,
        work("problem", "audit"),
    output:
        work("aggregate"),
        "results/{study}/trials.parquet",
        "results/{study}/curves.parquet",
        "results/{study}/summary.parquet",
        "results/{study}/groups.parquet",
    log:
        "results/logs/aggregate/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("aggregate"),
    shell:
        launch.SHELL
