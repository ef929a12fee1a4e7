# A log's verdict, from its rows alone.


rule scores:
    input:
        data=binned,
        settings=settings("scores"),
    output:
        scores="results/{study}/work/scores.npz",
        notes="results/{study}/notes/scores.json",
    log:
        "results/logs/scores/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("control", "criterion", "ahead", "allowed", "known_before"),
        **keys("graph", "seed", "replicate"),
        files=by_name,
    shell:
        RUN + " scores {params.files} --log {log:q}"


rule verdict:
    input:
        scores="results/{study}/work/scores.npz",
        settings=settings("verdict"),
    output:
        result="results/{study}/work/verdict.npz",
        verdict=report("results/{study}/verdict.csv", caption("verdict"), category="{study}"),
        gaps="results/{study}/gaps.csv",
        logged_gaps="results/{study}/logged_gaps.csv",
        disparities="results/{study}/disparities.csv",
        explanation="results/{study}/explanation.csv",
        subgroups="results/{study}/subgroups.csv",
        by_group_and_arm="results/{study}/by_group_and_arm.csv",
        profile_gaps="results/{study}/profile_gaps.parquet",
        notes="results/{study}/notes/verdict.json",
    log:
        "results/logs/verdict/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("thresholds", "min_ratio", "monitor", "graph", "seed", "replicate"),
        files=by_name,
    shell:
        RUN + " verdict {params.files} --log {log:q}"
