"""Weighted means by cell, with their influence functions summed by cluster."""

from dataclasses import replace

import numpy as np

from fairbandit.arrays import Floats, Ints, ratio, total
from fairbandit.data.logged import LoggedData
from fairbandit.estimation.estimate import Mean
from fairbandit.estimation.nuisances import Rows

# To bound the memory, clusters are merged at random until a table has so many sums, within these
# limits for one mean. Merged clusters are still independent, and Student's t allows for their
# number.
_MOST_SUMS, _FEWEST_CLUSTERS, _MOST_CLUSTERS = 2**21, 128, 2**16


class Clusters:
    """The clusters of some rows, by which a table of `size` means keeps its influence functions."""

    def __init__(self, data: LoggedData, rows: Rows, size: int) -> None:
        most = int(np.clip(_MOST_SUMS // size, _FEWEST_CLUSTERS, _MOST_CLUSTERS))
        self.count, self.are_real = min(data.clusters, most), data.is_clustered
        self.of = data.cluster_of[rows] % self.count
        self.freedom = self.count - 1.0 if self.count < data.clusters else np.inf


class WeightedRows:
    """Weighted rows, each in one cell of a table with this `shape`.

    They are the rows of `clusters`, or those `among` them.
    """

    def __init__(
        self,
        clusters: Clusters,
        cell: Ints,
        shape: tuple[int, ...],
        weight: Floats,
        among: Rows = slice(None),
    ) -> None:
        self.cell, self.shape, self.size = cell, shape, int(np.prod(shape))
        self._count, self._is_clustered = clusters.count, clusters.are_real
        self._cluster = clusters.of[among]
        self.share = weight * ratio(1.0, total(cell, weight, self.size))[cell]
        self.rows = self._clusters = ratio(1.0, self.sum(self.share**2))
        self._freedom, self._leverage = np.full(shape, clusters.freedom), np.ones(1)
        if self._is_clustered:
            shares = self._by_cluster(self.share)
            self._clusters = ratio(1.0, (shares**2).sum(axis=-1))
            self._freedom = np.maximum(1, self._clusters - 1)
            # A cluster pulls the mean toward itself, which hides part of its error. This is the
            # bias-reduced (CR2) correction of Bell and McCaffrey (2002).
            self._leverage = 1 / np.sqrt(np.maximum(1 - shares, 1e-6))

    @property
    def is_informative(self) -> Floats:
        """Whether each cell says anything of its mean. No rows, or a single cluster, do not."""
        return np.asarray(self._clusters > (1 + 1e-6 if self._is_clustered else 0))

    def sum(self, values: Floats) -> Floats:
        return total(self.cell, values, self.size).reshape(self.shape)

    def mean(self, values: Floats | float) -> Mean:
        """The mean of `values` in each cell, which is 0 in an empty one."""
        zeros = np.zeros(self.shape)
        value, influence, variance = zeros, np.zeros((*self.shape, 1)), zeros
        if isinstance(values, float):
            value = np.where(self.rows > 0, values, 0.0)
        else:
            value = self.sum(self.share * values)
            error = self.share * (values - value.ravel()[self.cell])
            influence, variance = self._by_cluster(error) * self._leverage, self.sum(error**2)
        return Mean(
            value, influence, self.rows, self._clusters, self._freedom, variance, zeros, zeros
        )

    def shares(self, label: Ints, labels: int) -> Mean:
        """The mean of each label's indicator, along the last axis, which must be of length 1."""
        shape, cell = (*self.shape[:-1], labels), self.cell * labels + label
        value, squares = (total(cell, self.share**n, self.size * labels) for n in (1, 2))
        value, squares = value.reshape(shape).clip(0, 1), squares.reshape(shape)
        hits = total(cell * self._count + self._cluster, self.share, value.size * self._count)
        influence = hits.reshape(*shape, -1) - value[..., None] * self._by_cluster(self.share)
        variance = squares * (1 - value) ** 2 + (ratio(1.0, self.rows) - squares) * value**2
        is_constant = (value < 1e-12) | (value > 1 - 1e-12)
        return replace(
            self.mean(0.0),
            value=value,
            influence=influence * self._leverage,
            rows=np.where(is_constant, self._clusters, self.rows),
            row_variance=np.maximum(variance, 0),
            below=value,
            above=1 - value,
        )

    def independent_rows(self, values: Floats) -> Floats:
        """The most rows that count as independent in each cell.

        Rows whose `values` are all alike do not show how far their clusters go together, so then
        only the clusters count.
        """
        if not self._is_clustered:
            return self.rows
        example = np.zeros(self.size)
        example[self.cell[self.share > 0]] = values[self.share > 0]
        varies = self.sum(self.share * (values != example[self.cell])) > 0
        return np.where(varies, self.rows, self._clusters)

    def _by_cluster(self, values: Floats) -> Floats:
        sums = total(self.cell * self._count + self._cluster, values, self.size * self._count)
        return sums.reshape(*self.shape, self._count)
