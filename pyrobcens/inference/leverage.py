"""The meat of a sandwich, corrected for each row's or cluster's pull on the fit.

A unit that pulls the fit towards itself hides part of its own error. With the information
``sum d x x'`` whitened to I, a unit with the share K of it has its score multiplied by
``(I - K)^(-1/2)``. For least squares that is HC2 for rows (MacKinnon and White 1985) and CR2 for
clusters (Bell and McCaffrey 2002), which are unbiased at errors of equal variance.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, positions_of
from pyrobcens.core.linalg import gram
from pyrobcens.core.matrix import matrix_of
from pyrobcens.core.rows import ArrayRows, RowFunction
from pyrobcens.inference.information import WORKING, Information, leverage
from pyrobcens.inference.satterthwaite import Satterthwaite

# With this share of the information in some direction, a unit is fitted exactly there, as the only
# row of a level is, and its score says nothing of its variance.
_SATURATED = 0.999
# Units of less leverage are pooled, which bounds the work by the columns rather than the rows. At
# worst that takes 100, or 33, degrees of freedom for many. They avoid simple fractions, on which
# balanced designs would sit and rounding would decide.
_INFLUENTIAL_ROW, _INFLUENTIAL_CLUSTER = 0.00997, 0.02993
# A row with less than this share of a typical leverage is no unit: underflow must not decide that.
_NEGLIGIBLE_ROW = 1e-6
# So few clusters are cheap to treat one by one, whatever their leverage.
_FEW_CLUSTERS = 100
# A smaller trace of the pooled units is the rounding error of a difference.
_NOTHING_POOLED = 1e-9
# An eigenvalue below this share of the largest is zero.
_ZERO = 1e-14


class Meat(NamedTuple):
    """The variance of the summed scores, and how well it is known."""

    matrix: Floats
    satterthwaite: Satterthwaite


@dataclass(frozen=True)
class Leverages:
    """Scores, whose first p columns are multiples of x, with the information that they rest on."""

    information: Information
    scores: Callable[[ArrayRows], Floats]

    def row_meat(self) -> Meat:
        """``sum score score' / (1 - h)``."""
        meat, found, units, scaled_trace = self.row_sums()
        h, repeats, scaling = (table := np.vstack(found))[:, :3].T
        axes, starts = table[:, 3:], np.arange(len(h))
        return self._finish(meat.copy(), axes, h, starts, repeats, scaling, units, scaled_trace)

    @cached_property
    def row_sums(self) -> Callable[[], tuple[Floats, list[Floats], float, float]]:
        """For `Rows.later`: the meat, the influential rows, the units, and the summed leverage."""
        information, T, scores = self.information, self.information.whitener, self.scores

        def sums(block: ArrayRows) -> tuple[Floats, list[Floats], float, float]:
            h = leverage(block)
            inflation = information.scaled(block, _inflation(h, saturated=0.0))
            meat = matrix_of(scores(block)).gram(block.weighted(inflation))
            found = np.zeros((0, 3 + T.shape[1]))
            if (at := np.flatnonzero(h > _INFLUENTIAL_ROW)).size:
                own, ones = block.take(at), np.ones(len(at))
                scaling = information.scaled(own, ones)
                axes = (own.matrix.times(T.T) * np.sqrt(own[WORKING] * scaling)).T
                found = np.column_stack([h[at], own.weighted(ones) / scaling, scaling, axes])
            counted = h > _NEGLIGIBLE_ROW / information.rows.count
            units = counted.sum() if information.sampled else block.total(counted)
            return meat, [found], float(units), float(block.total(h))

        return information.with_distances.later(sums)

    def cluster_meat(self, column: str, clusters: int) -> Meat:
        """The sum over the clusters of the outer products of their corrected scores.

        A pooled cluster's score is divided by ``sqrt(1 - k)``, for a bound k on K's eigenvalues:
        its trace or, if that is too large, its Frobenius norm. That is exact for one row, and
        otherwise at most 1.5% too much. An influential cluster's scores for scale parameters are
        divided likewise, by the mean eigenvalue.
        """
        information, T = self.information, self.information.whitener
        p = len(T)

        def totals(values: RowFunction) -> Floats:
            by_cluster = information.with_distances.sum_by
            return by_cluster(column, clusters, lambda block: values(block)[:, None])[:, 0]

        if clusters <= _FEW_CLUSTERS:
            least, shares = 0.0, self._shares(column, candidates := np.arange(clusters))
            traces = np.array([np.trace(share.gram) for share in shares])
        else:
            traces = totals(lambda b: leverage(b) / information.scaled(b, np.ones(len(b.y))))
            least = _INFLUENTIAL_CLUSTER
            shares = self._shares(column, candidates := np.flatnonzero(traces > least))
        bounds = traces.copy()
        bounds[candidates] = [np.linalg.norm(share.gram) for share in shares]
        influential = bounds > least
        spectra = [share.spectrum() for share in compress(shares, influential[candidates])]
        scaled_traces = totals(leverage) if information.sampled else traces
        raw = information.rows.sum_by(column, clusters, self.scores)
        scores = raw / np.sqrt(1 - np.where(influential, traces / p, bounds).clip(max=0.5))[:, None]
        for g, (values, axes) in zip(np.flatnonzero(influential), spectra, strict=True):
            # Along an axis a of K, whose squared length is its eigenvalue.
            gain = (np.sqrt(_inflation(values, saturated=0.0)) - 1) / values
            change = (gain * (axes @ (raw[g, :p] @ T))) @ axes
            scores[g, :p] = raw[g, :p] + change @ self._root
        sizes = np.array([len(values) for values, _ in spectra], np.intp)
        return self._finish(
            scores.T @ scores,
            np.vstack([np.zeros((0, len(self._root))), *(axes for _, axes in spectra)]),
            np.concatenate([np.zeros(0), *(values for values, _ in spectra)]),
            np.cumsum(sizes) - sizes,
            np.ones(len(sizes)),
            np.repeat(scaled_traces[influential] / traces[influential], sizes),
            clusters,
            scaled_traces.sum(),
        )

    @cached_property
    def _root(self) -> Floats:
        """It takes a whitened score back."""
        return np.asarray(np.linalg.pinv(self.information.whitener), float)

    def _shares(self, column: str, chosen: Ints) -> list[_Share]:
        rows, T = self.information.with_weights, self.information.whitener
        if not len(chosen):
            return []
        if len(chosen) * len(T) <= rows.shape[0]:  # Gram matrices take less room than the rows
            grams = rows.grams_by(column, chosen, lambda block: block[WORKING])
            return [_Share(K) for K in T.T @ grams @ T]

        def pieces(block: ArrayRows) -> list[list[Floats]]:
            Z = _root_information(block, block.weighted(1.0))
            return [[Z[index] for index in positions_of(block[column], chosen)]]

        return [_Share.of_rows(np.vstack(own) @ T) for own in zip(*rows.sum(pieces), strict=True)]

    def _finish(
        self,
        meat: Floats,
        axes: Floats,
        values: Floats,
        starts: Ints,
        repeats: Floats,
        scaling: Floats,
        units: float,
        scaled_trace: float,
    ) -> Meat:
        """Give saturated directions the variance of the others, and pool the remaining units."""
        p, rank = (T := self.information.whitener).shape
        each = np.repeat(repeats, np.diff(starts, append=len(axes)))
        saturated = values > _SATURATED
        if saturated.any():
            variance = np.trace(T.T @ meat[:p, :p] @ T) / max(rank - saturated.sum(), 1)
            meat[:p, :p] += variance * gram(axes[saturated] @ self._root, each[saturated])
        pooled, pooled_units = np.eye(rank) - gram(axes, each), units - repeats.sum()
        left = np.trace(pooled)
        if left > _NOTHING_POOLED:
            pooled *= (scaled_trace - (each * scaling) @ values) / left
        return Meat(
            meat,
            Satterthwaite(
                T,
                axes * np.sqrt(scaling)[:, None],
                _inflation(values, saturated=1.0) - 1,
                starts,
                repeats,
                pooled,
                max(pooled_units - min(left, _INFLUENTIAL_CLUSTER * pooled_units), 1.0),
                self.information.mean,
            ),
        )


def _inflation(h: Floats, saturated: float) -> Floats:
    """``1 / (1 - h)``, or the given value where h is all but one."""
    inflation = 1 / (1 - h.clip(max=_SATURATED))
    inflation[h > _SATURATED] = saturated
    return inflation


def _root_information(block: ArrayRows, case_weights: Floats) -> Floats:
    """Each row times the root of its working and case weights."""
    return (block.X.T * np.sqrt(block[WORKING] * case_weights)).T


class _Share(NamedTuple):
    """A cluster's ``K = Z'Z``. If it has few `rows` Z, the `gram` is ``Z Z'`` instead."""

    gram: Floats
    rows: Floats | None = None

    @classmethod
    def of_rows(cls, Z: Floats) -> _Share:
        return cls(Z.T @ Z) if len(Z) > Z.shape[1] else cls(Z @ Z.T, Z)

    def spectrum(self) -> tuple[Floats, Floats]:
        """The positive eigenvalues of K, and its eigenvectors scaled by their roots, as rows."""
        values, vectors = np.linalg.eigh(self.gram)
        kept = values > _ZERO * values[-1:]
        values, axes = values[kept], vectors[:, kept].T
        return values, axes * np.sqrt(values)[:, None] if self.rows is None else axes @ self.rows
