"""The config: which studies run, where their sources are, and what overrides them all."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from fairbandit.config.schema import Count, Seed, StudySpec, Thresholds
from fairbandit.config.spec import Several, Spec, short_form
from fairbandit.config.yaml_file import check_size, holds_options, merged, read_yaml, typed_scalar
from fairbandit.errors import FairbanditError, suggest
from fairbandit.paths import RESOURCES, WORKFLOW

_OVERRIDES = {"trials", "rounds", "seed", "policies", "thresholds"}


class Source(Spec):
    """A named data file: a local `path`, or a `url` whose content `sha256` may pin."""

    path: Path | None = None
    url: str | None = None
    sha256: str | None = None

    @field_validator("sha256")
    @classmethod
    def _hexadecimal(cls, value: str) -> str:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", value):
            raise ValueError("should be 64 hexadecimal digits.")
        return value.lower()

    @field_validator("path")
    @classmethod
    def _from_home(cls, path: Path) -> Path:
        return path.expanduser()


class Config(Spec):
    """The keys of a run's config, which `config/README.md` describes."""

    studies: Several[str] = Field(min_length=1)
    sources: dict[str, Annotated[Source, short_form("path")]] = Field(default_factory=dict)
    trials: Count | None = None
    rounds: Count | None = None
    seed: Seed | None = None
    policies: Several[Any] | None = None
    thresholds: Thresholds | None = None
    batch: Count = 20_000_000  # About how many rounds one job simulates.

    @property
    def overrides(self) -> dict[str, Any]:
        """The keys that are set here, and so replace those of every study."""
        return self.model_dump(include=_OVERRIDES, exclude_none=True)

    def sources_of(self, study: StudySpec) -> dict[str, Source]:
        """The named sources that `study` reads."""
        names = [t.source for t in study.tables.values() if t.source and t.path is None]
        for name in names:
            if name not in self.sources:
                cure = suggest(name, self.sources)
                raise FairbanditError(f"{study.name}: the config has no source {name!r}. {cure}")
        return {name: self.sources[name] for name in names}

    def refuse_misspelt_sources(self, read: Iterable[str]) -> None:
        """`sources.adlt.path` defines a new source, and the run would go on with the default one.

        A source that is only unused is no fault: it may belong to a study that is not running.
        """
        used = list(read)
        for name in self.sources.keys() - {*used, *default_sources()}:
            if meant := difflib.get_close_matches(name.casefold(), used, n=1, cutoff=0.8):
                raise FairbanditError(
                    f"config: no study reads the source {name!r}. Did you mean {meant[0]!r}?"
                )


def default_sources() -> dict[str, Any]:
    """The addresses and checksums of the sources that the bundled studies read."""
    return read_yaml(RESOURCES / "sources.yaml")


def resolve_config(given: Mapping[str, Any]) -> Config:
    """The checked config: the defaults, with the user's keys laid over them."""
    check_size(given, "the config")
    pinned = default_sources()
    defaults = read_yaml(WORKFLOW / "config" / "config.yaml")
    config = Config.parse(merged(defaults, _without_nulls(given)), "config")
    sources = {name: Source.parse(pin, name) for name, pin in pinned.items()}
    for name, source in config.sources.items():
        pin = sources.get(name, Source())
        url, sha256 = source.url or pin.url, source.sha256 or pin.sha256
        if url != pin.url and source.sha256 is None:
            sha256 = None  # The pinned checksum belongs to the pinned address.
        if url is None and source.path is None:
            raise FairbanditError(f"config: sources.{name} needs a `path` or a `url`.")
        sources[name] = Source.model_validate({"path": source.path, "url": url, "sha256": sha256})
    return config.model_copy(update={"sources": sources})


def _without_nulls(given: Mapping[str, Any]) -> dict[str, Any]:
    """An empty known key keeps its default; an unknown one is left in, to be refused."""
    if isinstance(sources := given.get("sources"), Mapping):
        given = {**given, "sources": {name: x for name, x in sources.items() if x is not None}}
    known = Config.known_keys()
    return {key: value for key, value in given.items() if value is not None or key not in known}


def packed(config: Mapping[str, Any]) -> dict[str, Any]:
    """`config` with the `options` of each user's class as one JSON text.

    Snakemake makes text of every value in `--config`, which would lose the options' types.
    """
    return _with_options(config, json.dumps)


def unpacked(config: Mapping[str, Any], *, from_command_line: bool) -> dict[str, Any]:
    """`config` with the `options` of each user's class typed again, which undoes `packed`.

    Options that were typed after plain `snakemake --config` arrive as text, and are read as YAML
    would read them without quotes.
    """

    def restored(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: restored(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(restored, value))
        # In a config file, PyYAML leaves only such numbers as `1e-3` as text.
        is_open = isinstance(value, str) and (from_command_line or re.match(r"-?[\d.]+e", value))
        return typed_scalar(value) if is_open else value

    def options(value: Any) -> Any:
        try:
            return json.loads(value)
        except (TypeError, ValueError):
            return restored(value)

    return _with_options(config, options)


def _with_options(config: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    def changed(entry: Any) -> Any:
        if isinstance(entry, list):
            return list(map(changed, entry))
        if not isinstance(entry, Mapping):
            return entry
        return {key: change(x) if holds_options(key, entry) else x for key, x in entry.items()}

    return {key: changed(value) if key == "policies" else value for key, value in config.items()}
