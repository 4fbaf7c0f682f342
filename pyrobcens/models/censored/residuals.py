"""What each row of a block gives at the maximum of a censored likelihood: scores and residuals."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import scale_from_log
from pyrobcens.data.censoring.response import Status
from pyrobcens.models.censored.contributions import Contribution, Span, contributions
from pyrobcens.models.censored.likelihood import SCALE_COLUMNS, STATUS, WIDTH, RowModel

#: The column that holds `derivatives`.
DERIVATIVES = "derivatives"
_DERIVATIVES = np.dtype([("eta", float), ("log scale", float), ("working weight", float)])


def derivatives(model: RowModel, params: Floats, block: ArrayRows) -> NDArray[np.void]:
    """Each row's scores for eta and the log scale, and its working weight.

    That is minus the second derivative of its log-likelihood in eta, but not below zero.
    """
    e, t, d = np.zeros((3, len(block.y)))
    for rows, _, power, terms, sigma in _factors(model, params, block):
        e[rows] += terms.e * (power / sigma)
        t[rows] += power * terms.t
        d[rows] -= terms.ee * (power / sigma**2)
    return np.rec.fromarrays([e, t, np.maximum(d, 0)], _DERIVATIVES).view(np.ndarray)


def scores(model: RowModel, block: ArrayRows) -> Floats:
    """The unweighted gradient of each row's log-likelihood, as a row."""
    (n, p), t = block.shape, block[DERIVATIVES]["log scale"]
    k = block[SCALE_COLUMNS].shape[1] if model.scale_formula else int(model.fixed_scale is None)
    U = np.empty((p + k, n))
    np.multiply(block.X.T, np.ascontiguousarray(block[DERIVATIVES]["eta"]), out=U[:p])
    U[p:] = block[SCALE_COLUMNS].T * t if model.scale_formula else t
    return U.T


def working_weights(block: ArrayRows) -> Floats:
    return np.ascontiguousarray(block[DERIVATIVES]["working weight"])


def generalised_residuals(model: RowModel, params: Floats, block: ArrayRows) -> Floats:
    """The score for the linear predictor times the squared scale."""
    residuals = np.zeros(len(block.y))
    for rows, _, power, terms, sigma in _factors(model, params, block):
        residuals[rows] += power * terms.e * sigma
    return residuals


def deviance_residuals(model: RowModel, params: Floats, block: ArrayRows) -> Floats:
    """The signed root of twice the gap between a row's best and fitted log-likelihood."""
    distribution, residuals = model.distribution, np.empty(len(block.y))
    for rows, status, _, terms, sigma in _factors(model, params, block):
        best: Floats | float = 0.0  # a one-sided row can be made certain
        if status is Status.EXACT:
            best = distribution.log_density(np.zeros(1)).value
        elif status is Status.INTERVAL:
            width = block[WIDTH][rows] / sigma
            start = distribution.likeliest_start(width)
            best = contributions(distribution, status, start, Span(start + width, width)).value
        residuals[rows] = np.sign(terms.e) * np.sqrt(2 * np.maximum(best - terms.value, 0))
    return residuals


def _factors(
    model: RowModel, params: Floats, block: ArrayRows
) -> Iterator[tuple[Ints, Status, int, Contribution, Floats]]:
    """For each factor of the likelihood: its rows, status, power, terms and scale."""
    coef, scale_coef = model.split(params, block.shape[1])
    # The linear predictor is all that a row needs of its columns, and is cheaper to gather.
    block, coef = replace(block, predictors=(block.X @ coef)[:, None]), np.ones(1)
    for group in Status:
        (rows,) = (block[STATUS] == group.value).nonzero()
        if len(rows):
            alike = block.take(rows)
            sigma = scale_from_log(model.log_scale(alike, scale_coef))
            for status, power in model.factors(group):
                yield rows, status, power, model.terms(status, alike, coef, 1 / sigma), sigma
