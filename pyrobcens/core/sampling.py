"""How the rows of a fit were drawn: their weights and their clusters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pyrobcens.core.arrays import Floats, Ints

WeightType = Literal["frequency", "sampling", "precision"]


#: The column of a fit's `Rows` that holds the clusters' codes.
CLUSTER = "cluster"


@dataclass(frozen=True)
class Sampling:
    """How the rows were drawn: their weights, and their clusters as codes from 0."""

    rows: int
    weights: Floats | None = None
    weight_type: WeightType | None = None
    clusters: Ints | None = None

    @property
    def nobs(self) -> float:
        """The number of observations, of which a frequency weight makes several."""
        if self.weights is None or self.weight_type != "frequency":
            return self.rows
        total = float(self.weights.sum())
        return int(total) if total.is_integer() else total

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
        return (
            self.weights / self.weights.mean() if self.weight_type == "sampling" else self.weights
        )

    @property
    def columns(self) -> dict[str, Ints]:
        """What the rows must carry for their covariance."""
        return {} if self.clusters is None else {CLUSTER: self.clusters}

    def take(self, rows: Ints) -> Sampling:
        weights = None if self.weights is None else self.weights[rows]
        clusters = None
        if self.clusters is not None:
            clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
        return replace(self, rows=len(rows), weights=weights, clusters=clusters)
