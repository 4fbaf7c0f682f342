"""One sandwich for every estimator: ``bread @ meat @ bread'`` (Huber 1967; White 1982)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pyrobcens.maths.arrays import Floats, Ints, blocks
from pyrobcens.maths.linalg import gram

WeightType = Literal["frequency", "sampling", "precision"]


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

    def take(self, rows: Ints) -> Sampling:
        weights = None if self.weights is None else self.weights[rows]
        clusters = None
        if self.clusters is not None:
            clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
        return replace(self, rows=len(rows), weights=weights, clusters=clusters)


@dataclass(frozen=True)
class Covariance:
    """A covariance matrix in conditioned coordinates, or the reason why there is none.

    The regression coefficients come first. Tests use t on `df` degrees of freedom, or z.
    """

    matrix: Floats | None
    description: str
    df: float = np.inf


def meat(scores: Callable[[slice], Floats], sampling: Sampling) -> Floats:
    """The covariance of the summed scores. `scores` gives the unweighted scores of a row block.

    A frequency weight repeats a row's outer product, and a sampling weight scales its score.
    With G clusters, scores are summed within each, and the result carries G / (G - 1).
    """
    weights = sampling.case_weights
    if sampling.clusters is None:
        if weights is not None and sampling.weight_type == "sampling":
            weights = weights**2
        parts = (
            gram(scores(rows), None if weights is None else weights[rows])
            for rows in blocks(sampling.rows)
        )
        return sum(parts, np.zeros(1))
    G = sampling.n_clusters
    totals = np.zeros((scores(slice(0, 1)).shape[1], G))
    for rows in blocks(sampling.rows):
        part = scores(rows).T if weights is None else scores(rows).T * weights[rows]
        for total, column in zip(totals, part, strict=True):
            np.add.at(total, sampling.clusters[rows], column)
    return G / (G - 1) * (totals @ totals.T)


def sandwich(
    bread: Floats, scores: Callable[[slice], Floats], sampling: Sampling, df: float = np.inf
) -> Covariance:
    """The robust or cluster covariance. `bread` is the inverse derivative of the summed scores.

    With clusters, a finite `df` gives way to G - 1.
    """
    matrix = bread @ meat(scores, sampling) @ bread.T
    matrix = (matrix + matrix.T) / 2
    G = sampling.n_clusters
    if not G:
        return Covariance(matrix, "robust (sandwich)", df)
    return Covariance(
        matrix, f"cluster ({G:,} clusters, times G/(G-1))", df if df == np.inf else G - 1
    )
