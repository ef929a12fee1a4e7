"""The functions that rules use as their inputs, params and resources.

Each job gets its rule's params and its studies in a settings file, which is named by a digest.
Snakemake notices changed params only while it has its records and is not told to go by times
alone, and it never notices a change to imported code. A new input file it always notices. So the
digest covers the params, the study's keys that they name, and the code. A job removes its earlier
settings, so that a return to those counts as new too.
"""

from __future__ import annotations

import importlib.machinery
import json
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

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

if TYPE_CHECKING:
    from snakemake.common import Rules
    from snakemake.iocontainers import InputFiles, OutputFiles, Wildcards
    from snakemake.rules import RuleProxy
    from snakemake.workflow import Workflow


@dataclass(frozen=True)
class _Key:
    """A param that is one of the study's keys."""

    wiring: Wiring
    name: str

    def __call__(self, wildcards: Wildcards) -> object:
        study = self.wiring.plan.variants[self.wiring.folders(wildcards)[0]].spec
        return study.slice([self.name])[self.name]


@dataclass(frozen=True)
class Wiring:
    """Answers the rules' questions about a plan. Snakemake calls most methods with wildcards."""

    plan: Plan
    workflow: Workflow
    rules: Rules
    results: Path  # With a module's prefix.

    def folders(self, wildcards: Wildcards) -> list[str]:
        """The variants that a job is about."""
        if wildcards.get("batch") is not None:
            return list(self.blocks(wildcards, digests=False))
        return [wildcards.study] if wildcards.get("study") else list(self.plan.variants)

    def keys(self, *names: str) -> dict[str, _Key]:
        """Params for the study's keys that a step reads. It is shown no other.

        Snakemake keeps the name `count` for itself, so that key's param has another.
        """
        return {"row_count" if name == "count" else name: _Key(self, name) for name in names}

    def settings(
        self, step: str, rule: str = "", about: Callable[[Wildcards], Sequence[str]] | None = None
    ) -> Callable[[Wildcards], str]:
        """The input through which a job gets its rule's params, and the studies it is `about`."""

        def file(wildcards: Wildcards) -> str:
            declared = dict(getattr(self.rules, rule or step).rule.params.items())
            keys = [value.name for value in declared.values() if isinstance(value, _Key)]
            params = {
                name: value(wildcards) if callable(value) else value
                for name, value in declared.items()
                if name != "files" and not isinstance(value, _Key)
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
            return cast(str, local(str(path)))

        return file

    def own_files(self, wildcards: Wildcards) -> list[str]:
        """The user's files that a job reads, as its inputs.

        Snakemake would take a brace for a wildcard, so such a file counts by its checksum alone.
        """
        return [
            local(path) for path in self.plan.own_files(self.folders(wildcards)) if "{" not in path
        ]

    def checksums(self, wildcards: Wildcards) -> dict[str, str]:
        """The SHA-256 of each of the user's files that a job reads."""
        return {path: checksum(path) for path in self.plan.own_files(self.folders(wildcards))}

    def source_paths(self, wildcards: Wildcards) -> dict[str, str]:
        """The paths of a job's sources that are local files, by their names."""
        sources = self.plan.sources_of(self.folders(wildcards))
        return {name: str(source.path) for name, source in sources.items() if source.path}

    def downloads(self, suffix: str = "") -> Callable[[Wildcards], list[str]]:
        """An input function for a job's other sources, or for the records beside them."""
        return lambda wildcards: [
            f"results/sources/{place}{suffix}"
            for place in self.plan.downloads(self.folders(wildcards)).values()
        ]

    def source(self, wildcards: Wildcards) -> SourceParam:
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

    def blocks(self, wildcards: Wildcards, *, digests: bool = True) -> dict[str, list[Block]]:
        """A batch's trials and policies, by variant."""
        found: dict[str, list[Block]] = {}
        for variant, trials, policies in self.plan.batches[wildcards.study, wildcards.batch]:
            keyed = {policy.name: policy_digest(policy) if digests else "" for policy in policies}
            block: Block = {"trials": [trials.start, trials.stop], "policies": keyed}
            found.setdefault(variant.folder, []).append(block)
        return found

    def block_cache(self, wildcards: Wildcards) -> str:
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
    """A digest of all the code that a trial's numbers depend on."""
    return fingerprint.code("fairbandit.bandit.simulation")


def by_name(wildcards: Wildcards, input: InputFiles, output: OutputFiles) -> str:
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


def for_each(folders: Sequence[str], rule: RuleProxy, side: str) -> dict[str, str | list[str]]:
    """The inputs or outputs that `rule` has for each of `folders`, as those of one job."""
    files: dict[str, str | list[str]] = {}
    for number, folder in enumerate(folders):
        named: Mapping[str, str | list[str]] = getattr(rule.rule, f"expand_{side}")(
            {"study": folder}
        )[0]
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
    params: Mapping[str, object],
    *,
    subject: str = "",
    is_remote: bool = False,
) -> Path:
    """Write a job's settings unless they are already there, and return their path.

    `job` tells this job from all others. It may read only the study's `keys`, or all of them if
    none is given.
    """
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
    """A file's SHA-256, worked out once. Its size and time can stay the same through an edit."""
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


def memory(wildcards: Wildcards, input: InputFiles) -> int:
    """In MB, from the size of a job's input files. Snakemake asks again once they exist."""
    return 1000 + int(8 * input.size_mb)


def minutes(batch: Iterable[Work]) -> int:
    """The time that a batch asks a cluster for. It is generous rather than exact."""
    return 10 + sum(work.rounds for work in batch) // _SLOWEST_ROUNDS_PER_MINUTE
