"""Least squares by the normal equations, which conditioning makes safe."""

from dataclasses import dataclass

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import gram, triangular_factor
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.weighted import weighted


@dataclass(frozen=True)
class LeastSquares:
    coef: Floats
    residuals: Floats
    inverse_gram: Floats


def fit_least_squares(problem: ArrayRows) -> LeastSquares:
    """Minimise ``sum w (y - x'b)^2``. A second solve on the residuals removes rounding error."""
    X, w = problem.X, problem.weights
    values, vectors = np.linalg.eigh(gram(X, w))
    if values[0] > 1e-6 * values[-1]:
        root = vectors / np.sqrt(values)
    else:  # very unequal weights have undone the conditioning
        root = np.linalg.inv(triangular_factor(X, None if w is None else np.sqrt(w)))
    coef, residuals = np.zeros(X.shape[1]), problem.y
    for _ in range(2):
        step = root @ (root.T @ (X.T @ weighted(residuals, w)))
        coef, residuals = coef + step, residuals - X @ step
    return LeastSquares(coef, residuals, root @ root.T)
