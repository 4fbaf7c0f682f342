"""From a design to the maximum of its likelihood, which may lie at infinity."""

from dataclasses import replace
from functools import partial

import numpy as np

from pyrobcens.core.distributions import Family
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.separation import Separation, find_separation
from pyrobcens.models.censored.conditioned import censored_rows, likelihood_of, row_model
from pyrobcens.models.censored.existence import check_perfect_fit, with_clear_maximum
from pyrobcens.models.censored.residuals import scores, working_weights
from pyrobcens.models.censored.solver import CensoredFit, fit_censored
from pyrobcens.results.pivots import effective_observations, mean_scale_columns


def maximum(design: Design, family: Family) -> CensoredFit | Separation:
    """The maximum, or the separation whose remaining rows have it."""
    likelihood = likelihood_of(design, family)
    if clear := with_clear_maximum(likelihood):
        return fit_censored(clear)
    censoring = censoring_of(design)
    sides = np.where(censoring.status == Status.INTERVAL.value, 0, censoring.status)
    if separation := find_separation(design, sides):
        return separation
    if family.scale is None:
        check_perfect_fit(censored_rows(design, family), truncated=censoring.truncated)
    return fit_censored(likelihood)


def log_scale_variance(design: Design, fit: CensoredFit) -> float:
    """The classical variance of the mean log scale, which is zero if that is fixed."""
    p = len(design.names)
    V = fit.inverse_information[p:, p:]
    mean = mean_scale_columns(design, design.sampling.weights)[0, : len(V)]
    return float(mean @ V @ mean)


def classical(design: Design, family: Family, fit: CensoredFit) -> Covariance:
    """The inverse observed information.

    Without censoring, a Gaussian z statistic is exactly ``sqrt(N / (N - p))`` times t on N - p
    degrees of freedom, for N = n. Other fits take an effective N.
    """
    V, sampling, p = fit.inverse_information, design.sampling, len(design.names)
    covariance = Covariance("classical", "classical (observed information)", V)
    if not sampling.small_sample or family.scale is not None:
        return covariance
    N = effective_observations(sampling.nobs, p, log_scale_variance(design, fit))
    return replace(covariance, df=N - p, stretch=float(np.sqrt(N / (N - p))))


def sandwich(design: Design, family: Family, fit: CensoredFit) -> Covariance:
    """The robust or cluster covariance (White 1982)."""
    if design.sampling.n_clusters == 1:
        return Covariance.none(
            "There are no standard errors: the rows that carry the fit are all in one cluster."
        )
    return _equations(design, family, fit).covariance(design.sampling)


def _equations(design: Design, family: Family, fit: CensoredFit) -> EstimatingEquations:
    model = row_model(design, family)
    return EstimatingEquations(
        censored_rows(design, family),
        fit.inverse_information,
        partial(scores, model, fit.params),
        working_weights=partial(working_weights, model, fit.params),
    )


def in_user_units(loglik: float, design: Design, family: Family) -> float:
    """A conditioned log-likelihood with the Jacobians of the unit and of any logarithm."""
    censoring, sampling = censoring_of(design), design.sampling
    exact = censoring.status == Status.EXACT.value
    log_slope = np.log(design.y[exact]) if family.log else np.zeros(np.count_nonzero(exact))
    log_slope += np.log(design.basis.y_unit)
    if sampling.weights is None:
        return float(loglik - log_slope.sum())
    # The solver's sampling weights have mean one; the likelihood is reported for the user's.
    factor = sampling.weights.sum() / sampling.nobs
    return float(factor * loglik - sampling.weights[exact] @ log_slope)
