# A study's variants and replicates go through the same steps as the study. Starting Python costs
# more than most of those, so each step runs for a group of variants in one job.

EVERY_KIND = ["sample", "graph", "cpts", "separator", "compile", "audit", "aggregate"]


def steps_of(folder):
    own = [step for step in plan.own_steps(folder) if step != "binarize"]
    return EVERY_KIND + own


for number, folders in enumerate(plan.shared_jobs):
    study = plan.variants[folders[0]].spec.name
    for step in steps_of(folders[0]):

        rule:
            name:
                f"{step}_variants_{number}"
            input:
                **for_each(folders, getattr(rules, step), "input"),
                # So that forcing a step of the study forces it for the variants too.
                after=[f"results/{study}/notes/{step}.json"] * (step in steps_of(study)),
            output:
                **for_each(folders, getattr(rules, step), "output"),
            log:
                f"results/logs/{step}/{study}/variants-{number}.log",
            localrule: True
            resources:
                **SMALL,
            params:
                step=step,
                files=by_name,
            shell:
                RUN + " {params.step} {params.files} --log {log:q}"


RANDOM = [study for study in plan.studies if plan.combined_by(study) == "combine_models"]
ABLATED = [study for study in plan.studies if study not in RANDOM and plan.families[study][1:]]
GROWTH = ["regret-by-cells", "regret-by-round"]


rule combine_models:
    input:
        results=lambda wildcards: finished(plan.folders(wildcards.study)),
        settings=settings("combine_models", about=lambda wildcards: plan.folders(wildcards.study)),
    output:
        models="results/{study}/models.parquet",
        ranks=expand("results/{{study}}/ranks.{format}", format=TABLE),
        slopes=expand("results/{{study}}/slopes.{format}", format=TABLE),
        paired="results/{study}/paired_models.csv",
        svg=expand("results/{{study}}/figures/{name}.svg", name=GROWTH),
        png=[
            report(f"results/{{study}}/figures/{name}.png", caption(name), category="{study}")
            for name in GROWTH
        ],
        overview="results/{study}/work/overview.npz",
        notes="results/{study}/notes/combine_models.json",
    log:
        "results/logs/combine_models/{study}.log",
    wildcard_constraints:
        study=any_of(RANDOM),
    localrule: True
    resources:
        **SMALL,
    params:
        files=by_name,
    shell:
        RUN + " combine_models {params.files} --log {log:q}"
