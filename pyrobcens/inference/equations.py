"""Estimating equations, from which every robust and cluster covariance follows.

An estimate that solves ``sum score = 0`` has the covariance ``bread @ meat @ bread'``, where the
bread is the inverse of minus that sum's derivative and the meat its variance (Huber 1967).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import gram
from pyrobcens.core.matrix import Matrix, matrix_of
from pyrobcens.core.rows import ArrayRows, RowFunction, Rows
from pyrobcens.core.sampling import CELL, CLUSTER, CROSSED, Sampling
from pyrobcens.inference.covariance import Covariance, residual_df
from pyrobcens.inference.information import Information
from pyrobcens.inference.leverage import Leverages
from pyrobcens.inference.satterthwaite import Satterthwaite

# Of two meats together, a direction with less than this share of the largest variance has none.
_NO_VARIANCE = 1e-13
# A column's scores may be only rounding error, as in a level whose responses are all alike. So none
# is scaled up as if it were less than this share of those of a column of ones.
_LEAST_SIZE = 1e-4


def _unit_weights(block: ArrayRows) -> Floats:
    return np.ones(len(block.y))


@dataclass(frozen=True)
class EstimatingEquations:
    """An estimate's error to first order: the weighted sum over `rows` of ``bread @ score``.

    Attributes
    ----------
    scores : callable
        A block's unweighted scores, with a row for each of its rows.
    observations : float
        The number m that carry the fit, which leave m - p degrees of freedom. It is infinite for a
        fit whose asymptotic tests use z.
    hc1 : bool
        Whether the asymptotic covariance carries the factor m / (m - p).
    working_weights : callable
        A block's weights d in the information ``sum d x x'``, from which its leverages follow.
    known : Leverages, optional
        Those leverages, if the bread has needed them already.
    """

    rows: Rows
    bread: Floats
    scores: Callable[[ArrayRows], Floats]
    observations: float = np.inf
    hc1: bool = False
    working_weights: RowFunction = _unit_weights
    known: Leverages | None = None

    def __sub__(self, other: EstimatingEquations) -> EstimatingEquations:
        """The stacked equations of two estimates from the same rows, for their difference."""
        return replace(
            self,
            bread=np.hstack([self.bread, -other.bread]),
            scores=lambda block: np.vstack([self.scores(block).T, other.scores(block).T]).T,
        )

    def leverages(self, sampling: Sampling) -> Leverages:
        if (known := self.known) is None:
            own = Information(self.rows, self.working_weights, sampling.is_sampled)
            return Leverages(own, self.scores)
        return known if known.scores is self.scores else Leverages(known.information, self.scores)

    def meat(self, sampling: Sampling) -> Floats:
        """The asymptotic variance of the summed scores.

        A frequency weight repeats a row's outer product, and a sampling weight scales its score.
        With G clusters, scores are summed within each, and the result carries G / (G - 1). Two
        ways add, less the cells that both count (Cameron, Gelbach and Miller 2011).
        """
        meats = {}
        for way, G in sampling.cluster_counts.items():
            totals = self.rows.sum_by(way, G, self.scores)
            meats[way] = G / (G - 1) * (totals.T @ totals)
        if CROSSED in meats:
            both = meats[CLUSTER] + meats[CROSSED]
            return _positive_part(both - meats[CELL], both + meats[CELL], self._least_sizes)
        if meats:
            return meats[CLUSTER]
        squared = sampling.is_sampled
        return self.rows.sum(
            lambda b: matrix_of(self.scores(b)).gram(
                b.weighted(b.weights) if squared else b.weights
            )
        )

    def corrected_meat(self, sampling: Sampling) -> tuple[Floats, tuple[Satterthwaite, ...]]:
        """The variance of the summed scores corrected for leverage, and how well it is known.

        With two ways, each may add to the variance of the cells but not take from it: a difference
        of noisy estimates is too often too small.
        """
        leverages, counts = self.leverages(sampling), sampling.cluster_counts
        meats = {way: leverages.cluster_meat(way, G) for way, G in counts.items()}
        if CROSSED not in meats:
            meat = meats.get(CLUSTER) or leverages.row_meat()
            return meat.matrix, (meat.satterthwaite,)
        cells, ways = meats[CELL].matrix, (meats[CLUSTER], meats[CROSSED])
        added = (
            _positive_part(way.matrix - cells, way.matrix + cells, self._least_sizes)
            for way in ways
        )
        return sum(added, cells), tuple(way.satterthwaite for way in ways)

    def covariance(self, sampling: Sampling) -> Covariance:
        """The robust covariance or, if the rows have clusters, the cluster covariance."""
        m, p, G = self.observations, self.rows.shape[1], sampling.n_clusters
        if sampling.small_sample:
            (meat, satterthwaite), m = self.corrected_meat(sampling), min(m, sampling.nobs)
            method = "CR2" if G else "HC2"
        else:
            meat, satterthwaite = self.meat(sampling) * (m / (m - p) if self.hc1 else 1.0), ()
            method = "times G/(G-1)" if G else "sandwich"
        matrix = self.bread @ meat @ self.bread.T
        matrix, df = (matrix + matrix.T) / 2, residual_df(m, p, G)
        if not G:
            return Covariance("robust", f"robust ({method})", matrix, df, satterthwaite)
        description = f"cluster ({sampling.describe_clusters()}, {method})"
        return Covariance("cluster", description, matrix, df, satterthwaite)

    @cached_property
    def _least_sizes(self) -> Floats:
        """For each score. The first p are multiples of conditioned columns, so of like size."""
        p, scores = self.rows.shape[1], self.scores

        def squares(block: ArrayRows) -> float:
            own, lengths = Matrix(scores(block)[:, :p]).row_lengths(), block.matrix.row_lengths()
            return float(block.total(np.square(own / np.where(lengths, lengths, 1.0))))

        least = _LEAST_SIZE * np.sqrt(self.rows.sum(squares))
        return least * (np.arange(self.bread.shape[1]) < p)


def _positive_part(A: Floats, metric: Floats, least_sizes: Floats) -> Floats:
    """A without its negative eigenvalues, taken relative to `metric` so that units play no part."""
    size = np.maximum(np.sqrt(metric.diagonal()), least_sizes)
    size[size == 0] = 1.0
    values, vectors = np.linalg.eigh(metric / size / size[:, None])
    kept = values > _NO_VARIANCE * values[-1]
    root = vectors[:, kept] * np.sqrt(values[kept]) * size[:, None]
    inverse = vectors[:, kept] / np.sqrt(values[kept]) / size[:, None]
    values, vectors = np.linalg.eigh(inverse.T @ A @ inverse)
    return gram((root @ vectors).T, np.maximum(values, 0))
