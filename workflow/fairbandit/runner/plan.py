"""A run, worked out from the config: its studies, their files, and how trials are packed."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from fairbandit.bandit.workload import Work, batches
from fairbandit.config.config import Source, resolve_config
from fairbandit.config.load import Variant, load_variants, locate
from fairbandit.config.schema import StudySpec
from fairbandit.data.counts import can_serve
from fairbandit.data.sources import file_name, local_file
from fairbandit.errors import FairbanditError
from fairbandit.paths import slug
from fairbandit.studies.study_type import study_type

SHARING = 8  # Variants to a job. Snakemake's records of a job grow with the square of its files.
BINNING = (
    "log",
    "user_table",
    "item_table",
    "users",
    "arms",
    "mediators",
    "sensitive",
    "attributes",
    "allowed",
    "reward",
    "propensity",
    "cluster",
    "count",
)
_RESERVED = "paper logs sources work counts report.html provenance.json summary.txt files.csv"


class Plan:
    """All that a config asks for. A variant is known by its folder below `results/`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.config = resolve_config(json.loads(json.dumps(given, default=str)))
        self.files: dict[str, Path] = {}
        self.families: dict[str, list[Variant]] = {}  # A study as written, then its variants.
        for path in map(locate, self.config.studies):
            _check_name(path, self.files)
            self.files[path.stem] = path
            self.families[path.stem] = load_variants(path, self.config.overrides)
        self.variants = {v.folder: v for family in self.families.values() for v in family}
        self.sources = self.sources_of(list(self.variants))

    @property
    def studies(self) -> dict[str, StudySpec]:
        """The studies as written."""
        return {name: family[0].spec for name, family in self.families.items()}

    def folders(self, study: str) -> list[str]:
        """The folders of a study and of its variants."""
        return [variant.folder for variant in self.families[study]]

    def own_steps(self, folder: str) -> tuple[str, ...]:
        """The steps that this variant has and other types of study lack, such as `verdict`."""
        return study_type(self.variants[folder].spec).own_steps

    def combined_by(self, study: str) -> str:
        """The rule that combines a study's variants and replicates."""
        return study_type(self.variants[study].spec).combined_by

    def sources_of(self, folders: Sequence[str]) -> dict[str, Source]:
        """The named sources that these variants read."""
        found = (self.config.sources_of(self.variants[folder].spec) for folder in folders)
        return {name: source for sources in found for name, source in sources.items()}

    def own_files(self, folders: Sequence[str]) -> list[str]:
        """The user's files that these variants read, directly or as a source's `path`."""
        direct = [path for folder in folders for path in self.variants[folder].spec.own_files]
        named = [source.path for source in self.sources_of(folders).values() if source.path]
        return list(dict.fromkeys(map(str, direct + named)))

    def downloads(self, folders: Sequence[str]) -> dict[str, str]:
        """The other sources that they read, each with its place in `results/sources`."""
        return {
            name: self._downloads[name]
            for name in self.sources_of(folders)
            if name in self._downloads
        }

    def counts_can_serve(self, name: str) -> bool:
        """Whether a source's bundled counts can stand in for it in every study that reads it."""
        readers = [
            v.spec for folder, v in self.variants.items() if name in self.sources_of([folder])
        ]
        return all(can_serve(name, self.sources[name], spec) for spec in readers)

    @cached_property
    def data_folders(self) -> dict[str, str]:
        """Where each variant's binned data is: with the first of its study that bins alike."""
        first: dict[str, str] = {}
        return {
            folder: first.setdefault(json.dumps([v.spec.name, v.spec.slice(BINNING)]), folder)
            for folder, v in self.variants.items()
            if "binarize" in self.own_steps(folder)
        }

    @cached_property
    def shared_jobs(self) -> list[list[str]]:
        """The variants that are not studies as written, in groups that share each step's job."""
        alike: dict[tuple[str, str], list[str]] = {}
        for folder, variant in self.variants.items():
            if not variant.is_as_written:
                alike.setdefault((variant.spec.name, variant.spec.study_type), []).append(folder)
        return [
            group[i : i + SHARING]
            for group in alike.values()
            for i in range(0, len(group), SHARING)
        ]

    @cached_property
    def batches(self) -> dict[tuple[str, str], list[Work]]:
        """By the wildcards of `simulate`: the study's `batch_folder`, and the batch's number."""
        packed: dict[str, list[list[Work]]] = {}
        for group in [[name] for name in self.families] + self.shared_jobs:
            variants = [self.variants[folder] for folder in group]
            folder = batch_folder(variants[0].spec.name)
            packed.setdefault(folder, []).extend(batches(variants, self.config.batch))
        return {
            (folder, str(i)): batch
            for folder, found in packed.items()
            for i, batch in enumerate(found)
        }

    @cached_property
    def batches_of(self) -> dict[str, list[tuple[str, str]]]:
        """The batches that hold each variant's trials, in order."""
        found: dict[str, list[tuple[str, str]]] = {folder: [] for folder in self.variants}
        for key, batch in self.batches.items():
            for folder in {work.variant.folder for work in batch}:
                found[folder].append(key)
        return found

    @cached_property
    def _downloads(self) -> dict[str, str]:
        """If the bundled counts may have to stand in for a file, its name says so."""
        return {
            name: f"{slug(name)}/{slug(file_name(source.url or ''))}"
            + "-or-counts" * (not local_file(source) and self.counts_can_serve(name))
            for name, source in self.sources.items()
            if not source.path
        }


def batch_folder(study: str) -> str:
    """The folder of a study's batches, which is the study's own unless its name is awkward.

    A cluster job gets its wildcards as one option, which a comma or a quote would break.
    """
    return slug(study) if re.search("[,'\"]", study) else study


def _check_name(path: Path, taken: Mapping[str, Path]) -> None:
    name = path.stem
    if name.casefold() in map(str.casefold, taken):
        raise FairbanditError(
            f"{path}: another study is named {name!r} too. Rename one of the files."
        )
    if (
        name.casefold() in _RESERVED.split()
        or name != name.strip(". ")
        or not name.isprintable()
        or {"{", "}"} & set(name)
    ):
        raise FairbanditError(
            f"{path}: a study is named after its file, and {name!r} cannot be a folder of "
            "results. Rename it."
        )
