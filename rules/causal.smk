# From the sample to the graph, its probabilities and its separator.


rule graph:
    input:
        work("sample"),
    output:
        work("graph"),
        "results/{study}/edges.csv",
    log:
        "results/logs/graph/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("graph"),
    shell:
        launch.SHELL


rule cpts:
    input:
        work("sample", "graph"),
    output:
        work("cpts"),
        "results/{study}/cpts.parquet",
        "results/{study}/model.bif",
    log:
        "results/logs/cpts/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("cpts"),
    shell:
        launch.SHELL


rule separator:
    input:
        work("sample", "graph"),
    output:
        work("separator"),
        "results/{study}/separator.json",
    log:
        "results/logs/separator/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **step("separator"),
    shell:
        launch.SHELL
