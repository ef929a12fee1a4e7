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
