"""A study that takes its users and its items from two tables, and its reward from a formula."""

import logging
import math
from collections.abc import Iterator, Mapping

import numpy as np

from fairbandit.arrays import Ints
from fairbandit.causal.model import Model
from fairbandit.causal.sampling import draw_sample
from fairbandit.config.config import default_sources
from fairbandit.config.parts import Feature
from fairbandit.config.table import TableSpec
from fairbandit.config.written import check_formulas
from fairbandit.data.bundled import load_counts
from fairbandit.data.counts import Counts, Tables
from fairbandit.data.sources import Origin, file_of
from fairbandit.data.truth import roles_of, table_model
from fairbandit.io.locations import name_of
from fairbandit.studies.kinds.base import Sampled
from fairbandit.studies.kinds.modelled import ModelledStudy

log = logging.getLogger("fairbandit")


class TablesStudy(ModelledStudy):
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

    def build_model(self, data: Tables) -> Model:
        return table_model(self.study, data.users, data.items)

    def describe(self, data: Tables | None) -> Iterator[str]:
        from fairbandit.studies import description

        if data:
            return super().describe(data)
        check_formulas(self.study)
        return description.without_data(self.study, roles_of(self.study))

    def sample(self, data: Tables, rng: np.random.Generator) -> Sampled:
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
