"""Reading a recommendation log. An empty feature is a level, so its row stays."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Bools, Floats, Ints, distinct
from fairbandit.config.schema import StudySpec
from fairbandit.config.spec import explained
from fairbandit.data.binning import MISSING, wanted
from fairbandit.data.logged import LoggedData
from fairbandit.data.reward import cap_of, check_range, check_reward, reward_values
from fairbandit.data.rows import Binned, RowFilter, group_sizes, report_rows
from fairbandit.data.sources import Origin, file_of
from fairbandit.data.truth import require_groups, roles_of
from fairbandit.errors import FairbanditError
from fairbandit.io.locations import name_of
from fairbandit.io.table import FOOTER, Labels, Numbers, RawTable, Wanted

FEWEST_ROWS = 20
_NOTABLE = 0.01  # Of the rows of the smallest group or arm.
# Keys that no feature can have, since the same column may also be wanted as one.
_PROPENSITY, _CLUSTER, _COUNT = "\0propensity", "\0cluster", "\0count"


def log_columns(study: StudySpec) -> dict[str, Wanted]:
    columns = {
        n: wanted(n, f, numbers_are_labels=n in study.arms) for n, f in study.features.items()
    }
    for name in study.attributes:
        if columns[name].kind == "either":
            columns[name] = replace(columns[name], kind="groups")
    reward = study.reward
    is_label = reward.success is not None
    columns[reward.name] = Wanted(
        (reward.name,),
        "outcomes" if is_label else "numbers",
        if_not_numbers="A reward of labels needs `success`, the label that counts as 1.",
    )
    if study.propensity:
        columns[_PROPENSITY] = Wanted((study.propensity,), "numbers")
    if study.cluster:
        columns[_CLUSTER] = Wanted((study.cluster,), "sorted ids")
    if study.count:
        columns[_COUNT] = Wanted((study.count,), "numbers")
    return columns


def read_log(study: StudySpec, origins: Mapping[str, Origin]) -> LoggedData:
    source = file_of(study.tables["log"], origins)
    assert source is not None
    where, spec = name_of(source), study.reward
    row_filter = RowFilter(
        source, study.tables["log"], log_columns(study), study.attributes, samples=True
    )
    _drop_empty_rows(row_filter, study)
    row_filter.apply_study()
    if study.propensity:
        row_filter.require(_PROPENSITY)
    columns, cautions = row_filter.table.columns, row_filter.table.cautions
    outcomes = column.labels if isinstance(column := columns[spec.name], Labels) else ()
    columns[spec.name], success = explained(
        lambda: reward_values(spec, columns[spec.name], row_filter.usable, cautions), where
    )
    if spec.blank == "drop":
        row_filter.drop(columns[spec.name].missing, f"no value for {spec.name}", chosen=True)
    repeats = explained(lambda: _counts(row_filter, study), where) if study.count else None
    rows = row_filter.binned(study.features, study.arms, repeats)
    report_rows(name_of(source, short=True), rows.table.rows, rows.table.dropped)
    return replace(explained(lambda: _assembled(study, rows, success), where), outcomes=outcomes)


def _drop_empty_rows(row_filter: RowFilter, study: StudySpec) -> None:
    """Rows that say nothing, and a spreadsheet's sums: a last row, alone without group and arm."""

    def lacking(*names: str) -> Bools:
        return np.asarray(
            np.all([row_filter.table.columns[name].missing for name in names], axis=0)
        )

    anonymous = lacking(*study.attributes, *study.arms)
    if anonymous.any():
        if anonymous[-1] and not anonymous[:-1].any():
            row_filter.drop(anonymous, FOOTER)
        row_filter.drop(
            lacking(*study.features, study.reward.name), "no value in any listed column"
        )


def _counts(row_filter: RowFilter, study: StudySpec) -> Ints:
    """How many users each usable row stands for. It is repeated, to give the full log's answer."""
    counts = _numbers(row_filter.table, _COUNT)
    if len(wrong := np.flatnonzero(row_filter.usable & ~((counts >= 0) & (counts % 1 == 0)))):
        holds = "is empty" if np.isnan(counts[wrong[0]]) else f"holds {counts[wrong[0]]:.12g}"
        raise FairbanditError(
            f"column {study.count!r} {holds} on {row_filter.table.places.of(wrong[0])}. A count is "
            "the "
            "number of users that its row stands for: a whole number, 0 or more."
        )
    row_filter.usable &= counts > 0  # Such a row is nobody's, so nobody is lost with it.
    users = int(counts[row_filter.usable].sum())
    # Each row also carries about six numbers of the estimator's.
    limits.COUNTED.check(users * (len(study.features) + 6), f"a count of {users:,} users")
    return counts[row_filter.usable].astype(np.int64)


def _assembled(study: StudySpec, rows: Binned, success: str | None) -> LoggedData:
    table, spec = rows.table, study.reward
    if table.rows < FEWEST_ROWS:
        raise FairbanditError(f"{table.rows} usable rows are too few; a log needs {FEWEST_ROWS}.")
    for name in study.attributes:
        require_groups(rows.binnings[name].variable)
    table.cautions.add(*_unknown_roles(study, rows))
    reward, filled = _numbers(table, spec.name), 0
    if isinstance(spec.blank, float):
        filled = int(np.count_nonzero(blank := np.isnan(reward)))
        reward = np.where(blank, spec.blank, reward)
    cap = cap_of(spec, reward)
    if capped := 0 if cap is None else int(np.count_nonzero(reward > cap)):
        reward = np.minimum(reward, cap or 0.0)
    check_reward(spec, reward, table.places)
    if spec.range:
        check_range(spec.range, reward, [rows.codes[name] for name in (*study.users, *study.arms)])
    by_arm = np.array([rows.codes[name] for name in study.arms] or np.zeros((0, table.rows), int))
    arms, arm = distinct(by_arm.T)
    raw = {name: table.columns[name] for name in study.users}
    asked = log_columns(study)
    propensity = _propensity(study.propensity, table) if study.propensity else None
    cluster = _clusters(study.cluster, rows, reward) if study.cluster else None
    return LoggedData(
        roles=roles_of(study),
        sensitive=study.attributes,
        raw=raw,
        wanted={
            name: replace(asked[name], kind="numbers" if isinstance(column, Numbers) else "labels")
            for name, column in raw.items()
        },
        binnings=rows.binnings,
        codes=rows.codes,
        arms=arms,
        arm=arm.astype(np.int32),
        reward=reward,
        success=success,
        filled=filled,
        propensity=propensity,
        cluster=cluster,
        places=table.places,
        dropped=table.dropped,
        losses=rows.losses,
        cautions=tuple(table.cautions),
        cap=cap,
        capped=capped,
        is_counted=study.count is not None,
        unlisted=table.unlisted,
    )


def _unknown_roles(study: StudySpec, rows: Binned) -> Iterator[str]:
    """Rows without a group or an arm stay, but they may be the very ones that show a gap."""
    for name in (*study.attributes, *study.arms):
        sizes = group_sizes(rows.binnings[name], rows.codes[name])
        if (empty := sizes.pop(MISSING, 0)) and empty >= _NOTABLE * min(sizes.values(), default=0):
            role, others = ("an arm", "arms") if name in study.arms else ("a group", "groups")
            yield (
                f"{name} is empty in {empty:,} of {rows.table.rows:,} rows, which count as {role} "
                f"of their own, {MISSING}. If they belong to the other {others}, the gaps there "
                "may be larger or smaller than shown."
            )


def _numbers(table: RawTable, key: str) -> Floats:
    column = table.columns[key]
    assert isinstance(column, Numbers)
    return column.values


def _propensity(name: str, table: RawTable) -> Floats:
    chance = _numbers(table, _PROPENSITY)
    if len(wrong := np.flatnonzero((chance <= 0) | (chance > 1))):
        raise FairbanditError(
            f"column {name!r} holds {chance[wrong[0]]:.12g} on {table.places.of(wrong[0])}. "
            "A propensity is the chance of the logged arm: above 0 and at most 1."
        )
    return chance


def _clusters(name: str, rows: Binned, reward: Floats) -> Ints:
    """A row without an id is a cluster of its own, numbered by what it holds."""
    column = rows.table.columns[_CLUSTER]
    assert isinstance(column, Labels)
    codes, alone = column.codes.astype(np.int64), np.flatnonzero(column.missing)
    if len(alone):
        rows.table.cautions.add(
            f"{len(alone):,} rows have no {name}, so each is taken for a cluster of its own. If "
            "some of them belong together, the intervals are too narrow."
        )
        content = [reward[alone], *(levels[alone] for levels in rows.codes.values())]
        codes[alone[np.lexsort(content)]] = codes.max() + 1 + np.arange(len(alone))
    return distinct(codes[:, None])[1].astype(np.int32)
