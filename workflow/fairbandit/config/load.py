"""From a study file to validated studies: `extends`, the config's overrides, `vary`, replicates."""

import copy
import itertools
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairbandit import limits
from fairbandit.config.parts import GraphSpec, RandomSpec, RewardSpec, TableSpec
from fairbandit.config.schema import StudySpec, with_confounders_as_ahead
from fairbandit.config.spec import Spec
from fairbandit.config.yaml_file import check_size, holds_options, merged, nested, read_yaml
from fairbandit.errors import FairbanditError, suggest
from fairbandit.io.locations import InMemory
from fairbandit.paths import BUNDLED_STUDIES, slug

DEFAULT_POLICIES = ("uniform", "ucb", "c-ucb", "d-ucb", "d-ts", "f-ucb-plus", "f-ts", "f-ucb-mixed")
# Defaults too, where a study learns. The Bayesian one is optional, so that it refuses no study.
LEARNING_POLICIES = ("f-ts-robust", "f-ucb-mixed-robust", "f-ts-bayes")
_OPTIONAL = {"f-ts-bayes": {"name": "f-ts-bayes", "optional": True}}
DEFAULT_LOG_POLICIES = ("uniform", "d-ts-warm", "f-ts-warm", "f-ucb-mixed-warm")
_NO_KEYS = ("name", "replicate", "attributes")  # Fields of a study that its file does not set.
_FILE_KEYS = ("network", "log", "user_table", "item_table")
_SHORT_FORMS = {"reward": "name", **dict.fromkeys(_FILE_KEYS, "path")}
_REPLACED_WHOLE = ("users", "arms", "mediators", "vary", "safe", "control")
_FEATURE_KEYS = ("users", "arms", "mediators")
_PARTS: dict[str, type[Spec]] = {"graph": GraphSpec, "reward": RewardSpec, "user_table": TableSpec}
_MISPLACED = {
    "name": "A study is named after its file.",
    "sources": "It belongs in the config. A study sets or varies a table's `path` or `source`.",
}


@dataclass(frozen=True)
class Variant:
    """One run of a study: as written, or with some keys varied, or with its sample redrawn."""

    folder: str  # Below `results/`.
    spec: StudySpec
    document: dict[str, Any]  # The keys that `spec` was validated from, which a job is handed.
    changes: dict[str, str] = field(default_factory=dict)  # The varied keys, as text.

    @property
    def is_as_written(self) -> bool:
        """Whether this is the study itself, with no key varied and its first sample."""
        return "/" not in self.folder

    @property
    def setting(self) -> str:
        """The varied keys and their values, for people."""
        return describe_setting(self.changes)

    def redrawn(self, replicate: int) -> "Variant":
        """Another replicate of the same setting."""
        if not 0 <= replicate < self.spec.replicates:
            raise FairbanditError(
                f"{self.spec.name} has `replicates: {self.spec.replicates}`, which are numbered "
                f"from 0. There is no replicate {replicate}."
            )
        parts = [slug(self.setting)] * bool(self.changes)
        parts += [f"replicate-{replicate}"] * bool(replicate)
        folder = self.spec.name + f"/variants/{'.'.join(parts)}" * bool(parts)
        spec = self.spec.model_copy(update={"replicate": replicate})
        return Variant(folder, spec, self.document | {"replicate": replicate}, self.changes)


def describe_setting(changes: Mapping[str, str]) -> str:
    """Varied keys and their values as a text, such as `sample = 200, smoothing = 2`."""
    return ", ".join(f"{key} = {value}" for key, value in changes.items())


def locate(entry: str | Path, folder: Path = Path()) -> Path:
    """The study file that `entry` names: a path from `folder`, or else a bundled study."""
    path = folder / Path(entry).expanduser()
    if path.is_file():
        return path
    bundled = {file.stem: file for file in sorted(BUNDLED_STUDIES.glob("*.yaml"))}
    for name, file in bundled.items():
        if Path(entry).as_posix() in (name, f"config/studies/{file.name}"):
            return file
    beside = [str(Path(entry).with_name(file.name)) for file in path.parent.glob("*.y*ml")]
    raise FairbanditError(
        f"{entry}: no such study file. {suggest(str(entry), [*beside, *bundled])}"
    )


def load_variants(path: Path, overrides: Mapping[str, Any]) -> list[Variant]:
    """Read and check a study file, and give the study as written and then its variants.

    `overrides` are the config's keys that replace the study's own.
    """
    return variants_of(read_study(path), path, overrides)


def variants_of(written: dict[str, Any], path: Path, overrides: Mapping[str, Any]) -> list[Variant]:
    """The study as written, then each combination of `vary` and each replicate."""
    data = _overridden(written, _anchored(dict(overrides), Path())) | {"name": path.stem}
    base = validated(data, str(path))
    count = math.prod(len(values) for values in base.vary.values())
    limits.VARIANTS.check(count * base.replicates, str(path))
    variants = {base.name: Variant(base.name, base, data)}
    for values in itertools.product(*base.vary.values()):
        changes = dict(zip(base.vary, values, strict=True))
        shown = {key: _text(value) for key, value in changes.items()}
        label = describe_setting(shown)
        where = f"{path}, with {label}"
        varied = _varied(data, changes, path, where)
        spec = validated(varied, where) if changes else base
        for replicate in range(0 if changes else 1, base.replicates):
            variant = Variant(base.name, spec, varied, shown).redrawn(replicate)
            variants[variant.folder] = variant
    specs = [variant.spec for variant in variants.values()]
    limits.TRIALS.check(sum(spec.trials for spec in specs), str(path))
    limits.ROUNDS.check(max(spec.rounds for spec in specs), str(path))
    limits.PLAYED.check(sum(spec.trials * spec.rounds for spec in specs), str(path))
    return list(variants.values())


def read_study(path: Path, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The keys of a study file, with those that it inherits."""
    if path.resolve() in extending:
        raise FairbanditError(f"{path}: `extends` leads back to this file.")
    data = read_yaml(path)
    if not data:
        raise FairbanditError(f"{path}: the file is empty. `fairbandit init` writes an example.")
    return with_inherited(data, path.parent, str(path), (*extending, path.resolve()))


def with_inherited(
    data: dict[str, Any], folder: Path, where: str, extending: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """`data` laid over the study that it `extends`. Its relative paths start from `folder`."""
    for key in data:
        _check_key(str(key), where)
    data = _anchored(data, folder)
    if (parent := data.pop("extends", None)) is None:
        return data
    inherited = read_study(locate(str(parent), folder), extending)
    own = ("title", "description", *map(str, _as_list(inherited.pop("not_inherited", None))))
    for key in (*own, *(key for key in _REPLACED_WHOLE if key in data)):
        inherited.pop(key, None)
    study = merged(inherited, data)
    if study.get("policies") and "policies" not in data and not _learns(inherited):
        study["policies"] = _with_learning_policies(_as_list(study["policies"]), study)
    return study


def _learns(data: Mapping[str, Any]) -> bool:
    """`StudySpec.learns` before validation, of the study or of any of its variants."""
    graph, vary = data.get("graph"), data.get("vary")
    return (
        str(data.get("learn")).lower() in ("true", "t", "yes", "y", "on", "1")
        or bool(data.get("user_table"))
        or (isinstance(graph, dict) and graph.get("edges") is not None)
        or (isinstance(vary, dict) and not {"learn", "graph.edges"}.isdisjoint(vary))
    )


def _listed(value: object) -> list[object]:
    """The names in a key that is yet to be checked, and may be one name, a list or a mapping."""
    return list(value) if isinstance(value, list | tuple | Mapping) else [value]


def _allows_a_mediator(data: Mapping[str, Any]) -> bool:
    """`StudySpec.allowed_mediators` before validation, of the study or of any of its variants."""
    users, vary = data.get("users") or (), data.get("vary")
    varied = _listed(vary.get("allowed") or ()) if isinstance(vary, dict) else []
    allowed = [name for names in (data.get("allowed"), *varied) for name in _listed(names or ())]
    if allowed and data.get("random") is not None:
        users = RandomSpec.parse(data["random"], "random").user_names
    return any(name not in _listed(users) for name in allowed)


def _with_learning_policies(policies: list[Any], data: Mapping[str, Any]) -> list[Any]:
    if data.get("log") or not _learns(data):
        return policies
    added = ("f-ts-bayes",) if _allows_a_mediator(data) else LEARNING_POLICIES  # No robust one can.
    names = [entry.get("name") if isinstance(entry, dict) else entry for entry in policies]
    return policies + [_OPTIONAL.get(name, name) for name in added if name not in names]


def _check_key(key: str, where: str) -> None:
    known = [key for key in ("extends", *StudySpec.known_keys()) if key not in _NO_KEYS]
    if key in known:
        return
    if key in _MISPLACED:
        cure = _MISPLACED[key]
    elif holders := [name for name, part in _PARTS.items() if key in part.known_keys()]:
        cure = f"It belongs under {holders[0]!r}: in `vary`, write {holders[0]}.{key}."
    else:
        cure = suggest(key, known)
    raise FairbanditError(f"{where}: unknown key {key!r}. {cure}")


def _anchored(data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`data` with short forms written out, and its relative paths starting from `folder`."""

    def anchor(path: Any) -> Any:
        if isinstance(path, list | tuple):
            return [anchor(one) for one in path]
        if isinstance(path, str) and re.match(r"\w{2,}://", path):
            raise FairbanditError(
                f"{path} is an address, and a study names files. Download it first, or list an "
                "http(s) address under the config's `sources`, and give its name as `source`."
            )
        return str(folder / Path(path).expanduser()) if isinstance(path, str | Path) else path

    data = with_confounders_as_ahead(copy.deepcopy(data))
    for key, main in _SHORT_FORMS.items():
        if isinstance(data.get(key), str | Path | list | tuple | InMemory):
            data[key] = {main: data[key]}
    for key in _FILE_KEYS:
        # A `source` alone also clears the path that the table inherits, which would win over it.
        if isinstance(table := data.get(key), dict) and table.keys() & {"path", "source"}:
            table["path"] = anchor(table.get("path"))
    for policy in _as_list(data.get("policies")):
        if isinstance(policy, dict) and ".py:" in str(policy.get("class")):
            policy["class"] = anchor(policy["class"])
    return data


def _overridden(data: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """The config's list of policies may name a variant that the study defines."""
    own = {
        str(entry.get("name")): entry
        for entry in _as_list(data.get("policies"))
        if isinstance(entry, dict) and entry not in _OPTIONAL.values()
    }
    data = data | overrides
    if data.get("policies") is None:
        data["policies"] = _with_learning_policies(
            list(DEFAULT_LOG_POLICIES if data.get("log") else DEFAULT_POLICIES), data
        )
    listed = _as_list(data["policies"])
    return data | {"policies": [own.get(e, e) if isinstance(e, str) else e for e in listed]}


def _varied(
    data: dict[str, Any], changes: dict[str, Any], path: Path, where: str
) -> dict[str, Any]:
    data = copy.deepcopy(data)
    for dotted, value in changes.items():
        first, *rest = dotted.split(".")
        if first in ("vary", "replicates", "extends", *_NO_KEYS):
            raise FairbanditError(f"{where}: {first!r} cannot be varied.")
        _check_key(first, where)
        if first == "policies" and len(rest) >= 2:
            option = nested(rest[1:], value)
            data["policies"] = _with_option(data["policies"], rest[0], option, where)
            continue
        if first in _FEATURE_KEYS and rest and isinstance(data.get(first), list):
            named = [item if isinstance(item, dict) else {item: {}} for item in data[first]]
            data[first] = {name: entry for item in named for name, entry in item.items()}
        if first in _FEATURE_KEYS and len(rest) == 1 and isinstance(data.get(first), dict):
            data[first][rest[0]] = value  # Whole, since one binning rule excludes the others.
            continue
        change = _anchored(nested([first, *rest], value), path.parent)
        data = data | change if first in _REPLACED_WHOLE and not rest else merged(data, change)
    return data


def _with_option(policies: list[Any], name: str, option: dict[str, Any], where: str) -> list[Any]:
    names = [str(entry.get("name")) if isinstance(entry, dict) else entry for entry in policies]
    if name not in names:
        raise FairbanditError(f"{where}: the study has no policy {name!r}. {suggest(name, names)}")
    entry = policies[position := names.index(name)]
    changed = merged(entry if isinstance(entry, dict) else {"name": name}, option)
    return [*policies[:position], changed, *policies[position + 1 :]]


def validated(document: dict[str, Any], where: str) -> StudySpec:
    """The study that these keys describe. `where` starts the message if they are at fault."""
    spec = StudySpec.parse(document, where)
    if spec.intervals is None:
        return spec
    changed = (policy.with_intervals(spec.intervals) for policy in spec.policies)
    return spec.model_copy(update={"policies": tuple({p.name: p for p in changed}.values())})


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def read_mapping(study: Mapping[str, Any]) -> tuple[Path, dict[str, Any]]:
    """A study that is given in Python, as its file would hold it.

    Returns a path in the working directory that stands for that file, and the study's keys.
    """
    check_size(study, "the study")
    data = _as_written(study)
    name = str(data.pop("name", None) or "study")
    if Path(name).name != name or "\0" in name:
        raise FairbanditError(f"name: {name!r} should be a word, not a path.")
    path = Path(f"{name}.yaml").absolute()
    return path, with_inherited(data, path.parent, name)


def _as_written(value: Any) -> Any:
    if hasattr(value, "iloc") and hasattr(value, "columns"):
        return InMemory(value)
    if hasattr(value, "tolist"):  # NumPy's and pandas' arrays and numbers.
        value = value.tolist()
    if isinstance(value, Mapping):
        return {
            _as_written(key): item if holds_options(key, value) else _as_written(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return list(map(_as_written, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | os.PathLike) else value
