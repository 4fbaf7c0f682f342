"""Least squares and whitening over several blocks of rows."""

import numpy as np
import pytest

from pyrobcens.core.arrays import BLOCK_ROWS
from pyrobcens.core.least_squares import fit_least_squares, free_directions, whitener
from pyrobcens.core.rows import ArrayRows


def rows_with_a_dummy(weight_of_level=1.0):
    rng, n = np.random.default_rng(0), 2 * BLOCK_ROWS + 5
    X = np.column_stack([np.ones(n), rng.normal(size=n), rng.random(n) < 0.3])
    weights = rng.uniform(1, 2, n) * np.where(X[:, 2], weight_of_level, 1.0)
    return ArrayRows(X, X.sum(axis=1) + rng.normal(size=n), weights)


@pytest.mark.parametrize("weight_of_level", [1.0, 1e10])
def test_the_fit_is_that_of_an_orthogonal_decomposition(weight_of_level):
    rows = rows_with_a_dummy(weight_of_level)
    root = np.sqrt(rows.weights)
    coef, (squares,), *_ = np.linalg.lstsq(rows.X * root[:, None], rows.y * root)
    fit = fit_least_squares(rows)
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-6)
    assert fit.sum_of_squares == pytest.approx(squares, rel=1e-10)


def test_a_level_without_weight_leaves_its_direction_free():
    def others(block):
        return block.X[:, 2] == 0

    rows = rows_with_a_dummy()
    T = whitener(rows, others)
    np.testing.assert_allclose(T.T @ rows.gram(others(rows)) @ T, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(np.abs(free_directions(rows, others)), [[0], [0], [1]], atol=1e-12)
    assert free_directions(rows).shape == (3, 0)
