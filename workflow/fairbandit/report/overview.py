"""A study at a glance, from its keys alone: showing one reads no data and fits nothing."""

from fairbandit.config.schema import StudySpec
from fairbandit.report.templates import rendered
from fairbandit.report.text import joined

_MOST_NAMED = 12


def subject_of(study: StudySpec) -> str:
    """What the study is about, such as `a log`."""
    return "a log" if study.log else "a random model" if study.random else "a known model"


def overview_html(study: StudySpec) -> str:
    """The study's roles and standards as a small table, and what to ask of it next."""
    listed: dict[str, list[str]] = {
        "User features": list(study.users),
        "Sensitive": list(study.attributes or [study.sensitive]),
        "Confounders": list(study.ahead),
        "Allowed": list(study.allowed),
        "Known before the arm": list(study.known_before),
        "Arms": list(study.arms),
        "Mediators": list(study.mediators),
        "Reward": [study.reward.name],
        "Criterion": [study.criterion] if study.criterion else [],
        "Thresholds": [f"{tau:g}" for tau in study.thresholds or ()] or ["none set"],
        "Minimum ratio": [f"{study.min_ratio:g}"] if study.min_ratio else [],
    }
    rows = [(key, joined(names, _MOST_NAMED)) for key, names in listed.items() if names]
    if study.log:
        advice = (
            "`answer()` says who is behind and why, `report(path)` writes that as a page, and "
            "`recommend()` learns which arm to give to whom."
        )
    else:
        advice = "`audit()` gives each user's gaps, and `simulate()` runs policies on the model."
    return rendered(
        "notebook-study.html", (), study=study, subject=subject_of(study), rows=rows, advice=advice
    )
