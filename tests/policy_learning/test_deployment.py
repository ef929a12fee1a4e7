"""Rules saved, loaded and applied to users as they come."""

import json
import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import fairbandit
from commands import fairbandit as command
from fairbandit import FairbanditError
from fairbandit.cli.commands import main
from fairbandit.paths import WORKFLOW
from known_campaigns import MAIL_COSTS, YOUNG_MEMBERS, Campaign, study_of, users

BY_REGION = Campaign({"mail": lambda u: 0.4 * ((u.region == "N") & (u.member == 1)) - 0.1})


@pytest.fixture(scope="module")
def rules():
    return YOUNG_MEMBERS.study(20_000, recommend={"cost": MAIL_COSTS}).recommend()


@pytest.fixture(scope="module")
def lottery():
    campaign = Campaign({"mail": lambda u: 0.3})
    return campaign.study(2000, recommend={"cost": 0.1, "budget": 0.03}).recommend()


@pytest.fixture
def saved(rules, tmp_path):
    rules.save(tmp_path / "rules.json")
    return tmp_path / "rules.json"


def test_saved_rules_give_new_users_the_arms_that_they_name(rules, saved):
    new = users(500, np.random.default_rng(1)).set_axis(range(1000, 500, -1))
    loaded = fairbandit.load_rules(saved)
    expected = np.where((new.age <= 37) & (new.member == 1), "mail", "none")
    assert loaded == rules
    assert loaded.apply(new).index.equals(new.index)
    assert loaded.apply(new).to_dict("list") == {"arm_offer": list(expected)}
    assert json.loads(saved.read_text(encoding="utf-8"))["sentences"] == str(rules).splitlines()
    assert list(loaded.apply(new[:0]).columns) == ["arm_offer"]


def test_users_outside_the_logs_experience_get_an_arm_and_are_counted(rules, caplog):
    new = pd.DataFrame(
        {
            "age": [30, None, 30, 130, 30],
            "member": [1, 1, 7, 1, 1],
            "region": ["N", "N", "n ", "N", "Atlantis"],
        }
    )
    found = rules.apply(new)
    assert list(found.arm_offer) == ["mail", "none", "none", "none", "mail"]
    assert found.attrs["outside"] == 4
    assert "4 of 5 users are outside the log's experience" in caplog.text
    for cause in ("no age", "a new value of member", "age outside 18 to 79", "value of region"):
        assert cause in caplog.text


def test_labels_where_the_log_had_numbers_are_refused_with_that_reason(rules):
    new = pd.DataFrame({"age": ["young", "old"], "member": [1, 1], "region": ["N", "S"]})
    with pytest.raises(
        FairbanditError, match=r"'young' is not a number.* it held numbers"
    ) as error:
        rules.apply(new)
    assert "success" not in str(error.value)


def test_a_combination_that_was_never_logged_is_counted():
    log = BY_REGION.log(20_000, 0).query("not (region == 'S' and member == 0)")
    rules = study_of(log).recommend()
    found = rules.apply(pd.DataFrame({"region": list("NNSS"), "member": [1, 0, 1, 0]}))
    assert list(found.arm_offer) == ["mail", "none", "none", "none"]
    assert found.attrs["outside"] == 1


def test_an_empty_cell_is_learned_from_like_any_value():
    log = Campaign({"mail": lambda u: 0.4 * (u.age > 60) - 0.15}).log(8000, 0)
    rules = study_of(log.assign(age=log.age.where(log.age <= 60))).recommend()
    assert str(rules).startswith("If age is empty, send offer = mail")
    found = rules.apply(pd.DataFrame({"age": [None, 50]}))
    assert (list(found.arm_offer), found.attrs["outside"]) == (["mail", "none"], 0)


def test_a_column_that_the_rules_read_must_be_there(rules):
    with pytest.raises(FairbanditError, match="member"):
        rules.apply(pd.DataFrame({"age": [30]}))


def test_a_mixture_follows_its_seed_or_the_users_ids(lottery, caplog):
    new = pd.DataFrame({"user": np.arange(20_000)})
    drawn = lottery.apply(new)
    assert (drawn.arm_offer == "mail").mean() == pytest.approx(0.3, abs=0.01)
    assert drawn.equals(lottery.apply(new))
    assert not drawn.equals(lottery.apply(new, seed=1))
    by_id = lottery.apply(new, id="user")
    assert (by_id.arm_offer == "mail").mean() == pytest.approx(0.3, abs=0.01)
    assert lottery.apply(new[::-500], id="user").equals(by_id[::-500])
    assert not caplog.text
    lottery.apply(new[:1])
    assert "small batches all get the same draws" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format": 2', '"format": 3', "Upgrade"),
        ('"kind": "fairbandit rules"', '"kind": "other"', "not a file of rules"),
        ('"trees": [', '"trees": [[', "damaged on line"),
        ('"at_most": 37.0', '"at_most": NaN', "finite"),
        ('"at_most": 37.0', '"at_mots": 37', "Did you mean 'at_most'"),
        ('"feature": "age"', '"feature": "height"', "not one of `features`"),
        ('"feature": "age"', '"feature": "region"', "holds labels"),
        ('"one_of": ["1"]', '"one_of": ["yes"]', "holds numbers"),
        ('{"offer": "mail"}', '{"ofer": "mail"}', "same features"),
    ],
)
def test_a_damaged_file_is_refused_by_its_cause(old, new, said, saved):
    text = saved.read_text(encoding="utf-8")
    assert old in text
    saved.write_text(text.replace(old, new), encoding="utf-8")
    with pytest.raises(FairbanditError, match=said):
        fairbandit.load_rules(saved)


@pytest.mark.parametrize("name", ["new.csv", "new.csv.gz", "new.parquet", "new.jsonl", "new.xlsx"])
def test_the_command_keeps_every_row_and_column_of_any_format(name, saved, tmp_path):
    new = pd.DataFrame(
        {
            "id": ["007", "12345678901234567890", "9"],
            "note": ['Zoë said "hi", twice', "=1+1", None],
            "age": [30, -5, None],
            "member": [1, 0, 1],
        }
    )
    write = {
        "parquet": new.to_parquet,
        "jsonl": lambda path: new.to_json(path, orient="records", lines=True),
        "xlsx": lambda path: new.replace("=1+1", "@1").to_excel(path, index=False),
    }.get(name.rpartition(".")[2], lambda path: new.to_csv(path, index=False))
    write(tmp_path / name)
    assert main(["apply", str(saved), str(tmp_path / name), "-o", str(tmp_path / "out.csv")]) == 0
    out = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    assert list(out.columns) == [*new.columns, "arm_offer"]
    assert (list(out.id), list(out.arm_offer)) == (list(new.id), ["mail", "none", "none"])
    assert (out.note[0], out.note[1][0], out.age[1]) == (new.note[0], "'", -5)


@pytest.mark.parametrize(
    ("header", "more", "said"),
    [
        ("age,member,arm_offer", ["-o", "out.csv"], "already has the column"),
        ("age,member,x", ["-o", "new.csv"], "is the file of users"),
        ("age,member,x", ["-o", "out.xlsx"], ".csv or a .parquet"),
        ("age,member,x", ["-o", "out.csv", "--tau", "0.1"], "holds no fair rules"),
        ("age,member,x", ["-o", "out.csv", "--id", "user"], "'user'"),
    ],
)
def test_the_command_refuses_what_would_lose_data(header, more, said, saved, monkeypatch, capsys):
    monkeypatch.chdir(saved.parent)
    (saved.parent / "new.csv").write_text(f"{header}\n30,1,a\n")
    assert main(["apply", "rules.json", "new.csv", *more]) == 2
    assert said in capsys.readouterr().err
    assert sorted(path.name for path in saved.parent.iterdir()) == ["new.csv", "rules.json"]


@pytest.mark.slow
def test_the_docs_go_from_a_csv_to_a_scored_file(tmp_path, monkeypatch, capsys):
    page = (WORKFLOW / "docs" / "rules.md").read_text(encoding="utf-8")
    block = defaultdict(str)
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        block[language] += text
    command(tmp_path, "init")
    (study := tmp_path / "config" / "studies" / "offers.yaml").write_text(block["yaml"])
    (tmp_path / "new.csv").write_text(block["csv"])
    for words, promised in re.findall(r"\$ fairbandit (.*)\n([^$]*)", block["console"]):
        said = " ".join(command(tmp_path, *words.split()).split())
        for piece in promised.split("[...]"):
            assert " ".join(piece.split()) in said
    scored, results = pd.read_csv(tmp_path / "scored.csv"), tmp_path / "results" / "offers"
    assert list(scored.arm_offer[:2]) == ["discount", "newsletter"]

    monkeypatch.chdir(tmp_path)
    exec(block["python"], {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", block["python"])

    library = fairbandit.load_study(study)
    assert fairbandit.load_rules(results / "rules.json") == library.recommend()
    assert fairbandit.load_rules(results / "fair_rules.json", 0.05) == library.recommend(0.05)
    table = pd.read_csv(results / "recommendation.csv")
    by_rules = library.recommend().apply(table.user_region.rename("region").to_frame())
    assert list(table.arm_offer) == list(by_rules.arm_offer)
    assert (
        "The rules read region, which is sensitive" in (results.parent / "report.html").read_text()
    )
