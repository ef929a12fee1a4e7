"""A log whose names and labels would be markup, formulas or commands, with a policy of its own."""

import csv
import html
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from commands import command, fairbandit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("labels")]
NAME = "my $(touch hit); 'study' & 東京"
GROUPS, ARMS = ["<b>", "東京"], ["a_b & 50%", "$1,000 or $2", "=1+1", ">=7.5"]
SENSITIVE, ARM, POLICY = "<i>who</i>", "=offer", "../<u>`touch hit`_1"
TITLE = "<script>document.title = 'hit'</script> \\input{x} {{ 1 + 1 }}"
FIRST = """
class First:
    def __init__(self, arms):
        self.arm = arms[0]
    def select(self, user):
        return self.arm
    def update(self, user, arm, reward, mediators):
        pass
"""
# Loads the report in a frame, and writes down what the browser made of it.
PROBE = """<iframe src="results/report.html" width="1000" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title, text: page.body.innerText,
    markup: page.querySelectorAll("script, b, i, u").length,
    widths: [...page.images].map(image => image.naturalWidth),
    requests: frames[0].performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("labels"), np.random.default_rng(0)
    group, arm = rng.integers(2, size=4000), rng.integers(4, size=4000)
    log = {SENSITIVE: np.take(GROUPS, group), ARM: np.take(ARMS, arm)}
    log["$"] = 1 * (rng.random(4000) < 0.2 + 0.15 * group * arm)
    pd.DataFrame(log).to_csv(folder / "a log.csv", index=False)
    (folder / "first.py").write_text(FIRST)
    study = {
        "title": TITLE,
        "log": "a log.csv",
        "users": [SENSITIVE],
        "sensitive": SENSITIVE,
        "arms": [ARM],
        "reward": "$",
        "thresholds": [0.1, 0.3],
        "trials": 2,
        "rounds": 100,
        "policies": ["f-ts-warm", {"name": POLICY, "class": "first.py:First"}],
    }
    (folder / f"{NAME}.yaml").write_text(json.dumps(study, ensure_ascii=False), encoding="utf-8")
    fairbandit(folder, "run", f"{NAME}.yaml")
    return folder


def test_no_name_ran_as_a_command_or_left_its_folder(folder):
    assert not list(folder.rglob("hit"))
    assert len(list(folder.glob("results/*/blocks/[!.]*"))) == 2


def test_parquet_keeps_them_exactly(folder):
    audit = pd.read_parquet(folder / "results" / NAME / "audit.parquet")
    assert (set(audit[f"user_{SENSITIVE}"]), set(audit[f"arm_{ARM}"])) == (set(GROUPS), set(ARMS))
    assert POLICY in set(pd.read_parquet(folder / "results" / NAME / "trials.parquet").policy)


def test_no_csv_cell_is_a_formula(folder):
    cells = set()
    for path in (folder / "results").rglob("*.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells |= {cell for row in csv.reader(file) for cell in row}
    assert cells >= {"'=1+1", "'=offer", *GROUPS, "a_b & 50%", ">=7.5", POLICY}
    assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell)]


def test_figures_show_them_as_text_and_each_has_the_users_own_policy(folder):
    def texts(name):
        tree = ElementTree.parse(folder / "results" / NAME / "figures" / f"{name}.svg")
        return {element.text for element in tree.findall(".//{*}text")}

    assert texts("audit") >= {*GROUPS, *ARMS, SENSITIVE}
    for name in ("comparison", "regret", "price", "groups"):
        assert POLICY in texts(name)


def test_markdown_has_no_tags_and_latex_compiles(folder, tmp_path):
    assert "<" not in (folder / "results" / NAME / "summary.md").read_text(encoding="utf-8")
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    shutil.copy(folder / "results" / NAME / "summary.tex", tmp_path)
    said = command(tmp_path, "pdflatex", "-interaction=nonstopmode", "summary.tex")
    assert "Output written" in said


def test_a_browser_shows_them_as_text_and_asks_for_nothing(folder, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    (folder / "probe.html").write_text(PROBE)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path}", "--dump-dom"]
    dom = command(folder, "chromium", *flags, (folder / "probe.html").as_uri())
    page = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    assert page["title"] == "Fairness report"
    assert (page["markup"], page["requests"], page["overflow"]) == (0, 0, 0)
    assert len(page["widths"]) == 10
    assert min(page["widths"]) > 300
    for label in (TITLE, NAME, SENSITIVE, POLICY, *GROUPS, *ARMS):
        assert label in page["text"]
