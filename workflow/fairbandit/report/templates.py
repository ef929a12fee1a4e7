"""The HTML templates in `resources/report`, which escape every text that they are given."""

from collections.abc import Iterable
from functools import partial

from fairbandit.paths import RESOURCES
from fairbandit.report.text import html

FOLDER = RESOURCES / "report"


def rendered(template: str, labels: Iterable[str], **context: object) -> str:
    """A template filled in. Its filter `prose` sets backticks as code, except within `labels`."""
    import jinja2  # Here, so that an answer in plain text starts sooner.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["prose"] = partial(html, labels=[text for text in labels if "`" in text])
    return environment.get_template(template).render(context)
