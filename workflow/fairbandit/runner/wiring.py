"""The functions that rules use as their inputs, params and resources.

Each job gets its rule's params and its studies in a settings file, which is named by a digest.
Snakemake notices changed params only while it has its records and is not told to go by times
alone, and it never notices a change to imported code. A new input file it always notices. So the
digest covers the params, the study's keys that they name, and the code. A job removes its earlier
settings, so that a return to those counts as new too.
"""

import importlib.machinery
import json
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from snakemake.io import local

from fairbandit.bandit.workload import Work
from fairbandit.config.load import Variant
from fairbandit.config.policy import PolicySpec
from fairbandit.data.counts import counts_file
from fairbandit.data.sources import local_file
from fairbandit.errors import FairbanditError
from fairbandit.io import fingerprint
from fairbandit.io.atomic import write_text
from fairbandit.paths import RESOURCES, slug
from fairbandit.runner.job import Block, SourceParam
from fairbandit.runner.jobs import module_of_step
from fairbandit.runner.plan import Plan
from fairbandit.studies.study_type import module_of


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

    def source(self, wildcards: Any) -> SourceParam:
        """What `fetch` needs to know of a source, and all that its output depends on."""
        name = next(name for name in self.plan.sources if slug(name) == wildcards.source)
        source, served = self.plan.sources[name], self.plan.counts_can_serve(name)
        mirror = local_file(source)
        return {
            "name": name,
            "address": source.model_dump(),
            "mirror": checksum(str(mirror)) if mirror else None,
            "counts": checksum(str(counts_file(name))) if served else None,
        }

    def blocks(self, wildcards: Any, *, digests: bool = True) -> dict[str, list[Block]]:
        """A batch's trials and policies, by variant."""
        found: dict[str, list[Block]] = {}
        for variant, trials, policies in self.plan.batches[wildcards.study, wildcards.batch]:
            keyed = {policy.name: policy_digest(policy) if digests else "" for policy in policies}
            block: Block = {"trials": [trials.start, trials.stop], "policies": keyed}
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
    return fingerprint.code("fairbandit.bandit.simulation")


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


FOLDER = Path(".snakemake", "fairbandit", "settings")
ALWAYS = ("log", "network", "user_table", "item_table", "random")  # They tell a study's type.
_TEMPLATES = {"page": "report/*", "paper": "paper/*"}


def settings_file(
    step: str,
    job: str,
    variants: Sequence[Variant],
    keys: Sequence[str],
    params: Mapping[str, Any],
    *,
    subject: str = "",
    is_remote: bool = False,
) -> Path:
    """Without `keys`, the job is shown the whole of its studies. `job` tells it from all others."""
    keys = [*ALWAYS, *keys] if keys else []
    modules = sorted({module_of(variant.spec) for variant in variants})
    templates = sorted(RESOURCES.glob(_TEMPLATES[step])) if step in _TEMPLATES else []
    digest = fingerprint.digest(
        fingerprint.code(module_of_step(step), *modules),
        [file.read_bytes() for file in templates],
        [(v.folder, v.spec.slice(keys) if keys else v.spec.model_dump()) for v in variants],
        params,
    )
    path = FOLDER / f"{step}-{fingerprint.digest(job)}" / f"{digest}.json"
    if not path.is_file():
        if is_remote and path.parent.is_dir():
            raise FairbanditError("a study or the code changed during the run. Run again.")
        documents = {variant.folder: (variant.document, variant.changes) for variant in variants}
        content = {"subject": subject, "params": params, "keys": keys, "variants": documents}
        write_text(path, json.dumps(content, default=str))
    return path


@cache
def checksum(path: str) -> str:
    """A file's size and time can stay the same through an edit, so its content is what counts."""
    return fingerprint.sha256_of(Path(path))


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


_SLOWEST_ROUNDS_PER_MINUTE = 2_000_000


def memory(wildcards: Any, input: Any) -> int:
    """In MB, from the size of a job's input files. Snakemake asks again once they exist."""
    return 1000 + int(8 * input.size_mb)


def minutes(batch: Iterable[Work]) -> int:
    return 10 + sum(work.rounds for work in batch) // _SLOWEST_ROUNDS_PER_MINUTE
