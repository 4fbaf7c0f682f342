"""An arrowhead does all that the same matrix does densely."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyrobcens.core import symmetric
from pyrobcens.core.symmetric import Arrowhead

DUMMIES, OTHER = np.array([1, 2, 4, 5]), np.array([0, 3, 6])
RNG = np.random.default_rng(0)
VECTOR, ROWS = RNG.normal(size=7), RNG.normal(size=(2, 9))
ROWS[0, 8] = ROWS[1, 7]


def arrowhead():
    rng = np.random.default_rng(1)
    corner = np.cov(rng.normal(size=(3, 9))) + 20 * np.eye(3)
    return Arrowhead(DUMMIES, OTHER, rng.uniform(1, 2, 4), rng.normal(size=(4, 3)), corner)


def added_to_last(A):
    symmetric.add_to_last(A, VECTOR)
    return A


@pytest.mark.parametrize(
    "use",
    [
        lambda A: A + -(A * 3.0),
        lambda A: A + np.eye(7),
        lambda A: A @ VECTOR,
        lambda A: A.diagonal(),
        lambda A: symmetric.plus_diagonal(A, VECTOR),
        lambda A: symmetric.scaled(A, VECTOR),
        lambda A: symmetric.bordered(A, ROWS),
        lambda A: symmetric.bordered(A, ROWS[:0, :7]),
        lambda A: symmetric.solve_positive(A, VECTOR),
        lambda A: symmetric.solve_positive(A, ROWS[:, :7].T),
        added_to_last,
    ],
)
def test_each_operation(use):
    assert_allclose(np.asarray(use(arrowhead())), use(np.asarray(arrowhead())), atol=1e-12)


def test_definiteness():
    A = arrowhead()
    least = np.linalg.eigvalsh(np.asarray(A))[0]
    assert symmetric.eigenvalues_exceed(A, 0.999 * least)
    assert not symmetric.eigenvalues_exceed(A, 1.001 * least)
    assert symmetric.solve_positive(-A, VECTOR) is None
