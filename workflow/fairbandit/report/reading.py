"""Finding a study's results among the files that a rule hands over."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fairbandit.config.load import Variant
from fairbandit.report.results import Results
from fairbandit.studies.study_type import study_type


def files_in(folder: str, files: Iterable[Path], *within: str) -> list[Path]:
    """Those that lie in `results/<folder>/<within>`."""
    parts = (*folder.split("/"), *within)
    return [file for file in files if file.parts[-len(parts) - 1 : -1] == parts]


def read_results(variant: Variant, files: list[Path]) -> Results:
    """The results of one variant of a study, picked out of the `files` of many."""
    own = files_in(variant.folder, files) + files_in(variant.folder, files, "work")
    by_name = {file.name: file for file in own}
    if study_type(variant.spec).knows_truth:
        from fairbandit.report.model.answer import ModelResults

        return ModelResults(variant.spec, by_name)
    from fairbandit.report.log.results import LogResults  # It brings in SciPy.

    results = LogResults(variant.spec, by_name)
    return replace(results, spec=study_type(variant.spec).as_simulated(results.findings.space))
