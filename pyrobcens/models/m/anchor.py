"""Small-sample inference for an inefficient fit, through an efficient one beside it.

S and LTS fits follow chance clumps of rows, which their own residuals cannot show, so their
sandwiches are far too small until there are hundreds of rows for each coefficient. An M step with
a wide loss has a sound sandwich V. If the fit lies d from that anchor, ``V + d d'`` covers both
parts of its error. It gives valid intervals, but is no consistent estimate of the variance.
"""

from dataclasses import replace
from math import sqrt

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.losses.families import Bisquare
from pyrobcens.core.sampling import Sampling
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.information import WORKING, leverage
from pyrobcens.models.m.covariance import influence
from pyrobcens.models.m.estimate import MALLOWS, MEstimate, centred_on
from pyrobcens.models.m.solver import fit_m

# A loss of less than the first Gaussian efficiency is anchored on one of the second.
_LEAST_EFFICIENCY, _ANCHOR_EFFICIENCY = 0.799, 0.95
# Without an S-scale, so many times the anchor takes `error_scale` for its scale and steps again.
_RESCALINGS = 2
# An inefficient fit's own sandwich holds its level with so many observations for each coefficient,
# if those above this leverage, as in a rare level, have at most this share of any information.
_AMPLE_ROWS, _INFLUENTIAL, _SLIGHT_SHARE = 1000, 0.01, 0.2


def is_efficient(estimate: MEstimate) -> bool:
    return estimate.loss.efficiency >= _LEAST_EFFICIENCY


def is_ample(equations: EstimatingEquations, sampling: Sampling) -> bool:
    """Whether every coefficient rests on so many rows that no anchor is needed."""
    if sampling.nobs < _AMPLE_ROWS * equations.rows.shape[1]:
        return False
    information = equations.leverages(sampling).information
    T, blocks = information.whitener, information.rows_above(_INFLUENTIAL, leverage)
    influential = sum((b.gram(b[WORKING]) for b in blocks), np.zeros((len(T), len(T))))
    return bool(np.linalg.norm(T.T @ influential @ T, 2) <= _SLIGHT_SHARE)


def anchor_of(estimate: MEstimate) -> MEstimate:
    """An M step from the estimate with a wide loss; or itself, if efficient."""
    if is_efficient(estimate):
        return estimate
    rows, loss = estimate.rows, estimate.loss.with_efficiency(_ANCHOR_EFFICIENCY)
    if estimate.has_mallows_weights:
        rows = rows.assign(weights=lambda b: b.weighted(b[MALLOWS]))
    move = fit_m(rows, loss, np.zeros_like(estimate.coef), estimate.scale)
    # A median of an inefficient fit's residuals is far too small. An S-scale allows for that.
    for _ in range(0 if estimate.scale_equation else _RESCALINGS):
        move = fit_m(rows, loss, move.coef, error_scale(move))
    centred, coef = centred_on(estimate.rows, move.coef), estimate.coef + move.coef
    return replace(
        estimate, rows=centred, loss=loss, coef=coef, scale=move.scale, has_median_scale=False
    )


def anchored_covariance(coef: Floats, anchor: MEstimate, sampling: Sampling) -> Covariance:
    """``V + d d'``, with the anchor's degrees of freedom."""
    covariance, d = influence(anchor, sampling).covariance(sampling), coef - anchor.coef
    name = "MM" if anchor.scale_equation else "an M step"
    return replace(
        covariance,
        conditioned=covariance.leading(len(d)) + np.outer(d, d),
        description=f"{covariance.description}, anchored on {name}",
    )


def error_scale(anchor: MEstimate) -> float:
    """``sigma^2 = sum w r^2 / (kappa (1 - p/n) sum w)``, with the default bisquare's weights.

    Unlike an S-scale or a median, it is nearly unbiased and efficient in small Gaussian samples.
    ``kappa = E[Z^2 w(Z)] / E[w(Z)]`` makes it consistent.
    """
    loss, (_, p) = Bisquare(), anchor.rows.shape
    kappa = loss.gaussian_mean(lambda z: z * loss.psi(z)) / loss.gaussian_mean(loss.weight)
    squares, mass = anchor.mean(lambda u: np.array([u * loss.psi(u), loss.weight(u)]))
    return anchor.scale * sqrt(squares / (kappa * mass * (1 - p / anchor.rows.count)))
