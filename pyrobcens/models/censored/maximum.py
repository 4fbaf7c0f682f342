"""From a design to the maximum of its likelihood, which may lie at infinity."""

from dataclasses import replace
from functools import partial

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family, Gaussian
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.separation import Separation, find_separation
from pyrobcens.models.censored.conditioned import censored_rows, likelihood_of, row_model
from pyrobcens.models.censored.existence import check_perfect_fit, with_clear_maximum
from pyrobcens.models.censored.residuals import scores, working_weights
from pyrobcens.models.censored.solver import CensoredFit, fit_censored
from pyrobcens.results.censored import censored_counts
from pyrobcens.results.scale import effective_observations, mean_scale_columns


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


def log_scale_variance(design: Design, inverse_information: Floats) -> float:
    """The classical variance of the mean log scale."""
    p, mean = len(design.names), mean_scale_columns(design, design.sampling.weights)[0]
    return float(mean @ inverse_information[p:, p:] @ mean)


def effective_size(design: Design, family: Family, inverse_information: Floats) -> float:
    """The N for which z is about ``sqrt(N / (N - p))`` times t on N - p degrees of freedom.

    Without censoring, a Gaussian fit has that exactly: for N = n or, if its scale is fixed, for an
    infinite N. Any other fit with a fixed scale overfits about half as much as with a free one.
    """
    n, p = design.sampling.nobs, len(design.names)
    if not design.sampling.small_sample:
        return np.inf
    if family.scale is None:
        return effective_observations(n, p, log_scale_variance(design, inverse_information))
    counts = censored_counts(design)
    censored = counts["left"] + counts["right"]
    not_gaussian = censored / n if isinstance(family.distribution, Gaussian) else 1.0
    return max((2 * n - censored) / not_gaussian, p + 1) if not_gaussian else np.inf


def classical(design: Design, family: Family, fit: CensoredFit) -> Covariance:
    """The inverse observed information.

    Under a scale formula a coefficient may rest on a few rows with a scale of their own, so each
    has its own degrees of freedom, as in Welch's test.
    """
    V, p = fit.inverse_information, len(design.names)
    covariance = Covariance("classical", "classical (observed information)", V)
    if (N := effective_size(design, family, V)) == np.inf:
        return covariance
    if design.scale_model is not None:
        meat = _equations(design, family, fit).leverages(design.sampling).row_meat()
        covariance = replace(covariance, satterthwaite=(meat.satterthwaite,))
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
