"""A saved policy that is damaged or too large is refused, and never reaches the compiled loop."""

import io
import json
import pickle
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import fairbandit
from fairbandit import FairbanditError, limits

USER = {"male": 1, "senior": 0}


@pytest.fixture(
    scope="module",
    params=[
        "f-ts-robust",
        pytest.param("f-ts-bayes", marks=pytest.mark.slow),
        pytest.param("linucb-warm", marks=pytest.mark.slow),
    ],
)
def members(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "policy"
    fairbandit.load_study("job-ads").policy(request.param, tau=0.3).save(path)
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


@pytest.fixture
def load(tmp_path):
    def loaded(members, compression=zipfile.ZIP_STORED):
        with zipfile.ZipFile(tmp_path / "policy", "w", compression) as file:
            for name, content in members.items():
                file.writestr(name, content)
        return fairbandit.load_policy(tmp_path / "policy")

    return loaded


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_an_array_of_the_wrong_shape_or_out_of_range_is_refused(members, load):
    assert load(members).select(USER).arm
    for name in members.keys() - {"header.json"}:
        if not (array := np.load(io.BytesIO(members[name]))).size:
            continue
        wrong = np.nan if array.dtype.kind == "f" else -2
        changed = [array[:-1], array.astype(str)]
        if "generator" not in name:  # Any bits are a state of the generator.
            changed.append(np.full_like(array, wrong))
        if array.dtype.kind == "i" and "profile_rows" not in name:
            changed.append(array + 10**6)
        for other in changed[: 1 if "generator" in name else None]:
            with pytest.raises(FairbanditError, match="damaged"):
                load(members | {name: as_npy(other)})


def test_any_changed_value_in_the_header_is_refused_or_harmless(members, load):
    def places(node):
        keys = node if isinstance(node, dict) else range(len(node))
        for key in keys:
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    header, rng, refused = json.loads(members["header.json"]), np.random.default_rng(0), 0
    found, values = list(places(header)), [None, -1, 10**30, "x", [], float("nan")]
    for at in rng.choice(len(found), 120):
        node, key = found[at]
        kept, node[key] = node[key], values[rng.integers(len(values))]
        refused += 1
        with suppress(FairbanditError):
            policy = load(members | {"header.json": json.dumps(header)})
            refused -= 1
            policy.update(USER, policy.select(USER).arm, 0.5, {"appeal": 1})
        node[key] = kept
    assert refused > 80


def test_a_flipped_or_missing_byte_is_refused_or_harmless(members, load, tmp_path):
    expected, path = load(members).select(USER), tmp_path / "policy"
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for at in rng.integers(len(whole), size=60):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        with suppress(FairbanditError):
            assert fairbandit.load_policy(path).select(USER) == expected
    for content in (whole[:-40], b"", pickle.dumps({})):
        path.write_bytes(content)
        with pytest.raises(FairbanditError, match="not a saved policy"):
            fairbandit.load_policy(path)


def test_sizes_are_checked_before_anything_is_unpacked(members, load, monkeypatch):
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), claim)
    with pytest.raises(FairbanditError, match="damaged"):
        load(members | {"value.count.npy": buffer.getvalue()})
    with pytest.raises(FairbanditError, match="damaged"):
        load(members | {"header.json": "[" * 100_000})
    assert load(members, zipfile.ZIP_DEFLATED).name
    for name in ("SAVED_POLICY", "SAVED_HEADER", "SAVED_PACKED"):
        with monkeypatch.context() as patch, pytest.raises(FairbanditError, match="limit is 100"):
            patch.setattr(limits, name, getattr(limits, name)._replace(most=100))
            load(members, zipfile.ZIP_DEFLATED)


def test_a_later_format_asks_for_an_upgrade(members, load):
    header = json.loads(members["header.json"]) | {"format": 99}
    with pytest.raises(FairbanditError, match="Upgrade"):
        load({"header.json": json.dumps(header)})
