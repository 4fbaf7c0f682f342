"""Weighted least squares on `Rows`: the fit, and the directions that weights leave undetermined.

A `weights` argument gives a block's further weights, such as robustness weights, which multiply
its case weights.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import inverse_root, triangular_factor
from pyrobcens.core.rows import ArrayRows, RowFunction, Rows

# Above this ratio of eigenvalues, normal equations keep ten digits before they are refined.
_LEAST_EIGENVALUE = 1e-6
# With columns of unit length, a singular value this small is the rounding error of the QR factor.
_LEAST_SINGULAR_VALUE = 1e-13


@dataclass(frozen=True)
class LeastSquares:
    coef: Floats
    sum_of_squares: float
    inverse_gram: Floats


def fit_least_squares(rows: Rows) -> LeastSquares:
    """Minimise ``sum w (y - x'b)^2`` by the normal equations, which conditioning makes safe.

    One step of iterative refinement removes their rounding error.
    """
    gram, cross = rows.sum(lambda block: (block.gram(), block.cross(block.y)))
    values, vectors = np.linalg.eigh(gram)
    if values[0] > _LEAST_EIGENVALUE * values[-1]:
        T = vectors / np.sqrt(values)
    else:  # very unequal weights have undone the conditioning
        T = np.linalg.inv(_qr_factor(rows))
    first = T @ (cross @ T)

    def moments(block: ArrayRows) -> tuple[Floats, float]:
        residuals = block.residuals(first)
        return block.cross(residuals), block.weighted(residuals) @ residuals

    cross, squares = rows.sum(moments)
    step = cross @ T
    return LeastSquares(first + T @ step, max(float(squares - step @ step), 0.0), T @ T.T)


def whitener(rows: Rows, weights: RowFunction | None = None, gram: Floats | None = None) -> Floats:
    """T with ``T' X'WX T = I``. It has fewer columns than X if the weighted rows lose rank.

    `gram` is that matrix, if the caller has it.
    """
    T = inverse_root(_gram(rows, weights) if gram is None else gram)
    if T is not None:
        return T
    R = _qr_factor(rows, weights)
    length = np.linalg.norm(R, axis=0)
    length[length == 0] = 1.0
    _, sizes, axes = np.linalg.svd(R / length)
    kept = sizes > _LEAST_SINGULAR_VALUE * np.sqrt(len(sizes))
    return axes[kept].T / sizes[kept] / length[:, None]


def free_directions(rows: Rows, weights: RowFunction | None = None) -> Floats:
    """Orthonormal columns that span the directions in which no row with weight has any extent."""
    p, rank = whitener(rows, weights).shape
    return np.linalg.eigh(_gram(rows, weights))[1][:, : p - rank] if rank < p else np.zeros((p, 0))


def _gram(rows: Rows, weights: RowFunction | None) -> Floats:
    return rows.sum(lambda block: block.gram(weights(block) if weights else None))


def _qr_factor(rows: Rows, weights: RowFunction | None = None) -> Floats:
    """The R of ``sqrt(W) X = QR``."""

    def factor(block: ArrayRows) -> _Triangle:
        w = block.weighted(weights(block) if weights else np.ones(len(block.y)))
        return _Triangle(triangular_factor(block.X, np.sqrt(w, dtype=float)))

    return rows.sum(factor).R


@dataclass(frozen=True)
class _Triangle:
    """The QR factor of some rows. The sum of two is the factor of both sets together."""

    R: Floats

    def __add__(self, other: _Triangle) -> _Triangle:
        return _Triangle(triangular_factor(np.vstack([self.R, other.R])))
