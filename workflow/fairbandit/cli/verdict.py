"""`fairbandit verdict`: a log's answer, without Snakemake, a graph or a simulation."""

import shutil
from collections.abc import Iterator
from functools import partial

from fairbandit.config.spec import explained
from fairbandit.errors import FairbanditError
from fairbandit.report.log.answer import Answer
from fairbandit.report.log.warnings import warn, warnings_on_rows, warnings_on_thresholds
from fairbandit.runner.plan import Plan
from fairbandit.studies.pipeline import Stages
from fairbandit.studies.study_type import study_type


def answers(plan: Plan) -> Iterator[str]:
    """For each log among the studies. The warnings on its data are logged before it."""
    logs = [study for study in plan.studies.values() if not study_type(study).knows_truth]
    if not logs:
        raise FairbanditError(
            "`verdict` is for a study with a `log`. For a model, `fairbandit run` gives the audit."
        )
    for study in logs:
        stages = Stages(study, plan.config.sources_of(study))
        answer = explained(partial(_answer, stages), str(plan.files[study.name]))
        # Wrapped only on a terminal, so that a paragraph stays one line in a file or a message.
        width = min(shutil.get_terminal_size((0, 0)).columns, 100)
        yield answer._text(with_warnings=False, width=width)


def _answer(stages: Stages) -> Answer:
    result = stages.auditor.explained
    warn(warnings_on_rows(result.diagnostics) + warnings_on_thresholds(result))
    return Answer(stages.spec, result)
