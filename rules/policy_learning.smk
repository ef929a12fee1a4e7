# What a log recommends.


rule recommend:
    input:
        scores="results/{study}/work/scores.npz",
        result="results/{study}/work/verdict.npz",
        settings=settings("recommend"),
    output:
        learned="results/{study}/work/recommend.npz",
        recommended="results/{study}/rules.json",
        fair="results/{study}/fair_rules.json",
        table="results/{study}/fair_rules.csv",
        notes="results/{study}/notes/recommend.json",
    log:
        "results/logs/recommend/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("recommend", "min_ratio", "name", "seed"),
        files=by_name,
    shell:
        RUN + " recommend {params.files} --log {log:q}"


rule compare:
    input:
        sample="results/{study}/work/sample.npz",
        problem="results/{study}/work/problem.npz",
        findings="results/{study}/work/audit.npz",
        result="results/{study}/work/verdict.npz",
        scores="results/{study}/work/scores.npz",
        learned="results/{study}/work/recommend.npz",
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
        **keys("policies", "seed", "replicate"),
        files=by_name,
    shell:
        RUN + " compare {params.files} --log {log:q}"


ADVICE_FIGURES = ["rules", "fair_rules"]
ADVISED = [study for study in plan.studies if "recommend" in plan.own_steps(study)]


rule draw_advice:
    input:
        learned="results/{study}/work/recommend.npz",
        result="results/{study}/work/verdict.npz",
        settings=settings("draw_advice"),
    output:
        svg=expand("results/{{study}}/figures/{name}.svg", name=ADVICE_FIGURES),
        png=[
            report(f"results/{{study}}/figures/{name}.png", caption(name), category="{study}")
            for name in ADVICE_FIGURES
        ],
        notes="results/{study}/notes/draw_advice.json",
    log:
        "results/logs/draw_advice/{study}.log",
    localrule: True
    resources:
        **SMALL,
    params:
        **keys("name"),
        files=by_name,
    shell:
        RUN + " draw_advice {params.files} --log {log:q}"
