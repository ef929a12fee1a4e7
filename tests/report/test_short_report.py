"""A log's answer as a page: its charts, the short report, and what a notebook shows."""

import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import fairbandit
from commands import command
from fairbandit.report.log.brief import Brief
from known_logs import stages_of

ROLES = {"name": "mine", "users": ["g", "dept"], "sensitive": "g", "reward": "r"}


def rows(**cells):
    """For each group and department: how many rows have a reward, and out of how many."""
    parts = [
        pd.DataFrame({"g": group, "dept": dept, "r": 1 * (np.arange(count) < wins)})
        for group, depts in cells.items()
        for dept, (wins, count) in depts.items()
    ]
    return pd.concat(parts, ignore_index=True)


# Women get 32.25% and men 48.75%, though women do 6 points better in each department.
ADMISSIONS = rows(
    men={"easy": (1800, 3000), "hard": (150, 1000)},
    women={"easy": (660, 1000), "hard": (630, 3000)},
)


def charts(frame, **keys):
    stages = stages_of(frame, **keys)
    return Brief.of(stages.spec, stages.auditor.explained).charts


def text_of(page):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL))


def test_the_charts_show_a_reversal_as_it_is():
    groups, waterfall, gaps = charts(ADMISSIONS, confounders=["dept"], thresholds=[0.02])
    assert [(m.label, m.at.value) for m in groups.marks] == [
        ("men users", pytest.approx(0.4875)),
        ("women users", pytest.approx(0.3225)),
    ]
    bars = [(mark.start, mark.at.value) for mark in waterfall.marks]
    np.testing.assert_allclose(bars, [(0, 0.165), (0.165, -0.06), (0, -0.06)], atol=0.003)
    assert "A negative figure favours women" in waterfall.caption
    (gap,) = gaps.marks
    assert gap.label == "men users against women users"
    assert (gap.at.value, gap.tone) == (pytest.approx(0.06, abs=0.003), "alarm")
    assert gaps.limits == [0.02]


def test_a_value_is_drawn_where_the_axis_says():
    for chart in charts(ADMISSIONS, confounders=["dept"]):
        (first, _), (last, _) = chart.ticks[0], chart.ticks[-1]
        assert (chart.place(first), chart.place(last)) == (0, 100)
        assert chart.place(0.75 * first + 0.25 * last) == 25
        assert all(first <= mark.at.low and mark.at.high <= last for mark in chart.marks)
        for value, label in chart.ticks:
            assert float(label.rstrip("%").replace("\N{MINUS SIGN}", "-")) == round(100 * value, 6)


def test_a_minimum_ratio_alone_is_drawn_against_the_ratios():
    ratios = charts(ADMISSIONS, min_ratio=0.8)[-1]
    (ratio,) = ratios.marks
    assert (ratio.at.value, ratio.tone) == (pytest.approx(0.3225 / 0.4875), "alarm")
    assert ratios.limits == [0.8]


def test_a_cut_chart_keeps_the_worst_and_says_that_it_is_cut():
    frame = rows(**{f"g{n}": {"x": (500, 1000)} for n in range(11)}, last={"x": (60, 300)})
    groups, gaps = charts(frame.drop(columns="dept"), thresholds=[0.1])
    assert len(groups.marks) == len(gaps.marks) == 8
    assert "last" in groups.marks[-1].label and "Of the 12 groups" in groups.caption
    assert all("last" in mark.label for mark in gaps.marks) and "worst of 66" in gaps.caption


@pytest.mark.parametrize("frame", [ADMISSIONS, ADMISSIONS.assign(r=np.arange(8000) % 2)])
def test_without_thresholds_the_page_judges_nothing(frame, tmp_path):
    study = fairbandit.load_study(ROLES | {"log": frame})
    study.report(tmp_path / "page.html")
    for page in (tmp_path / "page.html").read_text(encoding="utf-8"), study.answer()._repr_html_():
        assert not re.search(r"fair\b|bandit\b|`", text_of(page).replace("fairbandit", ""), re.I)
        assert not re.search(r'class="(limit|alarm|lead \w)', page)
        assert "<code>thresholds</code>" in page and "<svg" in page


def test_users_words_stay_text(tmp_path):
    odd = {"men": "<b>o`neil</b>", "women": "`x` & {{ 1 + 1 }}"}
    frame = ADMISSIONS.assign(g=ADMISSIONS.g.map(odd))
    study = fairbandit.load_study(ROLES | {"log": frame, "title": "<script>1</script>"})
    study.report(tmp_path / "page.html")
    pages = (tmp_path / "page.html").read_text(encoding="utf-8"), study.answer()._repr_html_()
    for page in (*pages, study._repr_html_()):
        assert "<script" not in page and "<b>" not in page and "<code>x" not in page
    for page in pages:
        lead = text_of(page.partition('class="lead')[2].partition("</div>")[0])
        assert all(label in lead for label in odd.values())


def test_a_report_never_replaces_the_log_and_is_refused_before_the_log_is_read(tmp_path):
    (log := tmp_path / "log.csv").write_text("nothing that a study could use")
    (tmp_path / "link.html").symlink_to(log)
    (tmp_path / "folder.html").mkdir()
    study = fairbandit.load_study(ROLES | {"log": str(log)})
    refusals = {"log.csv": "files to read", "link.html": "files to read", "a.pdf": "web page"}
    refusals |= {"folder.html": "a folder", "log.csv/a.html": "cannot be written"}
    for name, why in refusals.items():
        with pytest.raises(fairbandit.FairbanditError, match=why):
            study.report(tmp_path / name)
    assert log.read_text() == "nothing that a study could use"


def test_showing_a_study_reads_nothing(tmp_path):
    (tmp_path / "log.csv").write_text("nothing that a study could use")
    log = fairbandit.load_study(ROLES | {"log": str(tmp_path / "log.csv"), "min_ratio": 0.8})
    assert repr(log) == "<Study 'mine' of a log>"
    assert re.search(
        r"g and dept.*Thresholds\s+none set.*0\.8", text_of(log._repr_html_()), re.DOTALL
    )
    for keys in "job-ads", "adult-video", {"name": "drawn", "random": {"users": 2, "arms": 3}}:
        model = fairbandit.load_study(keys)
        assert "simulate()" in model._repr_html_() and "model" in repr(model)
        assert "data" not in vars(model._stages)


def test_an_answer_has_only_the_documented_names():
    answer = fairbandit.load_study(ROLES | {"log": ADMISSIONS}).answer()
    public = {name for name in dir(answer) if not name.startswith("_")}
    assert public == {"heading", "lead", "warnings", "to_dict"}


def crowded_study():
    """Many groups and arms with long names, every part of a waterfall, and many warnings."""
    rng, size = np.random.default_rng(0), 4000
    group = np.minimum(rng.integers(9, size=size), rng.integers(14, size=size))
    frame = pd.DataFrame(rng.integers(3, size=(size, 4)), columns=["age", "income", "job", "seen"])
    arm = np.where(frame.job == 0, rng.integers(3, size=size), rng.integers(5, size=size))
    frame["ethnic background"] = [f"people of a long-named background, number {n}" for n in group]
    frame["sex"] = rng.choice(["female", "male"], size, p=[0.85, 0.15])
    frame["offer"] = [f"a seasonal discount with free delivery, variant {n}" for n in arm]
    frame["spend"] = (rng.exponential(1e5, size) * (1 + group / 2 + frame.income)).round()
    frame.loc[:20, "spend"], frame.loc[21, "spend"] = np.nan, 4e7
    frame["shop"] = rng.integers(15, size=size)
    keys = {"name": "crowded", "log": frame, "arms": ["offer"], "mediators": ["seen"]}
    keys |= {"users": ["ethnic background", "sex", "age", "income", "job"], "reward": "spend"}
    keys |= {"sensitive": ["ethnic background", "sex"], "cluster": "shop", "min_ratio": 0.8}
    keys |= {"confounders": ["age"], "allowed": ["income"], "thresholds": [1e4, 5e4, 1e5]}
    return keys | {"control": frame.offer.min(), "description": "A long description. " * 20}


# Loads the report in a frame as wide as a phone, and writes down what the browser made of it.
PROBE = """<iframe src="page.html" width="360" height="700"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = name => [...page.querySelectorAll(name)];
  document.querySelector("pre").textContent = JSON.stringify({
    text: page.body.innerText, charts: all("figure").length,
    tracks: all("svg").map(track => track.getBoundingClientRect().width),
    requests: frames[0].performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


@pytest.mark.slow
@pytest.mark.parametrize("is_crowded", [False, True])
def test_it_fits_a_phone_and_prints_whole_on_two_sheets(is_crowded, tmp_path):
    if not (shutil.which("chromium") and shutil.which("pdftotext")):
        pytest.skip("chromium or pdftotext is not installed")
    study = fairbandit.load_study(crowded_study() if is_crowded else ROLES | {"log": ADMISSIONS})
    study.report(tmp_path / "page.html")
    warnings = study.answer().warnings
    assert len(warnings) >= 5 * is_crowded
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu"]
    browser += ["--disable-background-networking", f"--user-data-dir={tmp_path / 'profile'}"]

    (probe := tmp_path / "probe.html").write_text(PROBE)
    dom = command(
        tmp_path, *browser, "--allow-file-access-from-files", "--dump-dom", probe.as_uri()
    )
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    assert (seen["charts"], seen["requests"], seen["overflow"]) == (3, 0, 0)
    assert min(seen["tracks"]) > 250 and "`" not in seen["text"]
    assert all(warning.replace("`", "") in seen["text"] for warning in warnings)

    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for paper in "A4", "letter":
        sized = page.replace("@page {", f"@page {{ size: {paper};")
        (copy := tmp_path / f"{paper}.html").write_text(sized, encoding="utf-8")
        command(tmp_path, *browser, "--print-to-pdf=out.pdf", copy.as_uri())
        printed = command(tmp_path, "pdftotext", "out.pdf", "-")
        assert printed.count("\f") <= 2 and "Made by fairbandit" in printed
