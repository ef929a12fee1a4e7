"""Studies on other files and on networks."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fairbandit
from fairbandit.cli import main
from fairbandit.config.config import resolve_config
from fairbandit.config.load import load_variants, locate
from fairbandit.io.bif import format_bif
from fairbandit.studies.learning import as_network
from fairbandit.studies.pipeline import Stages
from own_files import NETWORK, TABLES, people, videos, write_files, write_study

ROOT = Path(__file__).parents[2]


@pytest.fixture
def study(tmp_path):
    write_files(tmp_path)
    return lambda keys: fairbandit.load_study(write_study(tmp_path, keys))


def stages(path, **sources):
    spec = load_variants(locate(path), {})[0].spec
    return Stages(spec, resolve_config({"sources": sources}).sources_of(spec))


def plays(study):
    """Whether a guarded, warm policy gets through its trials."""
    trials = study.simulate(["f-ts-warm"], trials=2, rounds=100, thresholds=[0.1])
    return len(trials) == 2 and trials.regret.between(0, 100).all()


def as_published(frame):
    return "".join(", ".join(map(str, row)) + "\n" for row in frame.to_numpy()) + "\n"


EDITIONS = {
    "no header": as_published,
    "a comment, and full stops": lambda frame: (
        "|1x3 A comment\n" + as_published(frame.assign(income=frame.income + "."))
    ),
    "a header with gender": lambda frame: (
        frame.rename(columns={"sex": "gender"}).to_csv(index=False, lineterminator="\r\n").strip()
    ),
    "a spreadsheet's export": lambda frame: (
        "Census\n\n" + frame.iloc[:, ::-1].to_csv(index=False, sep=";").upper()
    ),
}


@pytest.mark.parametrize("edition", EDITIONS)
def test_a_path_is_enough_for_another_edition_of_the_users(edition, tmp_path):
    frame = people()
    (path := tmp_path / "census").write_text(EDITIONS[edition](frame), newline="")
    users = stages("adult-video", adult={"path": path}).data.users
    binned = [frame.age > frame.age.median(), frame.sex == "Male", frame.race == "White"]
    expected = frame.groupby([*binned, frame.income == ">50K"]).size()
    assert users.codes.tolist() == [list(map(int, key)) for key in expected.index]
    assert users.counts.tolist() == expected.tolist()


@pytest.mark.parametrize(("rows", "unchanged"), [(300, True), (8, False)])
def test_arms_are_the_item_types_of_another_crawl(rows, unchanged, tmp_path, caplog):
    frame, path = videos(rows), tmp_path / "crawl.txt"
    pd.concat([frame, frame[:3]]).to_csv(path, sep="\t", header=False, index=False)
    swapped = stages("adult-video", youtube={"path": path})
    features = frame[["length", "ratings", "views", "comments"]]
    expected = (features > features.median()).value_counts().sort_index()
    assert swapped.sampled.space.arms.tolist() == [list(map(int, key)) for key in expected.index]
    assert swapped.data.items.counts.tolist() == expected.tolist()
    assert swapped.data.items.dropped == {"a repeated id": 3}
    assert ("the arms and their rewards are unchanged" in caplog.text) == unchanged


def test_a_source_replaces_the_path_that_a_study_inherits(tmp_path):
    write_files(tmp_path)
    people(50).to_csv(tmp_path / "few.csv", index=False)
    write_study(tmp_path, TABLES, "parent")
    child = write_study(tmp_path, {"extends": "parent.yaml", "user_table": {"source": "few"}})
    assert stages(child, few={"path": tmp_path / "few.csv"}).data.users.counts.sum() == 50


def test_the_audit_of_two_tables_is_their_formula(study):
    audit = study(TABLES).audit()
    popular = audit.arm_views.str.startswith(">")
    expected = 0.3 * popular * audit.user_sex.map({"f": 1, "m": -1})
    assert audit.delta_low.tolist() == pytest.approx(expected.tolist())
    assert audit.delta_high.tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(
    ("mean", "warning"),
    [
        ("0.5 * views", "'sex' has no path to the reward"),
        ("0.5 * sex", "No arm feature has a path to the reward"),
        ("0.3 * (sex + views + (age > 30))", "'age' makes no difference"),
    ],
)
def test_a_result_that_is_no_finding_is_called_so(mean, warning, study, caplog):
    study(TABLES).audit()
    assert warning not in caplog.text
    study(TABLES | {"reward": {"mean": mean, "noise": 0.1}}).audit()
    assert warning in caplog.text


def test_a_network_is_cut_to_the_rewards_ancestors_with_the_arm_set(study):
    ads = study(NETWORK)
    assert ads.edges() == [
        ("age", "click"),
        ("appeal", "click"),
        ("gender", "appeal"),
        ("wording", "appeal"),
    ]
    audit = ads.audit().set_index(["user_gender", "user_age", "arm_wording"])
    assert audit.loc[("f", "young", "bold"), "mean"] == pytest.approx(0.6 * 0.1 + 0.4 * 0.7)
    assert audit.loc[("f", "young", "bold"), "delta_high"] == pytest.approx(0.5 * 0.6)
    assert audit.xs("plain", level="arm_wording").delta_high.abs().max() < 1e-12


@pytest.mark.parametrize("method", ["pc", "ges"])
def test_a_large_sample_teaches_the_true_graph(method, study):
    learned = study(NETWORK | {"learn": True, "graph": {"method": method}}).edges()
    assert learned == study(NETWORK).edges()


@pytest.mark.parametrize("method", ["pc", "ges"])
def test_required_and_forbidden_edges_are_obeyed(method, study, caplog):
    graph = {"method": method, "require": ["gender -> age"], "forbid": [["age", "click"]]}
    edges = study(NETWORK | {"learn": True, "graph": graph}).edges()
    assert ("gender", "age") in edges
    assert ("age", "click") not in edges
    assert "rules out true edges: age → click" in caplog.text


def test_wrong_beliefs_cost_fairness_and_leave_the_audit_true(study):
    blind = study(NETWORK | {"graph": {"edges": ["wording -> appeal", "appeal -> click"]}})
    assert blind.edges() == [("appeal", "click"), ("wording", "appeal")]
    informed = study(NETWORK)
    pd.testing.assert_frame_equal(blind.audit(), informed.audit())
    size = {"trials": 2, "rounds": 500, "thresholds": [0.1]}
    assert informed.simulate(["f-ts"], **size).unfair.max() == 0
    assert blind.simulate(["f-ts"], **size).unfair.min() > 250


def test_a_written_model_reads_back_as_a_network(tmp_path):
    learned = stages("adult-video").fit.model
    (tmp_path / "model.bif").write_text(format_bif(as_network(learned), "model"))
    roles = learned.space.roles
    keys = {"network": "model.bif", "users": list(roles.users), "arms": list(roles.arms)}
    keys |= {"sensitive": "sex", "reward": {"name": "R", "success": 1}}
    again = stages(write_study(tmp_path, keys)).sampled.truth
    assert again.space.variables["income"].levels == ("<=50K", ">50K")
    assert again.reward.parents == learned.reward.parents
    assert again.reward.mean == pytest.approx(learned.reward.mean.clip(0, 1))
    assert again.population.weight == pytest.approx(learned.population.weight)


def yaml_blocks(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"```yaml\n# (\S+)\n(.*?)```", text, re.DOTALL), text.count("```yaml")


def test_the_walk_through_shows_the_example_files():
    blocks, count = yaml_blocks("docs/own-data.md")
    assert len(blocks) == count > 0
    for name, text in blocks:
        assert (ROOT / name).read_text(encoding="utf-8") == text


def test_the_references_examples_run(tmp_path, monkeypatch):
    write_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks, count = yaml_blocks("config/README.md")
    assert len(blocks) == count > 0
    for name, text in blocks:
        Path(name).write_text(text, encoding="utf-8")
        assert main(["check", name]) == 0
        assert plays(fairbandit.load_study(name))


@pytest.mark.parametrize(
    ("source", "file", "rows"),
    [
        ("adult", "adult.test", 16_281),
        ("adult", "adult-kaggle.csv", 48_842),
        ("youtube", "youtube-0303-depth1.txt", 1_437),
    ],
)
def test_published_editions_run_with_only_a_path(source, file, rows, shared):
    sources = {source: {"path": shared / "swap" / file}}
    data = stages("adult-video", **sources).data
    assert (data.users if source == "adult" else data.items).counts.sum() == rows
    swapped = fairbandit.load_study("adult-video", sources=sources)
    assert swapped.separator().names == ("age", "income", "ratings", "views")
    assert plays(swapped)


@pytest.mark.parametrize(
    ("example", "files", "cells"),
    [
        ("bank-trending", ["swap/bank.zip", "swap/youtube-trending.csv"], 54),
        ("german-credit", ["swap/german.data"], 16),
        ("insurance", ["networks/insurance.bif"], 48),
    ],
)
def test_the_examples_run_on_their_published_files(example, files, cells, shared, tmp_path):
    for file in files:
        (tmp_path / Path(file).name).symlink_to(shared / file)
    own = fairbandit.load_study(shutil.copy(ROOT / "examples" / f"{example}.yaml", tmp_path))
    assert own.separator().size == cells
    assert own.audit().delta_high.max() > 0.1
    assert plays(own)


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize(
    ("network", "users", "arms", "reward"),
    [
        ("asia", ["asia", "tub"], ["smoke"], ("dysp", "no")),
        ("insurance", ["Age", "SocioEcon"], ["Antilock", "Airbag"], ("MedCost", "Thousand")),
        ("alarm", ["HYPOVOLEMIA", "LVFAILURE"], ["MINVOLSET", "FIO2"], ("BP", "NORMAL")),
        ("link", ["N13_d_f", "N6_d_f"], ["Z_43_a_m", "Z_21_a_f"], ("N43_d_m", "1")),
    ],
)
def test_published_networks_run(network, users, arms, reward, learn, shared, study):
    keys = {"network": str(shared / "networks" / f"{network}.bif"), "learn": learn}
    keys |= {"users": users, "sensitive": users[0], "arms": arms}
    own = study(keys | {"reward": {"name": reward[0], "success": reward[1]}})
    assert own.audit().delta_high.max() > 0.01
    assert plays(own)
