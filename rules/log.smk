# A log's verdict, with uncertainty.


rule verdict:
    input:
        sample="results/{study}/work/sample.npz",
        model="results/{study}/work/cpts.npz",
        findings="results/{study}/work/audit.npz",
        settings=settings("verdict"),
    output:
        evidence="results/{study}/work/verdict.npz",
        verdict=report("results/{study}/verdict.csv", caption("verdict"), category="{study}"),
        gaps="results/{study}/gaps.csv",
        by_group_and_arm="results/{study}/by_group_and_arm.csv",
        profile_gaps="results/{study}/profile_gaps.parquet",
        notes="results/{study}/notes/verdict.json",
    log:
        "results/logs/verdict/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("control", *LEARNING),
        files=by_name,
    shell:
        RUN + " verdict {params.files} --log {log:q}"
