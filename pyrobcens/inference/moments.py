"""Conditional-moment tests of a Gaussian censored model (Chesher and Irish 1987).

If the errors e were seen, the Hermite polynomials ``He_k(e)`` would have mean zero, variance k! and
no covariance. The first two are the likelihood's scores; the third and fourth measure skewness and
kurtosis. A censored row contributes their expectation given what was observed.

The usual outer-product estimate of their variance rejects far too often. Here it is the model's
own: the variance with complete data, less what censoring hides (Louis 1982).
"""

from functools import partial
from math import factorial

import numpy as np
from numpy.polynomial import hermite_e

from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.maths.arrays import Floats
from pyrobcens.maths.contributions import Status
from pyrobcens.maths.distributions import Gaussian
from pyrobcens.maths.linalg import solve_positive
from pyrobcens.maths.outcomes import Window
from pyrobcens.solvers.likelihood import CensoredProblem

Limits = tuple[Floats, Floats] | None

_ORDERS = 4
# An interval narrower than this many scales hides nothing that the tests could notice.
_NARROW = 1e-3


def normality_statistic(
    problem: CensoredProblem, params: Floats, limits: Limits
) -> tuple[float, int]:
    ones = np.ones((len(problem.X), 1))
    return _statistic(
        problem, params, limits, [ones if problem.W is None else problem.W, ones, ones]
    ), 2


def constant_variance_statistic(
    problem: CensoredProblem, params: Floats, limits: Limits
) -> tuple[float, int]:
    """The score test of ``log sigma = x'd`` against a constant."""
    Z = problem.basis.columns(problem.X)
    if problem.basis.constant is None:
        Z = np.column_stack([Z, np.ones(len(Z))])
    if Z.shape[1] == 1:
        raise DataError("The model has no predictor that the variance could change with.")
    return _statistic(problem, params, limits, [Z]), Z.shape[1] - 1


def _statistic(
    problem: CensoredProblem, params: Floats, limits: Limits, instruments: list[Floats]
) -> float:
    """``m' V^-1 m``, where m sums each ``He_k`` times its instruments (x / sigma for k = 1)."""
    n, p = problem.X.shape
    Z = problem.basis.columns(problem.X)
    eta = Z @ params[:p]
    sigma = np.exp(np.full(n, params[p]) if problem.W is None else problem.W @ params[p:])
    instruments = [Z / sigma[:, None], *instruments]
    orders = range(len(instruments))
    weights = np.ones(n) if problem.weights is None else problem.weights

    bounds = problem.bounds
    top = bounds.y if bounds.span is None else bounds.span.top
    a = np.where(bounds.status == Status.LEFT.value, -np.inf, (bounds.y - eta) / sigma)
    b = np.where(bounds.status == Status.RIGHT.value, np.inf, (top - eta) / sigma)
    hidden = np.flatnonzero(b - a > _NARROW)
    with np.errstate(all="ignore"):
        means = hermite_e.hermevander((a + b) / 2, _ORDERS)[:, 1:].T
        means[:, hidden], spread = _hidden_moments(Window(Gaussian(), a[hidden], b[hidden]))
        lost = np.zeros((_ORDERS, _ORDERS, n))
        if limits is None:  # what the rows that were censored hid
            lost[:, :, hidden] = spread
        else:  # what every row was expected to hide
            left, right, far = (
                (limits[0] - eta) / sigma,
                (limits[1] - eta) / sigma,
                np.full(n, np.inf),
            )
            for ends in ((-far, left), (right, far)):
                rows = np.flatnonzero(ends[1] > ends[0])
                window = Window(Gaussian(), ends[0][rows], ends[1][rows])
                lost[:, :, rows] += np.exp(window.log_mass) * _hidden_moments(window)[1]

    def block(j: int, k: int) -> Floats:
        kept = weights * ((j == k) * factorial(j + 1) - lost[j, k])
        return (instruments[j].T * kept) @ instruments[k]

    moments = np.concatenate([(weights * means[k]) @ instruments[k] for k in orders])
    solution = solve_positive(np.block([[block(j, k) for k in orders] for j in orders]), moments)
    if solution is None:
        raise NoEstimateError("Too little of the response is observed to test these moments.")
    return float(moments @ solution)


def _polynomial(coefficients: Floats, side: int, z: Floats) -> Floats:
    return np.asarray(hermite_e.hermeval(z, coefficients))


def _hidden_moments(window: Window) -> tuple[Floats, Floats]:
    """The mean and covariance of ``He_1 .. He_4``, given the window.

    ``E[He_k]`` is minus the change in ``He_(k-1) phi`` across the window, over its probability.
    """
    unit = np.eye(2 * _ORDERS)
    expected = np.array(
        [np.ones(np.shape(window.log_mass))]
        + [-window.at_ends(partial(_polynomial, c)) for c in unit]
    )
    means = expected[1 : _ORDERS + 1]
    spread = np.empty((_ORDERS, _ORDERS, expected.shape[1]))
    for j, k in np.ndindex(_ORDERS, _ORDERS):
        product = hermite_e.hermemul(unit[j + 1], unit[k + 1])
        spread[j, k] = product @ expected[: len(product)] - means[j] * means[k]
    return means, spread
