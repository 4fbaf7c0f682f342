"""Hausman tests of an S-estimate against a more efficient one (Dehon, Gassner and Verardi 2012)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.tests import HypothesisTest, wald_statistic
from pyrobcens.models.m.anchor import anchor_of
from pyrobcens.models.m.covariance import influence
from pyrobcens.models.m.estimate import MEstimate, centred_on


class _Fit(NamedTuple):
    """Coefficients, and their equations, which read the fit's own residuals as y."""

    coef: Floats
    equations: EstimatingEquations


def hausman_test(
    s: MEstimate, mm: MEstimate | None, contrasts: Floats, sampling: Sampling
) -> HypothesisTest:
    """The Wald test of `contrasts` in the difference of S from MM or, without it, least squares.

    The covariance is the sandwich of the difference, so it needs neither estimate to be efficient.
    As in robreg, it carries n / (n - p), or with clusters G / (G - 1) (n - 1) / (n - p).

    In a small sample S's own sandwich is far too small. The covariance is then also taken from an
    efficient anchor, as it would be at Gaussian errors, and the smaller statistic stands.
    """
    name = f"Hausman test of {'MM against S' if mm else 'S against least squares'}"
    null = (
        f"{'MM' if mm else 'least squares'} and S estimate the same slopes: the model is linear, "
        "no outliers bias them, and the errors are bell-shaped, and symmetric or alike in all rows"
    )
    (q, p), n = contrasts.shape, sampling.nobs
    other = _m_fit(mm, sampling) if mm else _least_squares(s)
    difference = contrasts @ (other.coef - s.coef)
    sandwich = _covariance_of_difference(other, _m_fit(s, sampling), sampling)
    if not sampling.small_sample:
        factor = (n - (sampling.clusters is not None)) / (n - p)
        return HypothesisTest(name, null, _statistic(difference, contrasts, factor * sandwich), q)

    if 0 < sampling.n_clusters <= q:
        raise NoEstimateError(
            f"There is no Hausman test of {q} slopes from {sampling.n_clusters} clusters: it needs "
            "more clusters than slopes."
        )
    # Variances at Gaussian errors are inversely as the efficiencies, and nearly subtract.
    anchor = anchor_of(mm or s)
    anchor_fit = _m_fit(anchor, sampling)
    covariance = anchor_fit.equations.covariance(sampling)
    excess = abs(1 / s.loss.efficiency - 1 / (mm or anchor).loss.efficiency)
    gaussian = excess * anchor.loss.efficiency * covariance.leading(p)
    if mm is None:
        gaussian += _covariance_of_difference(other, anchor_fit, sampling)
    statistic = min(_statistic(difference, contrasts, V) for V in (sandwich, gaussian))
    f, df = statistic / q, float(np.mean(covariance.degrees_of_freedom(contrasts)))
    if sampling.clusters is not None:
        f, df = covariance.as_f(statistic, contrasts)
    return HypothesisTest(name, null, statistic, q, df, f)


def _m_fit(estimate: MEstimate, sampling: Sampling) -> _Fit:
    return _Fit(estimate.coef, influence(estimate, sampling))


def _least_squares(start: MEstimate) -> _Fit:
    move = fit_least_squares(start.rows)
    rows = centred_on(start.rows, move.coef)
    equations = EstimatingEquations(rows, move.inverse_gram, lambda b: (b.X.T * b.y).T)
    return _Fit(start.coef + move.coef, equations)


def _covariance_of_difference(first: _Fit, second: _Fit, sampling: Sampling) -> Floats:
    """The sandwich of the stacked equations, with the leverages of the first."""

    def scores(block: ArrayRows) -> Floats:
        residuals = block.residuals(second.coef - first.coef)
        return second.equations.scores(block.with_columns(y=residuals))

    stacked = first.equations - replace(second.equations, scores=scores)
    return stacked.covariance(sampling).leading(len(first.coef))


def _statistic(difference: Floats, contrasts: Floats, matrix: Floats) -> float:
    try:
        return wald_statistic(difference, contrasts, matrix)
    except NoEstimateError as error:
        raise NoEstimateError(
            "The Hausman test does not exist here: the difference between the fits has a singular "
            "covariance, as it has with a one-row level or with fewer clusters than slopes."
        ) from error
