# Tables, figures, the paper's artifacts and the report.


from fairbandit.report.paper.artifacts import files_of, jobs_of, studies_read

FIGURES = ["graph", "audit", "comparison", "regret", "unfair", "fallbacks", "price", "groups"]
PAPER = jobs_of(plan.studies)


def finished(folders):
    """All that the tables and figures read of these variants."""
    files = ["work/graph.npz", "separator.json", "work/audit.npz"]
    files += ["summary.parquet", "curves.parquet", "groups.parquet", "paired.csv"]
    return [
        f"results/{folder}/{file}"
        for folder in folders
        for file in files
        + [f"work/{step}.npz" for step in plan.own_steps(folder) if step != "binarize"]
    ]


def notes():
    """Those of each step that the run has for a study, in their order."""
    steps = {folder: ["binarize"] for folder in plan.data_folders.values()}
    for folder in plan.variants:
        steps[folder] = steps.get(folder, []) + steps_of(folder)
        steps[folder] += ["figures"] * (folder in plan.studies) + ["ablation"] * (folder in ABLATED)
        steps[folder] += ["draw_advice"] * (folder in ADVISED)
        steps[folder] += ["combine_models"] * (folder in RANDOM)
    return [f"results/{folder}/notes/{step}.json" for folder in steps for step in steps[folder]]


def paper_notes(group):
    return (
        f"results/{group}/notes/paper.json"
        if group in plan.studies
        else f"results/work/{group}.json"
    )


def picture(name):
    """As PNG, which `snakemake --report` shows with its caption."""
    return report(f"results/{{study}}/figures/{name}.png", caption(name), category="{study}")


rule figures:
    input:
        results=lambda wildcards: finished([wildcards.study]),
        settings=settings("figures"),
    output:
        svg=expand("results/{{study}}/figures/{name}.svg", name=FIGURES),
        png=[picture(name) for name in FIGURES],
        scores=expand("results/{{study}}/summary.{format}", format=TABLE),
        notes="results/{study}/notes/figures.json",
    log:
        "results/logs/figures/{study}.log",
    wildcard_constraints:
        study=any_of(plan.variants),
    localrule: True
    resources:
        **SMALL,
    params:
        files=by_name,
    shell:
        RUN + " figures {params.files} --log {log:q}"


rule ablation:
    input:
        results=lambda wildcards: finished(plan.folders(wildcards.study)),
        settings=settings("ablation", about=lambda wildcards: plan.folders(wildcards.study)),
    output:
        tables="results/{study}/work/ablation.npz",
        svg="results/{study}/figures/ablation.svg",
        png=picture("ablation"),
        scores=expand("results/{{study}}/ablation.{format}", format=TABLE),
        stability=expand("results/{{study}}/stability.{format}", format=TABLE),
        replicates="results/{study}/replicates.csv",
        notes="results/{study}/notes/ablation.json",
    log:
        "results/logs/ablation/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        files=by_name,
    shell:
        RUN + " ablation {params.files} --log {log:q}"


for group, artifacts in PAPER.items():
    name = f"paper_{group}".replace("-", "_")

    rule:
        name:
            name
        input:
            results=finished(studies_read(artifacts, plan.studies)),
            settings=settings(
                "paper", name, lambda wildcards, of=artifacts: studies_read(of, plan.studies)
            ),
        output:
            artifacts=[
                report(f"results/paper/{file}", caption("paper"), category="Paper")
                for file in files_of(artifacts)
            ],
            notes=paper_notes(group),
        log:
            f"results/logs/paper/{group}.log",
        localrule: True
        resources:
            **SMALL,
        params:
            artifacts=lambda wildcards, artifacts=artifacts: artifacts,
            files=by_name,
        shell:
            RUN + " paper {params.files} --log {log:q}"


rule provenance:
    input:
        own_files=wiring.own_files,
        origins=wiring.downloads(".origin.json"),
        settings=settings("provenance"),
    output:
        provenance="results/provenance.json",
    log:
        "results/logs/provenance.log",
    localrule: True
    resources:
        **SMALL,
    params:
        config=lambda wildcards: plan.config.model_dump(mode="json"),
        checksums=wiring.checksums,
        source_paths=wiring.source_paths,
        files=by_name,
    shell:
        RUN + " provenance {params.files} --log {log:q}"


rule tidy:
    input:
        notes=notes()
        + list(map(paper_notes, PAPER))
        + [f"results/{study}/notes/batch-{number}.json" for study, number in plan.batches],
        settings=settings("tidy", about=lambda wildcards: []),
    output:
        listing="results/files.csv",
    log:
        "results/logs/tidy.log",
    localrule: True
    resources:
        **SMALL,
    params:
        variants=lambda wildcards: {
            folder: [Path(variant).name for variant in plan.folders(study)]
            for study in plan.studies
            for folder in (study, batch_folder(study))
        },
        files=by_name,
    shell:
        RUN + " tidy {params.files} --log {log:q}"


rule page:
    input:
        results=finished(plan.studies),
        figures=expand("results/{study}/figures/{name}.svg", study=plan.studies, name=FIGURES)
        + expand("results/{study}/figures/ablation.svg", study=ABLATED)
        + expand(rules.draw_advice.output.svg, study=ADVISED)
        + expand(rules.combine_models.output.svg, study=RANDOM),
        overviews=expand(rules.combine_models.output.overview, study=RANDOM),
        ablations=expand("results/{study}/work/ablation.npz", study=ABLATED),
        notes=notes(),
        source_notes=wiring.downloads(".notes.json"),
        provenance="results/provenance.json",
        listing="results/files.csv",
        settings=settings("page"),
    output:
        page="results/report.html",
        summary="results/summary.txt",
    log:
        "results/logs/report.log",
    localrule: True
    resources:
        **SMALL,
    params:
        sources=lambda wildcards: {
            study: list(map(slug, plan.downloads([study]))) for study in plan.studies
        },
        files=by_name,
    shell:
        RUN + " page {params.files} --log {log:q}"
