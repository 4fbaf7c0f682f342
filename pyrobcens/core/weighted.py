"""Array forms of `core.least_squares`, for callers that are not yet on `Rows`."""

from pyrobcens.core import least_squares
from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import inverse_root, leverages, total, weighted
from pyrobcens.core.rows import ArrayRows

__all__ = ["free_directions", "inverse_root", "leverages", "total", "weighted", "whitener"]


def whitener(X: Floats, weights: Floats | None) -> Floats:
    return least_squares.whitener(ArrayRows(X, X[:, 0], weights))


def free_directions(X: Floats, weights: Floats) -> Floats:
    return least_squares.free_directions(ArrayRows(X, X[:, 0], weights))
