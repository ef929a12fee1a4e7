# What only a log needs: a verdict with uncertainty, and a recommendation.


rule verdict:
    input:
        work("sample", "cpts", "audit"),
    output:
        work("verdict"),
        report("results/{study}/verdict.csv", caption("verdict"), category="{study}"),
        "results/{study}/gaps.csv",
        "results/{study}/by_group_and_arm.csv",
        "results/{study}/profile_gaps.parquet",
    log:
        "results/logs/verdict/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("verdict"),
    shell:
        launch.SHELL


rule compare:
    input:
        work("sample", "problem", "audit", "verdict"),
        "results/{study}/summary.parquet",
        "results/{study}/groups.parquet",
    output:
        work("compare"),
        "results/{study}/comparison.csv",
        report("results/{study}/recommendation.csv", caption("recommendation"), category="{study}"),
    log:
        "results/logs/compare/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("compare"),
    shell:
        launch.SHELL
