"""`fairbandit verdict`: a log's answer, without Snakemake, a graph or a simulation."""

import shutil
import textwrap
from collections.abc import Iterator

from fairbandit.config.spec import explained
from fairbandit.errors import FairbanditError
from fairbandit.report.log.answer import assumptions, log_answer
from fairbandit.report.log.wording import Wording
from fairbandit.report.text import one_line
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
        evidence = explained(lambda stages=stages: stages.evidence, str(plan.files[study.name]))  # type: ignore[misc]
        words = Wording.of(study, evidence)
        answer = log_answer(words)
        points = (*answer.points, ("What does this assume?", assumptions(words)))
        paragraphs = [f"{study.title or study.name}: {answer.verdict}", answer.headline]
        paragraphs += [f"{question} {text}" for question, text in points]
        yield "\n\n".join(map(_wrapped, paragraphs))


def _wrapped(text: str) -> str:
    """Only on a terminal, so that a paragraph stays one line in a file or a message."""
    if not (width := shutil.get_terminal_size((0, 0)).columns):
        return one_line(text)
    return textwrap.fill(one_line(text), min(width, 100), break_on_hyphens=False)
