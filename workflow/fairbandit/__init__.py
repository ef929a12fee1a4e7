"""Counterfactually fair causal bandits. The names in `__all__` are the public API."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairbandit.api import Study, load_study
    from fairbandit.bandit.online import Choice
    from fairbandit.causal.separator import Separator
    from fairbandit.deployment.policy import Policy, load_policy
    from fairbandit.deployment.rules import Rules, load_rules
    from fairbandit.errors import FairbanditError
    from fairbandit.paths import SNAKEFILE
    from fairbandit.report.log.answer import Answer

__version__ = "0.1.0"
__all__ = [
    "SNAKEFILE",
    "Answer",
    "Choice",
    "FairbanditError",
    "Policy",
    "Rules",
    "Separator",
    "Study",
    "load_policy",
    "load_rules",
    "load_study",
]

# Imported on first use, so that the command line and the workflow's small steps start at once.
_HOMES = {
    "Answer": "report.log.answer",
    "Choice": "bandit.online",
    "FairbanditError": "errors",
    "Policy": "deployment.policy",
    "Rules": "deployment.rules",
    "SNAKEFILE": "paths",
    "Separator": "causal.separator",
    "Study": "api",
    "load_policy": "deployment.policy",
    "load_rules": "deployment.rules",
    "load_study": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairbandit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fairbandit.{_HOMES[name]}"), name)
