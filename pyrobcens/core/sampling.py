"""How the rows of a fit were drawn: their weights and their clusters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from pyrobcens.core.arrays import Floats, Ints

WeightType = Literal["frequency", "sampling", "precision"]


#: The columns of a fit's `Rows` that hold the codes of its clusters and, if there is a second way
#: of clustering, of those clusters and of the cells in which the two meet.
CLUSTER, CROSSED, CELL = "cluster", "crossed", "cell"


@dataclass(frozen=True)
class Sampling:
    """How the rows were drawn: their weights, and their clusters as codes from 0.

    `crossed` is a second way of clustering, with no fewer clusters than the first. `small_sample`
    says whether inference allows for there being only so many rows or clusters.
    """

    rows: int
    weights: Floats | None = None
    weight_type: WeightType | None = None
    clusters: Ints | None = None
    crossed: Ints | None = None
    small_sample: bool = False

    @property
    def is_sampled(self) -> bool:
        """Whether the weights are sampling weights, which scale a score and do not repeat it."""
        return self.weight_type == "sampling"

    @property
    def nobs(self) -> float:
        """The number of observations, of which a frequency weight makes several."""
        if self.weights is None or self.weight_type != "frequency":
            return self.rows
        total = float(self.weights.sum())
        return int(total) if total.is_integer() else total

    @property
    def total_weight(self) -> float:
        return self.rows if self.weights is None else float(self.weights.sum())

    @property
    def frequencies(self) -> Floats | None:
        """How many observations each row is, if that is not one."""
        return self.weights if self.weight_type == "frequency" else None

    @property
    def n_clusters(self) -> int:
        return 0 if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def case_weights(self) -> Floats | None:
        """Weights that multiply a row's loss and sum to `nobs`. Precision weights do not."""
        if self.weights is None or self.weight_type == "precision":
            return None
        return self.weights * (self.nobs / self.total_weight) if self.is_sampled else self.weights

    @cached_property
    def columns(self) -> dict[str, Ints]:
        """What the rows must carry for their covariance."""
        if self.clusters is None:
            return {}
        if self.crossed is None:
            return {CLUSTER: self.clusters}
        cells = _recoded(self.crossed * self.n_clusters + self.clusters)
        return {CLUSTER: self.clusters, CROSSED: self.crossed, CELL: cells}

    @cached_property
    def cluster_counts(self) -> dict[str, int]:
        """The number of clusters in each of the `columns`."""
        return {name: int(codes.max()) + 1 for name, codes in self.columns.items()}

    def describe_clusters(self) -> str:
        counts = (f"{count:,}" for way, count in self.cluster_counts.items() if way != CELL)
        return f"{' by '.join(counts)} clusters"

    def clustered_by(self, *ways: Ints) -> Sampling:
        """These rows in the clusters of one or two ways, or with none, as independent."""
        first, second, *_ = [*sorted(ways, key=np.max), None, None]
        return replace(self, clusters=first, crossed=second)

    def take(self, rows: Ints) -> Sampling:
        weights = None if self.weights is None else self.weights[rows]
        ways = (_recoded(codes[rows]) for name, codes in self.columns.items() if name != CELL)
        return replace(self, rows=len(rows), weights=weights).clustered_by(*ways)


def _recoded(codes: Ints) -> Ints:
    return np.unique(codes, return_inverse=True)[1]
