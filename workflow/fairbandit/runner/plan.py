"""A run, worked out from the config: its studies, its jobs, and what each job depends on.

The Snakefile builds its rules from a `Plan`, and each job builds the same one again. A step is
shown only the study keys listed for it here, and its digest covers exactly those and its code, so
nothing that it reads can change without a rerun.
"""

import importlib.machinery
import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from fairbandit.bandit.batches import Batch, batches
from fairbandit.data.bundled import can_serve, counts_file
from fairbandit.data.fetch import local_file
from fairbandit.errors import FairbanditError
from fairbandit.paths import RESOURCES, slug
from fairbandit.study.config import Source, resolve_config
from fairbandit.study.load import Variant, load_variants, locate
from fairbandit.study.policy import PolicySpec
from fairbandit.study.schema import StudySpec
from fairbandit.support import fingerprint

_ORIGIN = ("log", "network", "user_table", "item_table")
_MODEL = (*_ORIGIN, "users", "sensitive", "arms", "mediators", "reward")
_STREAM = ("name", "replicate", "seed")
_LEARNING = (*_ORIGIN, "learn", "graph", "ahead")
_TRIALS = (*_STREAM, "log", "rounds", "trials", "thresholds", "policies")
_EVERYTHING = tuple(StudySpec.model_fields)
KEYS = {
    "binarize": (*_MODEL, "propensity"),
    "sample": (*_MODEL, *_STREAM, "sample", "online", "ahead", "graph"),
    "graph": _LEARNING,
    "cpts": (*_LEARNING, "smoothing", "reward"),
    "separator": _LEARNING,
    "compile": ("safe", "control"),
    "audit": (*_LEARNING, "thresholds"),
    "simulate": _TRIALS,
    "aggregate": _TRIALS,
    "verdict": (*_LEARNING, "control"),
    "compare": _TRIALS,
    "figures": _EVERYTHING,
    "ablation": _EVERYTHING,
}
_RESERVED = (
    "paper",
    "logs",
    "sources",
    "work",
    "report.html",
    "provenance.json",
    "summary.txt",
    "counts",
)


class Plan:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given: dict[str, Any] = json.loads(json.dumps(given, default=str))
        self.config = resolve_config(self.given)
        self.files: dict[str, Path] = {}
        self.families: dict[str, list[Variant]] = {}
        for path in map(locate, self.config.studies):
            _check_name(path, self.files)
            self.files[path.stem] = path
            self.families[path.stem] = load_variants(path, self.config.overrides)
        self.variants = {v.folder: v for family in self.families.values() for v in family}
        self.sources: dict[str, tuple[str, Source]] = {
            slug(name): (name, source)
            for variant in self.variants.values()
            for name, source in self.config.sources_of(variant.spec).items()
        }
        self._batches: dict[str, list[Batch]] = {}

    @property
    def studies(self) -> dict[str, StudySpec]:
        """The studies as written."""
        return {name: family[0].spec for name, family in self.families.items()}

    def view(self, step: str, folder: str) -> StudySpec:
        return self.variants[folder].spec.only(KEYS[step])

    def sources_of(self, folder: str) -> list[str]:
        return [slug(name) for name in self.config.sources_of(self.variants[folder].spec)]

    def counts_can_serve(self, key: str) -> bool:
        name, source = self.sources[key]
        readers = [v.spec for folder, v in self.variants.items() if key in self.sources_of(folder)]
        return all(can_serve(name, source, spec) for spec in readers)

    def data_folder(self, folder: str) -> str:
        """Where a variant's binned data is: with the first of its study that bins alike."""
        return self._data_folders[folder]

    def batches(self, folder: str) -> list[Batch]:
        if folder not in self._batches:
            self._batches[folder] = batches(self.variants[folder].spec, self.config.batch)
        return self._batches[folder]

    def digest(self, step: str, target: str = "", batch: int = 0) -> str:
        """Changes when anything does that the job's outputs depend on, besides its input files."""
        code = fingerprint.code(f"fairbandit.steps.{step}")
        if step == "fetch":
            name, source = self.sources[target]
            file, served = local_file(source), self.counts_can_serve(target)
            counts = counts_file(name).read_text(encoding="utf-8") if served else None
            return fingerprint.digest(
                code, source.model_dump(), file and fingerprint.stamp(file), counts
            )
        if step == "kernels":
            return code
        if step in KEYS:
            keys, spec = KEYS[step], self.variants[target].spec
            extra: object = None
            if step == "simulate":
                keys = tuple(key for key in keys if key not in ("trials", "policies"))
                extra = [
                    (str(block), list(map(policy_digest, policies)))
                    for block, policies in self.batches(target)[batch].items()
                ]
            return fingerprint.digest(
                code, _slice(spec, keys, files=step in ("binarize", "sample")), extra
            )
        everything = [_slice(v.spec, _EVERYTHING, files=True) for v in self.variants.values()]
        texts = [path.read_text(encoding="utf-8") for path in sorted(RESOURCES.glob(f"{step}/*"))]
        return fingerprint.digest(code, self.config.model_dump(), everything, texts)

    @cached_property
    def _data_folders(self) -> dict[str, str]:
        first: dict[tuple[str, str], str] = {}
        return {
            folder: first.setdefault((variant.spec.name, self.digest("binarize", folder)), folder)
            for folder, variant in self.variants.items()
        }


def policy_digest(policy: PolicySpec) -> str:
    """For a user's own class, this covers every Python file in its folder or package."""
    where = (policy.user_class or "").rpartition(":")[0]
    files: list[Path] = []
    if where.endswith(".py"):
        files = sorted(Path(where).parent.glob("*.py"))
    elif where and (module := importlib.machinery.PathFinder.find_spec(where.partition(".")[0])):
        folders = module.submodule_search_locations or []
        files = sorted(file for folder in folders for file in Path(folder).rglob("*.py")) or [
            Path(module.origin or "")
        ]
    return fingerprint.digest(
        policy.model_dump(), [file.read_bytes() for file in files if file.is_file()]
    )


def _slice(spec: StudySpec, keys: tuple[str, ...], *, files: bool) -> list[object]:
    """The study's `keys`. Labels are only for show, so they count only where everything does."""
    unlabelled = {key: {"__all__": {"label"}} for key in ("users", "arms", "mediators")}
    hidden: Any = None if keys == _EVERYTHING else {**unlabelled, "reward": {"label"}}
    paths = [spec.network, *(table.path for table in spec.tables.values())] if files else []
    return [
        spec.model_dump(include=set(keys), exclude=hidden),
        [fingerprint.stamp(path) for path in paths if path],
        [
            policy_digest(policy)
            for policy in spec.policies
            if "policies" in keys and policy.user_class
        ],
    ]


def _check_name(path: Path, taken: Mapping[str, Path]) -> None:
    name = path.stem
    if name.casefold() in map(str.casefold, taken):
        raise FairbanditError(
            f"{path}: another study is named {name!r} too. Rename one of the files."
        )
    if (
        name.casefold() in _RESERVED
        or name != name.strip(". ")
        or not name.isprintable()
        or {"{", "}"} & set(name)
    ):
        raise FairbanditError(
            f"{path}: a study is named after its file, and {name!r} cannot be a folder of "
            "results. Rename it."
        )
