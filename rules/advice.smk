# What a log recommends.


rule compare:
    input:
        sample="results/{study}/work/sample.npz",
        problem="results/{study}/work/problem.npz",
        findings="results/{study}/work/audit.npz",
        evidence="results/{study}/work/verdict.npz",
        summary="results/{study}/summary.parquet",
        groups="results/{study}/groups.parquet",
        settings=settings("compare"),
    output:
        comparison="results/{study}/work/compare.npz",
        table="results/{study}/comparison.csv",
        recommendation=report(
            "results/{study}/recommendation.csv", caption("recommendation"), category="{study}"
        ),
        notes="results/{study}/notes/compare.json",
    log:
        "results/logs/compare/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("policies", *DRAWS),
        files=by_name,
    shell:
        RUN + " compare {params.files} --log {log:q}"
