"""The types of study whose true causal model is known.

They differ only in where that model comes from. Each draws an offline sample from it, for the
policies to learn from, and audits and scores the policies against the truth.
"""

import logging
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Ints
from fairbandit.bandit.assumptions import possible_edges
from fairbandit.bandit.prior import check_size, prior_of
from fairbandit.causal.graph import Edge, Graph, Knowledge
from fairbandit.causal.model import Model, draw_sample
from fairbandit.causal.paths import refuse_recanting_witness
from fairbandit.config.config import default_sources
from fairbandit.config.parts import Feature, TableSpec
from fairbandit.config.random_model import DrawnModel, draw_model
from fairbandit.config.schema import StudySpec
from fairbandit.config.written import check_formulas
from fairbandit.data.counts import Counts, Tables, load_counts
from fairbandit.data.sources import Origin, file_of
from fairbandit.data.truth import network_model, roles_of, table_model, written_model
from fairbandit.io.locations import name_of
from fairbandit.studies import description
from fairbandit.studies.study_type import Sampled, StudyData, StudyType

if TYPE_CHECKING:
    from fairbandit.causal.estimation import Fit
    from fairbandit.fairness.fitted import FittedLog

log = logging.getLogger("fairbandit")


class ModelStudy(StudyType):
    """What all studies of a known model share. A subclass says how the model is built."""

    knows_truth = True

    @abstractmethod
    def build_model(self, tables: Tables | None) -> Model:
        """The true model. Only a study of two tables has `tables`."""

    def true_model(self, data: "StudyData | FittedLog") -> Model:
        """The true model, checked against the limits."""
        assert data is None or isinstance(data, Tables)
        truth = self.build_model(data)
        roles = truth.space.roles
        refuse_recanting_witness(truth.parents, roles)
        if roles.reaching_reward(truth.parents).isdisjoint(roles.arms):
            log.warning(
                "No arm feature has a path to the reward, so every policy has a regret of 0."
            )
        limits.SAMPLE.check(self.study.sample * len(truth.space.variables), "the offline sample")
        return truth

    def describe(self, data: StudyData) -> Iterator[str]:
        truth = self.true_model(data)
        for policy in (policy for policy in self.study.policies if policy.is_bayesian):
            prior = prior_of(self.study, truth, possible_edges(self.study, truth), ())
            check_size(policy, truth.space, prior)
        yield from description.space(self.study, truth.space, data)
        yield from description.model(truth)

    def sample(self, data: "StudyData | FittedLog", rng: np.random.Generator) -> Sampled:
        truth, rows = self.true_model(data), self.study.sample
        users = rng.choice(len(truth.space.profiles), rows, p=truth.population.weight)
        played = rng.integers(len(truth.space.arms), size=rows)
        log.info(f"Drew an offline sample of {rows:,} rounds with uniform arms.")
        return Sampled(truth.space, draw_sample(truth, users, played, rng), truth)

    def truth(self, sampled: Sampled, believed: Model | None = None) -> Model:
        assert sampled.truth is not None
        return sampled.truth

    def repair(self, learned: Graph, sampled: Sampled, knowledge: Knowledge) -> Graph:
        """Only where the separator would fail its test: a graph that the sample itself refutes."""
        from fairbandit.causal.discovery import RETEST_LEVEL, add_missed_causes

        level = min(RETEST_LEVEL, self.study.graph.alpha)
        space, rows = sampled.space, sampled.offline
        return add_missed_causes(learned, space, rows, knowledge, level, only_reward=True)

    def review(self, graph: Graph, sampled: Sampled) -> None:
        """Where the truth is known, no test is needed to see that a graph misleads the policies."""
        truth, roles = self.truth(sampled), sampled.space.roles
        causes = roles.intervened(truth.parents)
        edges = [
            (cause, name)
            for name in sorted(roles.reaching_reward(causes))
            for cause in sorted(causes[name])
        ]
        possible = possible_edges(self.study, truth)
        # Among user features, only what S causes and what causes S can change a gap.
        moved = {roles.sensitive, *truth.population.effects}
        if denied := [
            (cause, name)
            for cause, name in edges
            if cause not in possible[name] and (name in moved or name not in roles.users)
        ]:
            cure = " List what causes the sensitive attribute under `confounders`."
            log.warning(
                f"The study rules out true edges: {_arrows(denied)}. So any certificate may be "
                "false, a robust one too. The audit and the scores use the truth."
                + cure
                * any(name == roles.sensitive for _, name in denied)
            )
        if missed := [
            edge
            for edge in edges
            if edge not in graph.edges and edge not in denied and edge[1] not in roles.users
        ]:
            log.warning(
                f"The policies' graph misses true edges: {_arrows(missed)}. Certificates that are "
                "not robust may then be false. The audit and the scores use the truth."
            )

    def fit(self, sampled: Sampled, graph: Graph) -> "Fit":
        from fairbandit.causal.estimation import fit

        declared, smoothing = self.truth(sampled).reward, self.study.smoothing
        return fit(sampled.space, graph, sampled.offline, smoothing, declared.noise, declared.range)


def _arrows(edges: list[Edge], most: int = 6) -> str:
    more = f" and {len(edges) - most:,} more" if len(edges) > most else ""
    return ", ".join(f"{cause} → {name}" for cause, name in edges[:most]) + more


class WrittenStudy(ModelStudy):
    """A study that writes its model out, in tables and formulas."""

    def build_model(self, tables: Tables | None) -> Model:
        return written_model(self.study)


class NetworkStudy(ModelStudy):
    """A study whose model is a Bayesian network in a BIF file."""

    def build_model(self, tables: Tables | None) -> Model:
        from fairbandit.io.bif import read_bif

        file = self.study.network
        assert file is not None
        return network_model(self.study, read_bif(file.path, file.encoding))


class RandomStudy(ModelStudy):
    """A study whose every replicate draws another model."""

    combined_by = "combine_models"

    @cached_property
    def drawn(self) -> DrawnModel:
        assert self.study.random is not None
        return draw_model(self.study.random, self.study.seed, self.study.replicate)

    def build_model(self, tables: Tables | None) -> Model:
        """By way of its keys, so that a model that is written out is the very same one."""
        keys = self.drawn.keys | {"name": self.study.name, "policies": "uniform"}
        keys["allowed"] = self.study.allowed
        return written_model(StudySpec.parse(keys, "a random model"))

    def describe(self, data: StudyData) -> Iterator[str]:
        yield f"random models: {self.study.replicates:,}, one for each replicate. The first has:"
        yield from (f"  {line}" for line in super().describe(data))


class TablesStudy(ModelStudy):
    """A study that takes its users and items from two tables, and its reward from a formula."""

    own_steps = ("binarize",)

    def binarize(self, origins: Mapping[str, Origin]) -> Tables:
        study, tables = self.study, self.study.tables
        users = _counts(tables["user_table"], study.users, origins, study.sensitive)
        items = _counts(tables["item_table"], study.arms, origins)
        is_complete = len(items.codes) == math.prod(variable.size for variable in items.variables)
        if is_complete and _swapped(tables["item_table"], origins):
            log.warning(
                f"All {len(items.codes)} item types occur, and the reward is a formula of their "
                "features. So the arms and their rewards are unchanged by swapping the items; "
                "only the offline sample's mix of arms differs."
            )
        return Tables(users, items)

    def build_model(self, tables: Tables | None) -> Model:
        assert tables is not None
        return table_model(self.study, tables.users, tables.items)

    def describe(self, data: StudyData) -> Iterator[str]:
        if data:
            return super().describe(data)
        check_formulas(self.study)
        return description.without_data(self.study, roles_of(self.study))

    def sample(self, data: "StudyData | FittedLog", rng: np.random.Generator) -> Sampled:
        assert isinstance(data, Tables)
        truth, items = self.true_model(data), data.items.counts
        users, online = _halves(data.users.counts, self.study.sample, self.study.online, rng)
        played = rng.choice(len(items), len(users), p=items / items.sum())
        log.info(
            f"Drew {len(users):,} offline users, each with a random item, and {len(online):,} "
            "others for the trials."
        )
        return Sampled(truth.space, draw_sample(truth, users, played, rng), truth, online)


def _counts(
    table: TableSpec,
    features: Mapping[str, Feature],
    origins: Mapping[str, Origin],
    sensitive: str | None = None,
) -> Counts:
    from fairbandit.data.rows import count_table, report_rows

    if source := file_of(table, origins):
        name, counts = name_of(source, short=True), count_table(source, table, features, sensitive)
    else:
        name = f"{table.source} (bundled counts)"
        counts = load_counts(table.source or "", features)
    report_rows(name, int(counts.counts.sum()), counts.dropped)
    return counts


def _swapped(table: TableSpec, origins: Mapping[str, Origin]) -> bool:
    pinned = default_sources().get(table.source or "")
    return bool(pinned and (table.path or origins[table.source or ""].sha256 != pinned["sha256"]))


def _halves(counts: Ints, offline: int, online: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Users without replacement. A small source is shared out in the same proportion."""
    available = int(counts.sum())
    if offline + online > available:
        wanted = offline + online
        offline = min(available - 1, max(1, available * offline // wanted))
        online = available - offline
        log.warning(
            f"The study asks for {wanted:,} users, but there are {available:,}: "
            f"{offline:,} go offline and {online:,} online."
        )
    rows = rng.choice(available, offline + online, replace=False)
    users = np.searchsorted(np.cumsum(counts), rows, side="right")
    return users[:offline], users[offline:]
