"""From a design to the maximum of its likelihood, which may lie at infinity."""

from functools import partial

import numpy as np

from pyrobcens.core.distributions import Extreme, Family, Gaussian
from pyrobcens.core.linalg import total
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.partitioned.design import PartitionedDesign
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.separation import Separation, find_separation
from pyrobcens.models.censored.conditioned import censored_rows, likelihood_of, row_model
from pyrobcens.models.censored.existence import check_perfect_fit, with_clear_maximum
from pyrobcens.models.censored.partitioned import partitioned_likelihood
from pyrobcens.models.censored.residuals import DERIVATIVES, derivatives, scores, working_weights
from pyrobcens.models.censored.solver import CensoredFit, fit_censored


def maximum(design: Design, family: Family) -> CensoredFit | Separation:
    """The maximum, or the separation whose remaining rows have it."""
    if isinstance(design, PartitionedDesign):
        found = partitioned_likelihood(design, family)
        return found if isinstance(found, Separation) else fit_censored(found)
    likelihood = likelihood_of(design, family)
    if clear := with_clear_maximum(likelihood):
        return fit_censored(clear)
    censoring = censoring_of(design)
    sides = censoring.sides
    if censoring.entry is not None:
        # A row that may have left at once is made certain only by a tail whose hazard has no bound.
        at_once = (censoring.lower <= censoring.entry) & np.isfinite(censoring.entry)
        sides[at_once] = -1 if isinstance(family.distribution, Gaussian | Extreme) else 0
    if separation := find_separation(design, sides):
        return separation
    if family.scale is None:
        check_perfect_fit(censored_rows(design, family), truncated=censoring.truncated)
    return fit_censored(likelihood)


def sandwich(design: Design, family: Family, fit: CensoredFit) -> Covariance:
    """The robust or cluster covariance (White 1982)."""
    if design.sampling.n_clusters == 1:
        return Covariance.none(
            "There are no standard errors: the rows that carry the fit are all in one cluster."
        )
    return score_equations(design, family, fit).covariance(design.sampling)


def score_equations(design: Design, family: Family, fit: CensoredFit) -> EstimatingEquations:
    model = row_model(design, family)
    rows = design.rows_by(partial(censored_rows, family=family)).assign(
        **{DERIVATIVES: partial(derivatives, model, fit.params)}
    )
    return EstimatingEquations(
        rows, fit.inverse_information, partial(scores, model), working_weights=working_weights
    )


def in_user_units(loglik: float, design: Design, family: Family) -> float:
    """A conditioned log-likelihood with the Jacobians of the unit and of any logarithm."""
    log_slope = design.status_weights["exact"] * np.log(design.basis.y_unit)
    if family.log:
        log_slope += design.sum(_total_log_response)
    # The solver's sampling weights have mean one; the likelihood is reported for the user's.
    return float(design.sampling.total_weight / design.sampling.nobs * loglik - log_slope)


def _total_log_response(design: Design) -> float:
    exact = censoring_of(design).status == Status.EXACT.value
    return total(np.log(design.y, out=np.zeros(len(exact)), where=exact), design.sampling.weights)
