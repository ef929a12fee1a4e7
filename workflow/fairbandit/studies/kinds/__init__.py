"""The kinds of study. Each is one class, which answers for all that sets it apart."""

import importlib

from fairbandit.config.schema import StudySpec
from fairbandit.studies.kinds.base import Kind


def module_of(study: StudySpec) -> str:
    """Found by name, so that a study neither loads nor depends on the code of other kinds."""
    return f"{__name__}.{study.kind}"


def kind_of(study: StudySpec) -> Kind:
    kind: Kind = getattr(importlib.import_module(module_of(study)), f"{study.kind.title()}Study")(
        study
    )
    return kind
