"""Which of the paper's artifacts a run can build. `resources/paper/paper.yaml` describes them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from fairbandit.config.schema import StudySpec
from fairbandit.config.yaml_file import read_yaml
from fairbandit.paths import RESOURCES
from fairbandit.studies.study_type import study_type

_TABLE = "csv", "md", "tex"
EXTENSIONS = {
    **dict.fromkeys(("scores", "comparison", "domains", "probabilities", "bounds"), _TABLE),
    **dict.fromkeys(("schematic", "graph", "regret"), ("pdf", "png")),
}


@cache
def all_artifacts() -> dict[str, dict[str, Any]]:
    """Every table and figure of the paper, by its name in `results/paper`."""
    items = read_yaml(RESOURCES / "paper" / "paper.yaml")
    return {name: items.get(item.get("of"), {}) | item for name, item in items.items()}


def buildable(studies: Mapping[str, StudySpec]) -> dict[str, dict[str, Any]]:
    """By name. Those that belong to no study are built along with any that do."""
    artifacts = {name: item for name, item in all_artifacts().items() if _possible(item, studies)}
    return artifacts if any("study" in item for item in artifacts.values()) else {}


def jobs_of(studies: Mapping[str, StudySpec]) -> dict[str, dict[str, dict[str, Any]]]:
    """The artifacts in groups that need the same results: one study's, all, or none."""
    jobs: dict[str, dict[str, dict[str, Any]]] = {}
    for name, item in buildable(studies).items():
        jobs.setdefault(item.get("study", name), {})[name] = item
    return jobs


def studies_read(
    artifacts: Mapping[str, Mapping[str, Any]], studies: Mapping[str, StudySpec]
) -> list[str]:
    """The names of the studies whose results these `artifacts` are made from."""
    if any(item["kind"] == "bounds" for item in artifacts.values()):
        return [name for name, study in studies.items() if study_type(study).knows_truth]
    return sorted({item["study"] for item in artifacts.values() if "study" in item})


def files_of(artifacts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The names of the files that these `artifacts` are written to."""
    return [f"{name}.{end}" for name, item in artifacts.items() for end in EXTENSIONS[item["kind"]]]


def _possible(item: Mapping[str, Any], studies: Mapping[str, StudySpec]) -> bool:
    if "study" not in item:
        return True
    if (study := studies.get(item["study"])) is None or not study_type(study).knows_truth:
        return False
    needed = {*item.get("regret", ()), *item.get("unfair", ()), *item.get("policies", ())}
    return (
        needed <= {policy.name for policy in study.policies}
        and (
            "tau" not in item
            or float(item["tau"]) in (study.thresholds or study.default_thresholds)
        )
        and (item["kind"] not in ("domains", "probabilities") or study.study_type == "written")
    )
