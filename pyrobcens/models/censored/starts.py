"""Starting values. A concave likelihood needs one, and one with several peaks needs several."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.models.censored.likelihood import SCALE_COLUMNS, Likelihood, Squares

# The starting variance of a perfect fit, which still has a logarithm.
_LEAST_VARIANCE = 1e-30
# A row further out than this many spreads in some column is weighted by distance^-4, so that its
# pull on a fit falls as it recedes.
_ORDINARY_DISTANCE = 2.0
# Starts make the log scale change by so much over a standard deviation of one of its columns.
_TILTS = (-2.0, 2.0)
# No row's starting scale differs from the average row's by more than exp of this.
_MOST_TILT = 10.0
# A column whose standard deviation is less than this share of its mean is constant.
_CONSTANT = 1e-6


def least_squares_start(likelihood: Likelihood) -> Floats:
    """Least squares, with limits standing in for censored values."""
    return _with_scale(likelihood, Squares.of(list(likelihood.groups.values())))


def start_without_leverage(likelihood: Likelihood) -> Floats:
    """Least squares that discounts leverage points, which heavy tails can write off."""

    def discount(block: ArrayRows) -> Floats:
        return np.maximum(np.abs(block.X).max(axis=1) / _ORDINARY_DISTANCE, 1) ** -4

    return _with_scale(likelihood, _weighted_squares(likelihood, discount))


def scale_model_starts(likelihood: Likelihood, common: Floats) -> Iterator[Floats]:
    """The fit with one scale, then weighted least squares with the scale tilted along each column.

    The peaks of a scale model differ in which rows are fitted closely, with a small scale, and
    which are left to a large one.
    """

    def moments(block: ArrayRows) -> Floats:
        W = np.column_stack([np.ones(len(block.y)), block[SCALE_COLUMNS]])
        return block.weighted(W.T) @ W

    M = np.sum([rows.sum(moments) for rows in likelihood.groups.values()], axis=0)
    M /= M[0, 0]
    mean, constant = M[0, 1:], np.linalg.lstsq(M[1:, 1:], M[0, 1:])[0]
    yield np.append(common[:-1], common[-1] * constant)

    def precision(tilted: Floats, block: ArrayRows) -> Floats:
        return np.exp(-2 * (block[SCALE_COLUMNS] @ tilted).clip(-_MOST_TILT, _MOST_TILT))

    spreads = np.sqrt(np.maximum(M.diagonal()[1:] - mean**2, 0))
    for j in np.flatnonzero(spreads > _CONSTANT * np.abs(mean)):
        for tilt in _TILTS:
            tilted = tilt / spreads[j] * (np.eye(len(mean))[j] - mean[j] * constant)
            squares = _weighted_squares(likelihood, partial(precision, tilted))
            start = _with_scale(likelihood, replace(squares, count=likelihood.count))
            yield np.append(start[:-1], start[-1] * constant + tilted)


def _weighted_squares(likelihood: Likelihood, weights: Callable[[ArrayRows], Floats]) -> Squares:
    groups: list[Rows] = [
        rows.assign(weights=lambda block: block.weighted(weights(block)))
        for rows in likelihood.groups.values()
    ]
    return Squares.of(groups)


def _with_scale(likelihood: Likelihood, squares: Squares) -> Floats:
    model = likelihood.model
    if model.fixed_scale is not None:
        return squares.centre
    variance = squares.total / squares.count / model.distribution.variance
    return np.append(squares.centre, np.log(max(variance, _LEAST_VARIANCE)) / 2)
