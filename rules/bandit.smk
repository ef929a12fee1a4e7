# Compile, audit, simulate and aggregate.


def of_batch(file):
    return lambda wildcards: [f"results/{folder}/{file}" for folder in wiring.folders(wildcards)]


def batches(wildcards):
    return [f"results/{study}/batches/{n}.parquet" for study, n in plan.batches_of[wildcards.study]]


rule compile:
    input:
        sample="results/{study}/work/sample.npz",
        model="results/{study}/work/cpts.npz",
        separator="results/{study}/separator.json",
        settings=settings("compile"),
    output:
        problem="results/{study}/work/problem.npz",
        notes="results/{study}/notes/compile.json",
    log:
        "results/logs/compile/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("safe", "control", "reward", *LEARNING, *DRAWS),
        files=by_name,
    shell:
        RUN + " compile {params.files} --log {log:q}"


rule audit:
    input:
        sample="results/{study}/work/sample.npz",
        model="results/{study}/work/cpts.npz",
        problem="results/{study}/work/problem.npz",
        settings=settings("audit"),
    output:
        findings="results/{study}/work/audit.npz",
        table="results/{study}/audit.parquet",
        fairness="results/{study}/fairness.csv",
        notes="results/{study}/notes/audit.json",
    log:
        "results/logs/audit/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("thresholds", *LEARNING),
        files=by_name,
    shell:
        RUN + " audit {params.files} --log {log:q}"


rule block_cache:
    """Where `simulate` keeps finished blocks of trials from one run to the next. It is not that
    rule's output, which Snakemake would delete before each rerun."""
    output:
        cache=directory("results/{study}/blocks"),
    log:
        "results/logs/block_cache/{study}.log",
    wildcard_constraints:
        study=any_of(map(batch_folder, plan.studies)),
    localrule: True
    shell:
        "mkdir -p {output.cache:q} 2> {log:q}"


rule simulate:
    input:
        problems=of_batch("work/problem.npz"),
        findings=of_batch("work/audit.npz"),
        cache=wiring.block_cache,
        settings=settings("simulate"),
    output:
        batch="results/{study}/batches/{batch}.parquet",
        notes="results/{study}/notes/batch-{batch}.json",
    log:
        "results/logs/simulate/{study}/{batch}.log",
    wildcard_constraints:
        study=any_of(map(batch_folder, plan.studies)),
        batch=r"\d+",
    resources:
        mem_mb=memory,
        runtime=lambda wildcards: minutes(plan.batches[wildcards.study, wildcards.batch]),
    params:
        **keys("rounds", "policies", *DRAWS),
        blocks=wiring.blocks,
        kernel=kernel_digest(),
        files=by_name,
    shell:
        RUN + " simulate {params.files} --log {log:q}"


rule aggregate:
    input:
        batches=batches,
        findings="results/{study}/work/audit.npz",
        settings=settings("aggregate"),
    output:
        trials="results/{study}/trials.parquet",
        curves="results/{study}/curves.parquet",
        summary="results/{study}/summary.parquet",
        groups="results/{study}/groups.parquet",
        paired="results/{study}/paired.csv",
        notes="results/{study}/notes/aggregate.json",
    log:
        "results/logs/aggregate/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("trials", "rounds", "thresholds", "policies"),
        files=by_name,
    shell:
        RUN + " aggregate {params.files} --log {log:q}"
