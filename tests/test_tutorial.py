"""The tutorial, followed step by step in a shell. `...` in its output stands for any text."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fairbandit
from fairbandit.paths import WORKFLOW

pytestmark = pytest.mark.slow
PAGE = (WORKFLOW / "docs" / "tutorial.md").read_text(encoding="utf-8")


def printed_by(commands, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        ["sh", "-c", "\n".join(commands)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ).stdout


def test_each_command_prints_what_the_page_shows(tmp_path):
    blocks = re.findall(r"```(\w*)\n(.*?)```", PAGE, re.DOTALL)
    assert {language for language, _ in blocks} == {"console", "yaml"}
    for language, block in blocks:
        if language == "yaml":  # Its first line names its file, which the reader or `init` writes.
            name, _, text = block.removeprefix("# ").partition("\n")
            if not (file := tmp_path / name).exists():
                file.write_text(text, encoding="utf-8")
            assert file.read_text(encoding="utf-8") == text
            continue
        said = printed_by(re.findall(r"^\$ (.*)", block, re.MULTILINE), tmp_path)
        shown = re.sub(r"^\$ .*", "", block, flags=re.MULTILINE)
        pieces = [re.escape(" ".join(piece.split())) for piece in shown.split("...")]
        assert re.fullmatch(".*".join(pieces), " ".join(said.split())), f"{block}\n{said}"
    for name in "campaign.html", "loans.html":
        assert (tmp_path / name).read_text(encoding="utf-8").count("<figure") == 3

    # The figures that the text gives between the commands.
    loans = fairbandit.load_study(tmp_path / "config" / "studies" / "loans.yaml").explain()
    parts = loans[loans.feature.isna() & (loans.group == "female")].set_index("part").gap
    told = {"total": 0.25, "confounders": 0.03, "allowed": 0.05, "features": 0.03, "direct": 0.14}
    assert parts[list(told)].to_dict() == pytest.approx(told, abs=0.007)
