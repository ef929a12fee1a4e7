# From the sample to the graph, its probabilities and its separator.


rule graph:
    input:
        sample="results/{study}/work/sample.npz",
        settings=settings("graph"),
    output:
        graph="results/{study}/work/graph.npz",
        edges="results/{study}/edges.csv",
        notes="results/{study}/notes/graph.json",
    log:
        "results/logs/graph/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys(*LEARNING),
        files=by_name,
    shell:
        RUN + " graph {params.files} --log {log:q}"


rule cpts:
    input:
        sample="results/{study}/work/sample.npz",
        graph="results/{study}/work/graph.npz",
        settings=settings("cpts"),
    output:
        model="results/{study}/work/cpts.npz",
        table="results/{study}/cpts.parquet",
        bif="results/{study}/model.bif",
        notes="results/{study}/notes/cpts.json",
    log:
        "results/logs/cpts/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("smoothing", "reward", *LEARNING),
        files=by_name,
    shell:
        RUN + " cpts {params.files} --log {log:q}"


rule separator:
    input:
        sample="results/{study}/work/sample.npz",
        graph="results/{study}/work/graph.npz",
        settings=settings("separator"),
    output:
        separator="results/{study}/separator.json",
        notes="results/{study}/notes/separator.json",
    log:
        "results/logs/separator/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys(*LEARNING),
        files=by_name,
    shell:
        RUN + " separator {params.files} --log {log:q}"
