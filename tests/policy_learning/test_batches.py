"""A batch is read as the log was, or refused by cause; and what `apply` writes."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairbandit
from fairbandit import FairbanditError
from fairbandit.cli.commands import main
from fairbandit.paths import WORKFLOW
from known_campaigns import Campaign, study_of, users

SAVED = WORKFLOW / "tests" / "saved"
DAYS = pd.date_range("2025-03-01", periods=16)
# The log's values of x, of which mail helps the first half and harms the second.
LOGS = {
    "whole": list(range(100)),
    "percent": [f"{x}%" for x in range(100)],
    "fraction": [x / 20 for x in range(20)],
    "fine fraction": [x / 1000 for x in range(1, 601)],
    "euros": [f"€{x}" for x in range(100)],
    "comma": [f"{x}.000,50" for x in range(1, 21)],
    "boolean": [True, False],
    "yes": ["Y", "N"],
    "codes": ["007", "012", "345", "678"],
    "offers": ["10%", "20%"],
    "ISO": list(DAYS.strftime("%Y-%m-%d")),
    "day first": list(DAYS.strftime("%d/%m/%Y")),
    "early days": list(DAYS[:4].strftime("%d/%m/%Y")),
    "nanoseconds": pd.to_timedelta(range(100), unit="min").as_unit("ns"),
    "long nanoseconds": pd.to_timedelta(range(20, 24), unit="D").as_unit("ns"),
    "written durations": ["00:05:00", "00:10:00"],
    "wide": ["top"] * 300 + [f"c{x}" for x in range(300)],
}


@cache
def rules_for(name, **recommend):
    rng, values = np.random.default_rng(0), pd.Series(LOGS[name])
    at, mailed = np.arange(2400) % len(values), rng.random(2400) < 0.5
    log = pd.DataFrame({"x": values[at].reset_index(drop=True), "group": rng.choice([0, 1], 2400)})
    log["offer"] = np.where(mailed, "mail", "none")
    log["bought"] = 1 * (mailed == (at < len(values) / 2))
    return study_of(log, users=["group", "x"], recommend={"depth": 1, **recommend}).recommend()


def seconds(*values):
    return pd.to_timedelta(values, unit="s").as_unit("s")


@pytest.mark.parametrize(
    ("log", "x", "options"),
    [
        ("whole", ["20%", "80%"], {"scale": {"x": 1}}),
        ("whole", [0.2, 0.8], {"scale": {"x": 100}}),
        ("percent", [49, 50], {"scale": {"x": 1}}),
        ("percent", [0.2, 0.8], {}),
        ("fraction", ["20%", "80%"], {}),
        ("fraction", [0.450001, 0.5], {}),
        ("fine fraction", np.float32([0.3, 0.31]).astype(float), {}),
        ("euros", [20, 80], {}),
        ("euros", ["20 EUR", "80 EUR"], {}),
        ("comma", ["1.500", "17.200"], {}),
        ("comma", ["1500.25", "17200.5"], {}),
        ("comma", ["17.200", "17200"], {"decimal": "."}),
        ("boolean", [1, 0], {}),
        ("boolean", ["yes", "no"], {}),
        ("yes", [True, False], {}),
        ("codes", [12, 345], {}),
        ("offers", [0.1, 0.2], {}),
        ("offers", ["10 %", "20 %"], {}),
        ("ISO", DAYS[[2, 14]], {}),
        ("ISO", ["2025-03-03T14:22:00Z", "2025-03-15T09:00:00Z"], {}),
        ("ISO", ["3/2/2025", "3/15/2025"], {}),
        ("ISO", ["2 Mar 2025", "12 Mar 2025"], {}),
        ("ISO", ["02.03.2025", "12.03.2025"], {"date_format": "%d.%m.%Y"}),
        ("ISO", ["2025-03-02", "2025-03-15", "0000-00-00"], {}),
        ("day first", ["2/3/2025", "12/3/2025"], {}),
        ("day first", ["03/02/2025", "03/15/2025"], {}),
        ("day first", ["03/02/2025", "03/10/2025"], {"date_format": "%m/%d/%Y"}),
        ("early days", DAYS[[1, 3]], {"date_format": "%d/%m/%Y"}),
        ("nanoseconds", seconds(60, 5000), {}),
        ("nanoseconds", ["0 days 00:01:00", "0 days 01:30:00"], {}),
        ("nanoseconds", [60, 5000], {"scale": {"x": 1e9}}),
        ("long nanoseconds", seconds(21 * 86400, 23 * 86400), {}),
        ("written durations", seconds(300, 600), {}),
    ],
)
def test_a_batch_that_is_written_otherwise_gets_the_right_arms(log, x, options):
    found = rules_for(log).apply(pd.DataFrame({"x": x}), **options)
    assert list(found.arm_offer[:2]) == ["mail", "none"]


@pytest.mark.parametrize(
    ("log", "x", "said"),
    [
        ("whole", ["20%", "80%"], "in per cent here, but was in plain numbers.*`scale`"),
        ("percent", [20, 80], "was in per cent.*`scale`"),
        ("euros", ["$20", "$80"], "was in €.*`scale`"),
        ("whole", seconds(60, 5000), "durations counted in s here"),
        ("nanoseconds", [60, 5000], "was in durations counted in ns.*`scale`"),
        ("nanoseconds", ["soon", "late"], "was a duration"),
        ("ISO", ["02.03.2025", "12.03.2025"], "`date_format`, such as %d.%m.%Y or %m.%d.%Y"),
        ("ISO", [45719, 45730], "the log had dates"),
        ("early days", DAYS[[1, 3]], "`date_format`"),
    ],
)
def test_a_batch_that_could_be_misread_is_refused_by_its_cause(log, x, said):
    with pytest.raises(FairbanditError, match=said):
        rules_for(log).apply(pd.DataFrame({"x": x}))


def test_new_labels_are_counted_among_hundreds():
    found = rules_for("wide").apply(pd.DataFrame({"x": ["top", "c7", "city_7", "city_8"]}))
    assert found.attrs["outside"] == 2


def test_a_batch_unlike_the_log_is_warned_of_and_one_like_it_is_not(caplog):
    rules, rng = rules_for("whole", cost=0.1, budget=0.03), np.random.default_rng(0)
    for rows in (1, 3, 10, 100, 100_000) * 4:
        rules.apply(pd.DataFrame({"x": rng.integers(100, size=rows)}), seed=0)
    assert not caplog.text
    rules.apply(pd.DataFrame({"x": rng.integers(70, size=2000)}))
    assert "mix of users differs from the log's" in caplog.text
    assert "over the budget of 0.03" in caplog.text
    caplog.clear()
    rules.apply(pd.DataFrame({"x": rng.integers(100, size=2000), "group": 1}))
    assert "group = " in caplog.text


@pytest.mark.parametrize("id", [None, "user"])
def test_propensities_are_the_frequencies_with_which_arms_are_drawn(id):
    campaign = Campaign({"mail": lambda u: 0.5 * u.member - 0.1, "call": lambda u: -0.1})
    keys = {"users": ["group", "member"], "recommend": {"cost": 0.1, "budget": 0.02}}
    rules = campaign.study(3000, **keys).recommend()
    new = pd.DataFrame({"member": np.arange(60_000) % 2, "user": np.arange(60_000)})
    drawn = new.join(rules.apply(new, explore=0.3, id=id, seed=0))
    cells = drawn.groupby(["member", "arm_offer"]).propensity.agg(["min", "max", "size"])
    assert len(cells) == 6 and (cells["min"] == cells["max"]).all()
    np.testing.assert_allclose(cells["size"] / 30_000, cells["min"], atol=0.01)
    exact = rules.action_probabilities(new[:2], explore=0.3).stack()
    np.testing.assert_allclose(exact.sort_index(), cells["min"])
    plain = rules.apply(new, explore=0, id=id)
    assert plain.arm_offer.equals(rules.apply(new, id=id).arm_offer)
    assert plain.propensity.max() == 1 > plain.propensity.min()


@pytest.fixture(scope="module")
def fair():
    return Campaign({"mail": lambda u: 0.5 * u.member - 0.2}).study(6000).recommend(0.2)


def test_exploring_withdraws_the_certificate(fair, caplog):
    new = users(500, np.random.default_rng(0))
    assert fair.apply(new, explore=0).attrs["certified"]
    assert not fair.apply(new, explore=0.1).attrs["certified"]
    assert "not certified fair" in caplog.text
    with pytest.raises(FairbanditError, match="from 0 to 1"):
        fair.apply(new, explore=10)


@pytest.mark.parametrize(
    "edit",
    [
        lambda rules: rules["trees"][-1]["rules"][0]["when"][0].update(one_of=["7"]),
        lambda rules: rules["trees"][-1]["rules"][-1].update(arm={"offer": "nothing"}),
        lambda rules: rules["fairness"].update(tau=0.01),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_edited_rules_are_no_longer_certified(edit, version, fair, tmp_path):
    path = tmp_path / "rules.json"
    fair.save(path)
    content = json.loads(path.read_bytes())
    if version == 1:
        content = json.loads((SAVED / "fair-rules-format-1.json").read_bytes())["by_tau"][0]
        content["trees"].sort(key=lambda tree: len(tree["rules"]))
    path.write_text(json.dumps(content, sort_keys=True))
    assert fairbandit.load_rules(path).certified
    edit(content)
    path.write_text(json.dumps(content))
    for _ in range(2):  # Saving them again does not bring it back.
        rules = fairbandit.load_rules(path)
        assert not rules.certified
        assert "edited" in str(rules) and "gain" not in str(rules)
        rules.save(path)


def test_a_rule_that_names_a_label_never_seen_is_reported(tmp_path, caplog):
    rules_for("wide").save(path := tmp_path / "rules.json")
    text = path.read_text(encoding="utf-8").replace('_of": ["top"]', '_of": ["topp"]')
    path.write_text(text.replace('"arm": {"offer": "mail"}', '"arm": {"offer": "male"}'), "utf-8")
    fairbandit.load_rules(path).apply(pd.DataFrame({"x": ["top"]}))
    assert "x = topp, which the log never had. Did you mean 'top'?" in caplog.text
    assert "offer = male, which the log never had" in caplog.text


@pytest.mark.parametrize(
    ("name", "tau", "options", "arms"),
    [
        ("fair-rules", 0.1, {}, "mmmmmmmmmnmnmmmmnnnmmmmn"),
        ("fair-rules", 0.1, {"id": "user"}, "mmmmnmmmmmnmmnnmnnmmnmmn"),
        ("rules-mixture", None, {"seed": 3}, "nmnnnnnmnnnnnnnnnmnmnnnn"),
    ],
)
def test_rules_of_format_1_give_the_arms_that_they_gave(name, tau, options, arms, tmp_path):
    """380f065 wrote the files and these arms. Never make them again: users hold others."""
    rules = fairbandit.load_rules(SAVED / f"{name}-format-1.json", tau)
    new = users(24, np.random.default_rng(5)).assign(user=range(24))
    assert "".join(arm[0] for arm in rules.apply(new, **options).arm_offer) == arms
    assert rules.certified == (tau is not None) and "edited" not in str(rules)
    rules.save(tmp_path / "again.json")
    assert fairbandit.load_rules(tmp_path / "again.json") == rules


def test_rules_of_format_2_stay_certified_and_give_the_arms_that_they_gave():
    """Never make the file again: users hold others like it."""
    rules = fairbandit.load_rules(SAVED / "fair-rules-format-2.json")
    new = users(24, np.random.default_rng(5)).assign(user=range(24))
    assert rules.certified and len(rules.document.trees) == 2
    assert "".join(arm[0] for arm in rules.apply(new).arm_offer) == "mnmnmnnnmnnnnnnmnnnmnnmm"
    explored = rules.apply(new, id="user", explore=0.5).arm_offer
    assert "".join(arm[0] for arm in explored) == "mnnnmnnnmmnnmmnnnnmmnnmm"


def test_each_night_explores_other_users_and_says_how_to_repeat_it(run, tmp_path, capsys):
    def night(*options):
        assert run("new.csv", "-o", "out.csv", "--explore", "0.5", *options) == 0
        return (tmp_path / "out.csv").read_text()

    (new := pd.DataFrame({"x": [20, 80] * 100})).to_csv("new.csv", index=False)
    first, seed = night(), capsys.readouterr().out.split("--seed ")[1].strip(".\n")
    assert night() != first == night("--seed", seed)
    drawn = (rules := rules_for("whole")).apply(new, explore=0.5)
    assert not drawn.equals(rules.apply(new, explore=0.5))
    assert drawn.equals(rules.apply(new, explore=0.5, seed=drawn.attrs["seed"]))


def test_a_tree_of_format_1_still_applies():
    rules = fairbandit.load_rules(SAVED / "rules-format-1.json")
    new = pd.DataFrame({"age": [37, 38, 20], "member": [1, 1, 0]})
    assert list(rules.apply(new).arm_offer) == ["mail", "none", "none"]
    assert "edited" not in str(rules)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rules_for("whole").save("rules.json")
    return lambda *words: main(["apply", "rules.json", *words])


@pytest.mark.parametrize(
    "text", ['x\n25\n""\n60\n30\n', "x\n25\n\n60\n30\n\n\n", "x,y\n25,a\n,\n60,b\n\n30,c\n,\n"]
)
def test_a_user_without_any_value_keeps_their_row(text, run, tmp_path):
    (tmp_path / "new.csv").write_text(text)
    assert run("new.csv", "-o", "out.csv") == 0
    assert list(pd.read_csv("out.csv").arm_offer) == ["mail", "none", "none", "mail"]


def test_the_table_keys_are_options(run, tmp_path, capsys):
    (tmp_path / "new.csv").write_bytes("é|20,5%\nb|-\nc|80,5%\n".encode("cp850"))
    keys = ["new.csv", "-o", "out.csv", "--columns", "name,x", "--encoding", "cp850"]
    keys += ["--delimiter", "|", "--missing=-", "--decimal", ",", "--explore", "0"]
    assert run(*keys) == 2
    assert "Set --scale" in capsys.readouterr().err
    assert run(*keys, "--scale", "x=1") == 0
    out = pd.read_csv("out.csv")
    assert (out.name[0], list(out.arm_offer)) == ("é", ["mail", "none", "none"])
    assert list(out.propensity) == [1, 1, 1]


def test_no_file_of_a_folder_is_overwritten(run, tmp_path, capsys):
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "n.csv").write_text("x\n1\n")
    assert run("new", "-o", "new/n.csv") == run("new/*.csv", "-o", "new/../new/n.csv") == 2
    assert "one of the files to read" in capsys.readouterr().err
    assert (tmp_path / "new" / "n.csv").read_text() == "x\n1\n"


def test_parquet_columns_come_out_as_they_went_in(run):
    columns = {"x": [20, None], "note": [None, "=1"], "tags": [[1], None], "day": DAYS[:2]}
    pq.write_table(table := pa.table(columns | {"f": np.float32([0.1, 2])}), "new.parquet")
    assert run("new.parquet", "-o", "out.parquet") == 0
    assert pq.read_table("out.parquet").drop_columns("arm_offer").equals(table)


def test_guarded_cells_are_counted_unless_verbatim(run, tmp_path, caplog):
    (tmp_path / "new.csv").write_text("x,phone\n20,+44 20 7946 0958\n30,-5\n80,=1\n")
    run("new.csv", "-o", "out.csv", "--verbatim")
    assert list(pd.read_csv("out.csv").phone) == ["+44 20 7946 0958", "-5", "=1"]
    assert not caplog.text
    run("new.csv", "-o", "out.csv")
    assert list(pd.read_csv("out.csv").phone) == ["'+44 20 7946 0958", "-5", "'=1"]
    assert "2 cells of 'phone'" in caplog.text
