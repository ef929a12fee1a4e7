"""Draw the offline sample, and set aside the users or rows that come after it."""

from collections.abc import Iterator
from typing import Any

from fairbandit.causal.columns import label_columns, pair_columns
from fairbandit.config.schema import StudySpec
from fairbandit.io.tabular import Columns
from fairbandit.randomness import stream
from fairbandit.studies.kinds import kind_of
from fairbandit.studies.kinds.base import Sampled

_ROWS_AT_ONCE = 2**19


def draw(study: StudySpec, data: Any) -> Sampled:
    return kind_of(study).sample(data, stream(study.seed, *study.drawn_as, "offline"))


def sample_rows(sampled: Sampled) -> Iterator[Columns]:
    """The offline sample with its labels, some rows at a time."""
    space, mediators = sampled.space, sampled.space.roles.mediators
    for first in range(0, len(sampled.offline), _ROWS_AT_ONCE):
        rows = sampled.offline.take(slice(first, first + _ROWS_AT_ONCE))
        columns = pair_columns(space, rows.profile, rows.arm)
        columns |= label_columns(space, "mediator", mediators, rows.codes(space, mediators))
        columns["reward"] = rows.reward
        yield columns if rows.propensity is None else columns | {"propensity": rows.propensity}
