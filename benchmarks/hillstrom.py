"""The README's answer on a real log: `python -m benchmarks.hillstrom PATH/hillstrom.csv`.

It pastes today's answer into README.md, and draws docs/hillstrom.png. A test holds the README to
what the command prints.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from fairbandit.config.load import load_variants
from fairbandit.io.atomic import write_text
from fairbandit.paths import WORKFLOW
from fairbandit.report import style
from fairbandit.report.log.brief import Brief
from fairbandit.report.log.charts import groups_and_arms
from fairbandit.studies.pipeline import Stages

_PRINTED = re.compile(r"(?<=\$ fairbandit verdict examples/hillstrom\.yaml\n).*?(?=```)", re.DOTALL)


def refresh(log: Path) -> None:
    """Rewrite the answer's heading and first paragraph, as a wide terminal shows them."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(log, Path(folder, "hillstrom.csv"))
        study = shutil.copy(WORKFLOW / "examples" / "hillstrom.yaml", folder)
        spec = load_variants(Path(study), {})[0].spec
        brief = Brief.of(spec, Stages(spec, {}).auditor.explained)
    heading, lead, *_ = brief.text(with_warnings=False, width=100).split("\n\n")
    readme = WORKFLOW / "README.md"
    text = readme.read_text(encoding="utf-8")
    write_text(readme, _PRINTED.sub(lambda _: f"{heading}\n\n{lead}\n...\n", text, count=1))
    with style.drawing():
        style.save(groups_and_arms(brief.words), [WORKFLOW / "docs" / "hillstrom.png"])


if __name__ == "__main__":
    refresh(Path(sys.argv[1]))
