# From sources to an offline sample.


def binned(wildcards):
    folder = plan.data_folders.get(wildcards.study)
    return f"results/{folder}/work/data.npz" if folder else []


def sampled_from(wildcards):
    is_scored = "scores" in plan.own_steps(wildcards.study)
    return f"results/{wildcards.study}/work/scores.npz" if is_scored else binned(wildcards)


rule fetch:
    input:
        settings=settings("fetch", about=lambda wildcards: []),
    output:
        file=update("results/sources/{source}/{file}"),
        origin="results/sources/{source}/{file}.origin.json",
        notes="results/sources/{source}/{file}.notes.json",
    log:
        "results/logs/fetch/{source}/{file}.log",
    wildcard_constraints:
        source=any_of(map(slug, plan.sources)),
        file=any_of(Path(place).name for place in plan.downloads(plan.variants).values()),
    localrule: True
    resources:
        mem_mb=500,
        runtime=60,
    params:
        source=wiring.source,
        files=by_name,
    shell:
        RUN + " fetch {params.files} --log {log:q}"


rule binarize:
    input:
        own_files=wiring.own_files,
        downloads=wiring.downloads(),
        origins=wiring.downloads(".origin.json"),
        settings=settings("binarize"),
    output:
        data="results/{study}/work/data.npz",
        # A fault deep in a large or downloaded file shows only here, and must cost no result.
        user_counts=update("results/{study}/users.parquet"),
        item_counts=update("results/{study}/items.parquet"),
        arms=update("results/{study}/arms.csv"),
        notes="results/{study}/notes/binarize.json",
    log:
        "results/logs/binarize/{study}.log",
    wildcard_constraints:
        study=any_of(plan.variants),
    localrule: True
    resources:
        **SMALL,
    params:
        **keys(*BINNING),
        checksums=wiring.checksums,
        source_paths=wiring.source_paths,
        files=by_name,
    shell:
        RUN + " binarize {params.files} --log {log:q}"


rule sample:
    input:
        data=sampled_from,
        own_files=wiring.own_files,
        settings=settings("sample"),
    output:
        sample="results/{study}/work/sample.npz",
        table="results/{study}/sample.parquet",
        notes="results/{study}/notes/sample.json",
    log:
        "results/logs/sample/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("sample", "online", "ahead", "graph", *MODEL, *DRAWS),
        checksums=wiring.checksums,
        files=by_name,
    shell:
        RUN + " sample {params.files} --log {log:q}"


rule counts:
    """Not part of a run. `make counts` copies its output into resources/counts."""
    input:
        downloads=wiring.downloads(),
        origins=wiring.downloads(".origin.json"),
        settings=settings("counts"),
    output:
        counts=[f"results/counts/{slug(name)}.json" for name in plan.sources],
    log:
        "results/logs/counts.log",
    localrule: True
    resources:
        **SMALL,
    params:
        addresses=lambda wildcards: plan.config.model_dump(mode="json")["sources"],
        checksums=wiring.checksums,
        source_paths=wiring.source_paths,
        files=by_name,
    shell:
        RUN + " counts {params.files} --log {log:q}"
