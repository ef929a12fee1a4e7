"""The functions that rules use as their inputs and params. Snakemake calls them with wildcards."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake.io import local

from fairbandit.data.bundled import counts_file
from fairbandit.data.sources import local_file
from fairbandit.io import fingerprint
from fairbandit.paths import slug
from fairbandit.runner.plan import Plan
from fairbandit.runner.settings import checksum, policy_digest, settings_file


@dataclass(frozen=True)
class _Key:
    """A param that is one of the study's keys."""

    wiring: "Wiring"
    name: str

    def __call__(self, wildcards: Any) -> Any:
        study = self.wiring.plan.variants[self.wiring.folders(wildcards)[0]].spec
        return study.slice([self.name])[self.name]


@dataclass(frozen=True)
class Wiring:
    plan: Plan
    workflow: Any
    rules: Any
    results: Path  # With a module's prefix.

    def folders(self, wildcards: Any) -> list[str]:
        """The variants that a job is about."""
        if wildcards.get("batch") is not None:
            return list(self.blocks(wildcards, digests=False))
        return [wildcards.study] if wildcards.get("study") else list(self.plan.variants)

    def keys(self, *names: str) -> dict[str, _Key]:
        """Params for the study's keys that a step reads. It is shown no other."""
        return {name: _Key(self, name) for name in names}

    def settings(
        self, step: str, rule: str = "", about: Callable[[Any], Sequence[str]] | None = None
    ) -> Callable[[Any], Any]:
        """The input through which a job gets its rule's params, and the studies it is `about`."""

        def file(wildcards: Any) -> Any:
            declared = dict(getattr(self.rules, rule or step).rule.params.items())
            keys = [name for name, value in declared.items() if isinstance(value, _Key)]
            params = {
                name: value(wildcards) if callable(value) else value
                for name, value in declared.items()
                if name not in (*keys, "files")
            }
            path = settings_file(
                step,
                f"{self.results} {rule} {sorted(wildcards.items())}",
                [self.plan.variants[folder] for folder in (about or self.folders)(wildcards)],
                keys,
                params,
                subject=wildcards.get("study") or wildcards.get("source") or "",
                is_remote=not self.workflow.is_main_process,
            )
            return local(str(path))

        return file

    def own_files(self, wildcards: Any) -> list[Any]:
        """Snakemake would take a brace for a wildcard. Such a file counts by its checksum alone."""
        return [
            local(path) for path in self.plan.own_files(self.folders(wildcards)) if "{" not in path
        ]

    def checksums(self, wildcards: Any) -> dict[str, str]:
        return {path: checksum(path) for path in self.plan.own_files(self.folders(wildcards))}

    def source_paths(self, wildcards: Any) -> dict[str, str]:
        sources = self.plan.sources_of(self.folders(wildcards))
        return {name: str(source.path) for name, source in sources.items() if source.path}

    def downloads(self, suffix: str = "") -> Callable[[Any], list[str]]:
        return lambda wildcards: [
            f"results/sources/{place}{suffix}"
            for place in self.plan.downloads(self.folders(wildcards)).values()
        ]

    def source(self, wildcards: Any) -> dict[str, Any]:
        """What `fetch` needs to know of a source, and all that its output depends on."""
        name = next(name for name in self.plan.sources if slug(name) == wildcards.source)
        source, served = self.plan.sources[name], self.plan.counts_can_serve(name)
        mirror = local_file(source)
        return {
            "name": name,
            "address": source.model_dump(),
            "mirror": mirror and checksum(str(mirror)),
            "counts": served and checksum(str(counts_file(name))),
        }

    def blocks(self, wildcards: Any, *, digests: bool = True) -> dict[str, list[dict[str, Any]]]:
        """A batch's trials and policies, by variant."""
        found: dict[str, list[dict[str, Any]]] = {}
        for variant, trials, policies in self.plan.batches[wildcards.study, wildcards.batch]:
            keyed = {policy.name: digests and policy_digest(policy) for policy in policies}
            block = {"trials": [trials.start, trials.stop], "policies": keyed}
            found.setdefault(variant.folder, []).append(block)
        return found

    def block_cache(self, wildcards: Any) -> str:
        """Forcing `simulate` forces the rule that empties its cache, or nothing would be redone."""
        dag, simulate = self.workflow.dag, self.rules.simulate
        batch = simulate.output.batch.format(**dict(wildcards.items()))
        names = {rule.name for rule in dag.forcerules}
        if self.workflow.is_main_process and (
            simulate.rule.name in names or batch in dag.forcefiles
        ):
            dag.forcerules.add(self.workflow.get_rule(self.rules.block_cache.rule.name))
        return f"results/{wildcards.study}/blocks"


def kernel_digest() -> str:
    return fingerprint.code("fairbandit.bandit.simulation", "fairbandit.bandit.blocks")


def by_name(wildcards: Any, input: Any, output: Any) -> str:
    """A job's files with their names, as `runner.job` reads them from its command line."""
    jobs: dict[str, list[str]] = {}
    for side, files in ("input", input), ("output", output):
        for key, value in files.items():
            name, _, variant = key.partition("__")
            if name == "own_files":  # The study names them, and a folder's would not fit the line.
                continue
            words = (
                [f"--{side}.{name}", value]
                if isinstance(value, str)
                else [f"--{side}s.{name}", *value]
            )
            jobs.setdefault(variant, []).extend(words)
    if len(jobs) > 1:
        jobs.pop("", None)  # An input that only orders the jobs.
    return " --next ".join(map(shlex.join, jobs.values()))


def for_each(folders: Sequence[str], rule: Any, side: str) -> dict[str, Any]:
    """The inputs or outputs that `rule` has for each of `folders`, as those of one job."""
    files: dict[str, Any] = {}
    for number, folder in enumerate(folders):
        named: Mapping[str, Any] = getattr(rule.rule, f"expand_{side}")({"study": folder})[0]
        files |= {f"{name}__{number}": value for name, value in named.items()}
    return files


def any_of(names: Iterable[str]) -> str:
    """A wildcard constraint."""
    return "|".join(map(re.escape, names)) or "(?!)"
