# Names of files that several rules share.

from fairbandit.runner import resources as needs
from fairbandit.paths import RESOURCES

EPOCH = ".snakemake/fairbandit/epoch"
MODEL = ["sample", "graph", "cpts", "separator", "problem", "audit"]
FIGURES = ["graph", "audit", "regret", "unfair", "fallbacks", "price", "groups"]
TABLE = ["csv", "md", "tex"]


def memory(wildcards, input):
    return needs.model_memory(input)


SMALL = {"mem_mb": memory, "runtime": 30}


def work(*names, study="{study}"):
    """What steps hand on to each other."""
    return [f"results/{study}/work/{name}.npz" for name in names]


def fetched(study):
    return [work("fetched", study=f"sources/{key}")[0] for key in plan.sources_of(study)]


def data(study):
    reads_files = plan.variants[study].spec.tables
    return work("data", study=plan.data_folder(study)) if reads_files else []


def finished(study):
    """All that the tables and figures read of one variant of a study."""
    of_a_log = ["verdict", "compare"] if plan.variants[study].spec.log else []
    tables = [f"results/{study}/{t}.parquet" for t in ("summary", "curves", "groups")]
    steps = work(*MODEL, "aggregate", *of_a_log, study=study)
    return data(study) + steps + tables


def caption(name):
    return str(RESOURCES / "report" / f"{name}.rst")


rule epoch:
    """Snakemake keeps each job's digest in .snakemake. If that is lost, so is this file, and
    everything is made again instead of being taken for up to date."""
    output:
        touch(EPOCH),
    localrule: True
