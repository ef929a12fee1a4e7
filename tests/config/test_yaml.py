"""YAML's merges and types, the limits on a study's size, and a study given in Python."""

import json

import numpy as np
import pandas as pd
import pytest

import fairbandit
from fairbandit.cli.snakemake_options import snakemake_command
from fairbandit.config.config import resolve_config, unpacked
from fairbandit.config.load import load_variants
from fairbandit.config.yaml_file import parse_yaml
from fairbandit.errors import FairbanditError

OPTIONS = '{a: False, b: "007", c: 010, d: 1e-3, e: no, f: [1, x, "2"], g: ~, h: !!str 5}'
TYPED = {"a": False, "b": "007", "c": 10, "d": 0.001, "e": False, "f": [1, "x", "2"], "g": None}
TYPED |= {"h": "5"}
MINE = f'{{name: mine, class: "m:M", options: {OPTIONS}}}'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "study.yaml").write_text(f"extends: job-ads\n{text}")
        return [variant.spec for variant in load_variants(path, {})]

    return load


def test_merges_follow_yaml():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b], '<<': 4}"
    assert parse_yaml(text, "")["c"] == {"x": "3", "y": "1", "z": "2", "<<": "4"}
    with pytest.raises(FairbanditError, match=r"line 1: .*`<<` takes a mapping"):
        parse_yaml("a: {<<: 3}", "")


def test_options_keep_their_types_and_labels_stay_text(load):
    first, varied = load(f"policies: [{MINE}]\nvary: {{policies.mine.options.a: [True]}}")
    assert json.dumps(first.policies[0].options) == json.dumps(TYPED)
    assert varied.policies[0].options["a"] is True
    assert parse_yaml("arms: {options: [no, 007]}", "") == {"arms": {"options": ["no", "007"]}}


def test_options_keep_their_types_through_snakemakes_command_line(tmp_path):
    from snakemake.cli import parse_config

    words = snakemake_command(tmp_path, [], ["--config", f"policies=[{MINE}]"], None)
    config = unpacked(parse_config([words[words.index("--config") + 1]]), from_command_line=True)
    assert json.dumps(config["policies"][0]["options"]) == json.dumps(TYPED)
    typed_there = parse_config(["policies=[{class: m, options: {a: False, d: 0.1}}]"])
    (entry,) = unpacked(typed_there, from_command_line=True)["policies"]
    assert entry["options"] == {"a": False, "d": 0.1}


ALIASES = [f"&a{i} [{', '.join([f'*a{i - 1}' if i else 'x'] * 9)}]" for i in range(30)]
MERGES = [f"&a{i} {{<<: [*a{i - 1}, *a{i - 1}]}}" if i else "&a0 {x: 1}" for i in range(20)]


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("trials: 1000000000", "trials"),
        ("rounds: 10000000000", "rounds in a trial"),
        ("trials: 1000\nrounds: 1000000000", "rounds in all"),
        ("trials: 100000\nreplicates: 11", "trials"),
        ("vary: {trials: [10, 1000000000]}", "trials"),
        (f"title: [{', '.join(ALIASES)}]", "values"),
        (f"title: [{', '.join(MERGES)}]", "values"),
        ("title: " + "[" * 5_000, "levels of nesting"),
        ("title: &a [*a]", "levels of nesting"),
    ],
    ids=lambda text: text[:24],
)
def test_a_study_past_a_limit_is_refused(text, limit, load):
    with pytest.raises(FairbanditError, match=rf"study\.yaml.* needs [\d,]+ {limit}.*the limit is"):
        load(text)


def test_a_mapping_with_a_dataframe_is_the_study_of_their_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.random(400) < 0.5 for name in ("male", "mail", "bought")})
    rows.to_csv("log.csv", index=False)
    keys = {"users": ["male"], "sensitive": "male", "arms": ["mail"], "control": False}
    keys |= {"reward": {"name": "bought", "success": True}, "thresholds": [0.1]}
    (tmp_path / "mine.yaml").write_text(json.dumps(keys | {"log": "log.csv"}))
    expected = fairbandit.load_study("mine.yaml").verdict()
    keys |= {"name": "mine", "users": pd.Index(["male"]), "thresholds": np.array([0.1])}
    logs = (rows, {"path": rows}, [tmp_path / "log.csv"], "*.csv")
    studies = [fairbandit.load_study(keys | {"log": log}) for log in logs]
    rows["bought"] = False  # The study holds the rows as they were.
    for study in studies:
        pd.testing.assert_frame_equal(study.verdict(), expected)


def test_a_mapping_can_extend_and_is_checked_like_a_file():
    assert fairbandit.load_study({"extends": "job-ads", "thresholds": 0.3}).thresholds == (0.3,)
    with pytest.raises(FairbanditError, match=r"unknown key 'trails'\. Did you mean 'trials'"):
        fairbandit.load_study({"extends": "job-ads", "trails": 3})


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("thresholds: [0,05]", "thresholds: in a list, 0,05 is read as two numbers.* 0.05"),
        ("thresholds: [0,1, 0,2]", "0,1 is read as two numbers"),
        ("thresholds: 0,05", "not '0,05'. Write a number with a decimal point"),
        ("vary: {thresholds: [[0.1], [0,05]]}", "0,05 is read as two numbers"),
        ("reward: {range: [0,05]}", "0,05 is read as two numbers"),
        ("users: {sex: {cuts: [1,000]}}", "1,000 is read as two numbers"),
        ("users: {sex: {above: 2,5}}", "unknown key '5'. Write a number with a decimal point"),
    ],
)
def test_a_decimal_comma_is_not_taken_for_a_separator(keys, complaint, tmp_path):
    (path := tmp_path / "a.yaml").write_text(f"extends: job-ads\n{keys}\n")
    with pytest.raises(FairbanditError, match=complaint):
        load_variants(path, {})


@pytest.mark.parametrize(
    ("text", "warned"), [("0,25", 1), ("0, 25", 0), ("0,0.25", 0), ("5,25", 0)]
)
def test_thresholds_that_may_have_a_decimal_comma_get_a_warning(text, warned, tmp_path, caplog):
    (path := tmp_path / "a.yaml").write_text(f"extends: job-ads\nthresholds: [{text}]\n")
    assert load_variants(path, {})[0].spec.thresholds == tuple(map(float, text.split(",")))
    assert caplog.text.count("For one threshold, write 0.25") == warned


TYPED_OUT = "title: Größe, in\u202fcm\nusers:\n  a: [1, 2]\narms:\n  - b\n"


@pytest.mark.parametrize(
    "saved",
    [
        TYPED_OUT.replace("\n", "\r\n").encode("utf-16"),
        f"```yaml\r\n{TYPED_OUT}```".encode("utf-8-sig"),
        TYPED_OUT.replace(" ", "\xa0").encode(),
    ],
    ids=["PowerShell", "code fence", "no-break spaces"],
)
def test_a_pasted_file_reads_like_a_typed_one(saved):
    expected = {"title": "Größe, in\u202fcm", "users": {"a": ["1", "2"]}, "arms": ["b"]}
    assert parse_yaml(saved, "a") == expected


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("a:\n\tb: 1", "line 2.*spaces in place of tabs"),
        ('log: "C:\\Users\\data.csv"', "backslash"),
        ("title: Offers: a test", "colon in it is in quotes"),
        ("a: 1\nb:2\nc: 3", "a space after that"),
    ],
)
def test_a_slip_in_yaml_is_told_its_cure(text, cure):
    with pytest.raises(FairbanditError, match=cure):
        parse_yaml(text, "a")


def test_a_source_whose_keys_are_commented_out_keeps_its_defaults():
    assert resolve_config(parse_yaml("sources:\n  adult:\n  # path: a", "")) == resolve_config({})
