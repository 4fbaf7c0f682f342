"""Estimating equations, from which every robust and cluster covariance follows.

An estimate that solves ``sum score = 0`` has the covariance ``bread @ meat @ bread'``, where the
bread is the inverse of minus that sum's derivative and the meat its variance (Huber 1967).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import gram
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.sampling import CLUSTER, Sampling
from pyrobcens.inference.covariance import Covariance, residual_df


@dataclass(frozen=True)
class EstimatingEquations:
    """An estimate's error to first order: the weighted sum over `rows` of ``bread @ score``.

    Attributes
    ----------
    scores : callable
        A block's unweighted scores, with a row for each of its rows.
    observations : float
        The number m that carry the fit, which leave m - p degrees of freedom. A likelihood fit,
        whose tests use z, has infinitely many.
    hc1 : bool
        Whether the covariance carries the factor m / (m - p) (MacKinnon and White 1985).
    """

    rows: Rows
    bread: Floats
    scores: Callable[[ArrayRows], Floats]
    observations: float = np.inf
    hc1: bool = False

    def __sub__(self, other: EstimatingEquations) -> EstimatingEquations:
        """The stacked equations of two estimates from the same rows, for their difference."""
        return replace(
            self,
            bread=np.hstack([self.bread, -other.bread]),
            scores=lambda block: np.vstack([self.scores(block).T, other.scores(block).T]).T,
        )

    def meat(self, sampling: Sampling) -> Floats:
        """The variance of the summed scores.

        A frequency weight repeats a row's outer product, and a sampling weight scales its score.
        With G clusters, scores are summed within each, and the result carries G / (G - 1).
        """
        if G := sampling.n_clusters:
            totals = self.rows.sum_by(CLUSTER, G, self.scores)
            return G / (G - 1) * (totals.T @ totals)
        squared = sampling.weight_type == "sampling"
        return self.rows.sum(
            lambda b: gram(self.scores(b), b.weighted(b.weights) if squared else b.weights)
        )

    def covariance(self, sampling: Sampling) -> Covariance:
        """The robust covariance or, if the rows have clusters, the cluster covariance."""
        m, p, G = self.observations, self.rows.shape[1], sampling.n_clusters
        matrix = self.bread @ self.meat(sampling) @ self.bread.T
        matrix = (matrix + matrix.T) / 2 * (m / (m - p) if self.hc1 else 1.0)
        df = residual_df(m, p, G)
        if G:
            return Covariance("cluster", f"cluster ({G:,} clusters, times G/(G-1))", matrix, df)
        return Covariance("robust", "robust (sandwich)", matrix, df)
