"""Conditional-moment tests of a Gaussian censored model (Chesher and Irish 1987).

If the errors e were seen, the Hermite polynomials ``He_k(e)`` would have mean zero, variance k! and
no covariance. The first two are the likelihood's scores; the third and fourth measure skewness and
kurtosis. A censored row contributes their expectation given what was observed.

The usual outer-product estimate of their variance rejects far too often. Here it is the model's
own: the variance with complete data, less what each row's limits are expected to hide.
"""

from functools import cache
from math import factorial

import numpy as np
from numpy.polynomial import hermite_e

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Gaussian
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import scale_from_log
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.models.censored.likelihood import END, SCALE_COLUMNS, STATUS, TOP
from pyrobcens.models.censored.limits import RowLimits
from pyrobcens.results.outcomes import Window

_ORDERS = 4
# An interval narrower than this many scales hides nothing that the tests could notice.
_NARROW = 1e-3


def normality_statistic(rows: ArrayRows, params: Floats, limits: RowLimits) -> tuple[float, int]:
    ones = np.ones((len(rows.y), 1))
    return _statistic(rows, params, limits, [rows.columns.get(SCALE_COLUMNS, ones), ones, ones]), 2


def constant_variance_statistic(
    rows: ArrayRows, params: Floats, limits: RowLimits
) -> tuple[float, int]:
    """The score test of ``log sigma = x'd`` against a constant."""
    Z = np.column_stack([rows.X, np.ones(len(rows.y))]) if rows.constant is None else rows.X
    if Z.shape[1] == 1:
        raise DataError("The model has no predictor that the variance could change with.")
    return _statistic(rows, params, limits, [Z]), Z.shape[1] - 1


def _statistic(
    rows: ArrayRows, params: Floats, limits: RowLimits, instruments: list[Floats]
) -> float:
    """``m' V^-1 m``, where m sums each ``He_k`` times its instruments (x / sigma for k = 1)."""
    (n, p), Z = rows.shape, rows.X
    eta = Z @ params[:p]
    sigma = scale_from_log(rows.columns.get(SCALE_COLUMNS, np.ones((n, 1))) @ params[p:])
    instruments = [Z / sigma[:, None], *instruments]
    orders = range(len(instruments))
    weights = rows.weighted(np.ones(n))

    left, right = rows[STATUS] == Status.LEFT.value, rows[STATUS] == Status.RIGHT.value
    end = rows.columns.get(END, rows.y)
    top = np.where(right, end, rows.columns.get(TOP, end))
    a = np.where(left, -np.inf, (end - eta) / sigma)
    b = np.where(right, np.inf, (top - eta) / sigma)
    hidden = np.flatnonzero(b - a > _NARROW)
    lost = np.zeros((_ORDERS, _ORDERS, n))
    with np.errstate(all="ignore"):
        means = hermite_e.hermevander((a + b) / 2, _ORDERS)[:, 1:].T
        means[:, hidden], spread = _hidden_moments(Window(Gaussian(), a[hidden], b[hidden]))
        if limits.brackets is None:
            lost[:, :, hidden] = spread * ~(left | right)[hidden]
        for low, high in limits.brackets or ():
            lost += _expected_loss((low - eta) / sigma, (high - eta) / sigma)
        floors, ceilings = limits.likely(end, top, left, right, weights)
        for floor in floors:
            lost += _expected_loss(np.full(n, -np.inf), (floor - eta) / sigma) / len(floors)
        for ceiling in ceilings:
            lost += _expected_loss((ceiling - eta) / sigma, np.full(n, np.inf)) / len(ceilings)

    def block(j: int, k: int) -> Floats:
        kept = weights * ((j == k) * factorial(j + 1) - lost[j, k])
        return (instruments[j].T * kept) @ instruments[k]

    moments = np.concatenate([(weights * means[k]) @ instruments[k] for k in orders])
    solution = solve_positive(np.block([[block(j, k) for k in orders] for j in orders]), moments)
    if solution is None:
        raise NoEstimateError("Too little of the response is observed to test these moments.")
    return float(moments @ solution)


def _expected_loss(a: Floats, b: Floats) -> Floats:
    """The chance of falling in (a, b) times the covariance that is then hidden."""
    loss, rows = np.zeros((_ORDERS, _ORDERS, len(a))), np.flatnonzero(b > a)
    if len(rows):
        window = Window(Gaussian(), a[rows], b[rows])
        loss[:, :, rows] = np.exp(window.log_mass) * _hidden_moments(window)[1]
    return loss


def _hidden_moments(window: Window) -> tuple[Floats, Floats]:
    """The mean and covariance of ``He_1 .. He_4``, given the window.

    ``E[He_k]`` is minus the change in ``He_(k-1) phi`` across the window, over its probability.
    """
    expected = np.ones((2 * _ORDERS + 1, len(window.a)))
    expected[1:] = -window.at_ends(_polynomials)
    means = expected[1 : _ORDERS + 1]
    return means, _products() @ expected - means * means[:, None]


def _polynomials(side: int, z: Floats) -> Floats:
    return np.asarray(hermite_e.hermevander(z, 2 * _ORDERS - 1).T)


@cache
def _products() -> Floats:
    """``He_j He_k`` as a sum of Hermite polynomials, for j and k from 1 to 4."""
    unit, table = np.eye(_ORDERS + 1), np.zeros((_ORDERS, _ORDERS, 2 * _ORDERS + 1))
    for j, k in np.ndindex(_ORDERS, _ORDERS):
        table[j, k, : j + k + 3] = hermite_e.hermemul(unit[j + 1], unit[k + 1])
    return table
