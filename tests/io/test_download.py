import gzip
import hashlib
import logging
import time
from email.utils import formatdate

import pytest

from fairbandit.errors import FairbanditError, Unreachable
from fairbandit.io import download as module
from fairbandit.io.download import download
from fairbandit.io.fingerprint import sha256_of
from loopback import ERROR_PAGE, Reply, refusing, serve

DATA = b"age,sex\n" + b"39,Male\n" * 20_000
HASH = hashlib.sha256(DATA).hexdigest()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(time, "sleep", (taken := []).append)
    return taken


@pytest.fixture
def target(tmp_path):
    return tmp_path / "cache" / "data.csv"


@pytest.mark.parametrize("pinned", [None, HASH, HASH.upper()])
def test_saves_the_file_and_returns_its_hash(target, pinned):
    with serve({"/a": Reply(status=302, headers={"Location": "/b"}), "/b": DATA}) as server:
        assert download(server.url("/a"), target, pinned) == HASH
    assert sha256_of(target) == HASH
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("first", [Reply(DATA, cut_after=70_000), Reply(status=503)])
def test_a_second_attempt_starts_afresh(target, first):
    with serve({"/a": [first, DATA]}) as server:
        assert download(server.url("/a"), target, None) == HASH
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("reply", "reason", "requests"),
    [
        (Reply(ERROR_PAGE, 404), "404.*Not Found", 1),
        (Reply(ERROR_PAGE), "web page", 1),
        (Reply(b""), "empty file", 1),
        (Reply(status=429), "429", 3),
        (Reply(DATA, cut_after=100), "connection was cut", 3),
    ],
)
def test_unreachable(target, pauses, reply, reason, requests):
    with serve({"/a": reply}) as server, pytest.raises(Unreachable, match=reason):
        download(server.url("/a"), target, None)
    assert len(server.requests) == requests
    assert pauses == [1, 2][: requests - 1]
    assert not list(target.parent.iterdir())


def test_a_stall_times_out(target, monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT", 0.05)
    stall = {"/a": Reply(DATA, stall_after=100)}
    with serve(stall) as server, pytest.raises(Unreachable, match="no answer"):
        download(server.url("/a"), target, None)
    assert not list(target.parent.iterdir())


def test_no_connection(target):
    with refusing() as url, pytest.raises(Unreachable, match="no connection"):
        download(url, target, None)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_fails(target, monkeypatch, scheme):
    with refusing("") as proxy, serve({"/a": DATA}) as server:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        url = server.url("/a").replace("http", scheme)
        for address in (proxy, "http://[", proxy.replace("http", "unknown")):
            monkeypatch.setenv(f"{scheme}_proxy", address)
            with pytest.raises(Unreachable):
                download(url, target, None)
    assert not server.requests


def test_a_wrong_file_is_refused_and_replaces_nothing(target):
    body, pinned, complaint = DATA, "0" * 64, f"{HASH}, not {'0' * 64}"
    target.parent.mkdir()
    target.write_text("earlier")
    with serve({"/a": body}) as server, pytest.raises(FairbanditError, match=complaint) as caught:
        download(server.url("/a"), target, pinned)
    assert not isinstance(caught.value, Unreachable)
    assert [path.read_text() for path in target.parent.iterdir()] == ["earlier"]


def test_content_encoding_leaves_the_files_own_bytes(target):
    packed = gzip.compress(DATA)
    reply = Reply(packed, headers={"Content-Encoding": "gzip"})
    with serve({"/a.csv.gz": reply, "/a.csv": reply}) as server:
        download(server.url("/a.csv.gz"), target, None)
        assert target.read_bytes() == packed
        download(server.url("/a.csv"), target, None)
        assert target.read_bytes() == DATA


def test_reports_progress(target, monkeypatch, caplog):
    monkeypatch.setattr(module, "_PROGRESS_SECONDS", 0)
    with serve({"/a": DATA}) as server, caplog.at_level(logging.INFO, "fairbandit"):
        download(server.url("/a"), target, None)
    assert caplog.messages[-1].endswith("0.2 of 0.2 MB")
    assert caplog.records[-1].name == "fairbandit.progress"


@pytest.mark.parametrize("url", ["data.csv", "file:data.csv", "http://"])
def test_only_web_addresses(target, url):
    with pytest.raises(FairbanditError, match="address") as caught:
        download(url, target, None)
    assert not isinstance(caught.value, Unreachable)


def test_a_target_that_cannot_be_written(target):
    target.parent.write_text("a file, not a folder")
    with serve({"/a": DATA}) as server, pytest.raises(FairbanditError, match="cannot be written"):
        download(server.url("/a"), target, None)


PACKED = gzip.compress(DATA)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(DATA[:100], 206), "206"),
        (Reply(b"Your export is being prepared.", 202), "202"),
        (Reply(PACKED[:-20]), "cut short"),
        (Reply(PACKED[:-20], headers={"Content-Encoding": "gzip"}), "cut short"),
        (Reply(b"PK\x03\x04" + DATA), "cut short"),
        (Reply(b"PAR1\x15" + DATA), "cut short"),
    ],
)
def test_less_than_the_whole_file_is_never_kept(target, reply, reason):
    with serve({"/a": reply, "/b": [reply, DATA]}) as server:
        with pytest.raises(Unreachable, match=reason):
            download(server.url("/a"), target, None)
        assert not list(target.parent.iterdir())
        assert download(server.url("/b"), target, None) == HASH


@pytest.mark.parametrize(("asked", "expected"), [("7", 7), ("date", 30), ("soon", 1)])
def test_it_waits_as_long_as_the_server_asks(target, pauses, asked, expected):
    asked = formatdate(time.time() + 30, usegmt=True) if asked == "date" else asked
    with serve({"/a": [Reply(status=429, headers={"Retry-After": asked}), DATA]}) as server:
        assert download(server.url("/a"), target, None) == HASH
    assert pauses == [pytest.approx(expected, rel=0.3)]


def test_it_does_not_wait_an_hour_nor_ask_again_sooner(target, pauses):
    busy = Reply(status=503, headers={"Retry-After": 3600})
    with serve({"/a": busy}) as server, pytest.raises(Unreachable, match="again in 3,600 s"):
        download(server.url("/a"), target, None)
    assert (len(server.requests), pauses) == (1, [])
