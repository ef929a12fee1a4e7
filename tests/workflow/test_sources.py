"""Where a source comes from: its path, the mirror, its url, the bundled counts."""

import hashlib
import json
from pathlib import Path

import pandas as pd
import pytest

import fairbandit
from commands import fairbandit as run
from fairbandit import FairbanditError
from fairbandit.config.config import Source, resolve_config
from fairbandit.config.load import load_variants
from fairbandit.data.counts import can_serve, counts_file
from fairbandit.data.fetch import fetch
from loopback import ERROR_PAGE, serve
from own_files import people, videos, write_study

BODY = b"age,sex\n30,f\n40,m\n"
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """Tests that use it must give every source a path or one of its addresses."""
    monkeypatch.setenv("FAIRBANDIT_OFFLINE", "0")
    with serve({"/a.csv": BODY, "/other.csv": BODY + b"50,f\n"}) as server:
        yield server


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    (folder := tmp_path / "mirror").mkdir()
    monkeypatch.setenv("FAIRBANDIT_MIRROR", str(folder))
    return folder


@pytest.fixture
def get(tmp_path):
    def get(counts=True, **source):
        source = Source.parse({"sha256": SHA256} | source, "source")
        return fetch("adult", source, tmp_path / "downloads", counts_can_serve=counts)

    return get


def test_a_path_comes_first_and_has_no_checksum(get, server, mirror, tmp_path):
    (mirror / "a.csv").write_bytes(BODY)
    (own := tmp_path / "own.csv").write_bytes(b"other")
    found = get(path=own, url=server.url("/a.csv"))
    assert (found.origin, found.path, server.requests) == ("path", str(own), [])
    assert found.sha256 == hashlib.sha256(b"other").hexdigest()


def test_nothing_stands_in_for_a_path_that_is_not_there(get, server, tmp_path):
    with pytest.raises(FairbanditError, match=r"sources\.adult\.path: there is no file"):
        get(path=tmp_path / "gone.csv", url=server.url("/a.csv"))


def test_the_mirror_comes_before_the_url(get, server, mirror):
    (mirror / "a.csv").write_bytes(BODY)
    assert (get(url=server.url("/a.csv?v=2")).origin, server.requests) == ("mirror", [])


def test_the_url_serves_what_the_mirror_lacks_and_is_asked_once(get, server, mirror):
    first, second = get(url=server.url("/a.csv")), get(url=server.url("/a.csv"))
    assert (first.origin, Path(first.path).read_bytes()) == ("url", BODY)
    assert (second, server.requests) == (first, ["/a.csv"])


@pytest.mark.parametrize(
    ("path", "why"), [("/gone.csv", "404"), ("/page.csv", "web page"), ("/empty.csv", "empty file")]
)
def test_the_counts_serve_when_the_url_fails_and_one_line_says_so(path, why, get, server, caplog):
    server.routes |= {"/page.csv": ERROR_PAGE, "/empty.csv": b""}
    assert get(url=server.url(path)).origin == "bundled counts"
    (message,) = caplog.messages
    assert "Using the bundled counts of 'adult'" in message
    assert why in message


def test_offline_nothing_is_asked_for(get, server, monkeypatch):
    monkeypatch.setenv("FAIRBANDIT_OFFLINE", "1")
    assert (get(url=server.url("/a.csv")).origin, server.requests) == ("bundled counts", [])


def test_the_counts_never_stand_in_for_a_failed_checksum(get, server, mirror, tmp_path):
    with pytest.raises(FairbanditError, match="gave a file with SHA-256"):
        get(url=server.url("/other.csv"))
    assert not list(tmp_path.glob("downloads/*"))
    (mirror / "a.csv").write_bytes(b"other")
    with pytest.raises(FairbanditError, match="fails its checksum"):
        get(url=server.url("/a.csv"))


def test_a_changed_url_drops_the_checksum_and_the_hash_found_is_recorded(server, tmp_path):
    source = resolve_config({"sources": {"adult": {"url": server.url("/a.csv")}}}).sources["adult"]
    assert fetch("adult", source, tmp_path / "a.csv", counts_can_serve=False).sha256 == SHA256


@pytest.mark.parametrize(
    ("keys", "source", "serves"),
    [
        ({"sample": 100, "reward": {"noise": 0.3}}, {}, True),
        ({"vary": {"users.age.label": ["Age"]}}, {}, True),
        ({"vary": {"users.age.above": [40]}}, {}, False),
        ({"vary": {"users.sex.groups": [{"female": "Male", "male": "Female"}]}}, {}, False),
        ({"user_table": {"keep": "age > 30"}}, {}, False),
        ({"user_table": {"missing": "Other"}}, {}, False),
        ({}, {"url": "http://127.0.0.1/adult.data"}, False),
        ({}, {"sha256": SHA256}, False),
    ],
)
def test_the_counts_serve_only_their_own_source_and_binning(keys, source, serves, tmp_path):
    study = load_variants(write_study(tmp_path, {"extends": "adult-video", **keys}), {})[-1].spec
    sources = resolve_config({"sources": {"adult": source}}).sources
    assert can_serve("adult", sources["adult"], study) == serves
    assert can_serve("youtube", sources["youtube"], study)


def test_another_binning_needs_the_file(tmp_path):
    path = write_study(tmp_path, {"extends": "adult-video", "user_table": {"keep": "age > 30"}})
    with pytest.raises(FairbanditError, match=r"--config sources\.adult\.path=FILE"):
        fairbandit.load_study(path).audit()


def test_the_mirror_and_the_counts_give_identical_results(shared, monkeypatch, caplog):
    def results():
        study = fairbandit.load_study("adult-video")
        return study.edges(), study.audit(), study.simulate(["f-ts-warm"], trials=2, rounds=300)

    from_counts = results()
    assert caplog.text.count("Using the bundled counts") == 2
    monkeypatch.setenv("FAIRBANDIT_MIRROR", str(shared / "mirror"))
    from_files = results()
    assert caplog.text.count("Using the bundled counts") == 2
    assert from_files[0] == from_counts[0]
    for one, other in zip(from_files[1:], from_counts[1:], strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_the_bundled_counts_are_what_their_target_makes_of_the_files(shared, tmp_path):
    run(tmp_path, "run", "--cores", 1, "counts", FAIRBANDIT_MIRROR=shared / "mirror")
    for name, rows in (("adult", 32_561), ("youtube", 1_580)):
        made = (tmp_path / "results" / "counts" / f"{name}.json").read_text()
        assert made == counts_file(name).read_text()
        assert sum(json.loads(made)["counts"].values()) == rows


@pytest.mark.slow
def test_counts_are_not_made_from_counts(tmp_path):
    output = run(tmp_path, "run", "--cores", 1, "counts", fails=True)
    assert "'adult' came from: bundled counts" in output
    assert not list(tmp_path.glob("results/counts/*"))


@pytest.mark.slow
def test_a_run_on_another_url_and_path_records_both(server, tmp_path):
    server.routes["/census.csv"] = body = people().to_csv(index=False).encode()
    videos().to_csv(tmp_path / "crawl.csv", index=False)
    sources = {"adult": {"url": server.url("/census.csv")}, "youtube": {"path": "crawl.csv"}}
    small = {"trials": 2, "rounds": 200, "policies": ["d-ucb"], "thresholds": [0.1]}
    config = write_study(tmp_path, {"sources": sources, **small}, "swap")
    output = run(tmp_path, "run", "adult-video", "--cores", 1, "--configfile", config)

    assert "the arms and their rewards are unchanged" in output
    recorded = json.loads((tmp_path / "results" / "provenance.json").read_text())["sources"]
    assert (recorded["adult"]["origin"], recorded["youtube"]["origin"]) == ("url", "path")
    assert recorded["adult"]["sha256"] == hashlib.sha256(body).hexdigest()
    assert pd.read_csv(tmp_path / "results" / "adult-video" / "arms.csv")["count"].sum() == 300
