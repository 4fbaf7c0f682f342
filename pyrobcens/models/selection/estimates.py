"""From a design to the estimates of Heckman's model, by either method, with their covariance.

Both give the covariance of ``(b, g, log sigma, theta)``, where ``theta = rho sigma``.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pyrobcens.core.arrays import Floats, take_rows
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.censored.newton import Maximum
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.models.selection.covariance import WidenedCovariance, classical, two_step_share
from pyrobcens.models.selection.design import TwoPartDesign
from pyrobcens.models.selection.likelihood import SelectionLikelihood
from pyrobcens.models.selection.probit import Probit, stacked_sandwich
from pyrobcens.models.selection.search import LARGEST_RHO, highest_peak, is_at_bound
from pyrobcens.models.selection.two_step import SecondStep


class Estimate(NamedTuple):
    """The coefficients and the log scale are conditioned; the log-likelihoods are not."""

    coef: Floats
    log_scale: float
    rho: float
    probit: GLMResults
    covariance: Covariance
    remark: str = ""
    loglik: float | None = None
    independent_loglik: float | None = None  # at rho = 0
    two_step_rho: float | None = None  # if the inference leans on the two steps
    overshoot: float = 1.0  # by which the scale was raised, to keep rho within its bounds

    @property
    def params(self) -> Floats:
        """Those of the covariance."""
        theta = self.rho * np.exp(self.log_scale)
        return np.r_[self.coef, self.probit._coef, self.log_scale, theta]


def in_two_steps(design: TwoPartDesign, probit: Probit, cov: str) -> Estimate:
    rows, Z = _selected_rows(design)[0], take_rows(probit.Z, np.flatnonzero(design.selected))
    step = SecondStep(rows, Z, Z @ probit.coef + probit.offset[design.selected])
    (p, q), params = (rows.shape[1], Z.shape[1]), step.params
    own, through_probit = step.derivative(expected=cov == "classical")
    inverse = np.linalg.inv(own)
    bread = block_diag(inverse, probit.bread)
    bread[: p + 2, p + 2 :] = -inverse @ through_probit @ probit.bread
    bread = probit.in_whole(bread[np.r_[:p, p + 2 : p + 2 + q, p, p + 1]], p)
    if cov == "classical":
        meat = block_diag(step.expected_meat(), np.linalg.inv(probit.bread))
        covariance = classical(design, "Heckman's, allowing for the probit", bread @ meat @ bread.T)
    else:
        scores = np.hstack([design.spread(step.scores()), probit.scores])
        covariance = stacked_sandwich(design, bread, scores, np.ones(len(Z)))
    rho, remark = float(params[-1] / step.variance**0.5), ""
    if abs(rho) >= 1:
        remark = (
            f"The two steps put rho at {rho:.3g}, beyond its bound. It is cut to {np.sign(rho):g}, "
            "and sigma is raised to match. The coefficients are not changed by that, but the "
            "sample may be too small, or the excluded variables too weak."
        )
    by = max(abs(rho), 1.0)
    return Estimate(params[:p], params[p], rho / by, probit.fit, covariance, remark, overshoot=by)


def by_likelihood(design: TwoPartDesign, probit: Probit, cov: str) -> Estimate:
    """The response is measured from its least-squares fit, in that fit's scale, to keep digits."""
    rows, origin, unit = _selected_rows(design)
    likelihood, p = _likelihood(design, probit, rows, rows.residuals(origin) / unit), len(origin)
    independent = np.r_[np.zeros(p), 1, probit.coef, 0]
    peak, bound_gain = highest_peak(likelihood, independent)
    params, scale, rho = peak.params, unit / peak.params[p], float(np.tanh(peak.params[-1]))
    covariance, own = _likelihood_covariances(design, probit, cov, likelihood, peak, scale)

    def in_units(loglik: float) -> float:
        log_slope = design.outcome.sampling.total_weight * np.log(unit * design.basis.y_unit)
        return float(design.sampling.total_weight / design.sampling.nobs * loglik - log_slope)

    found = Estimate(
        origin + scale * params[:p],
        float(np.log(scale)),
        rho,
        probit.at(params[p + 1 : -1], own),
        covariance,
        _bound_remark(params, bound_gain),
        in_units(peak.at.value),
        in_units(likelihood(independent).value),
    )
    return _widened(design, probit, cov, found) if design.sampling.small_sample else found


def _bound_remark(params: Floats, gain: float) -> str:
    cause = (
        "The sample may be too small, or selection may depend on the outcome itself, which is the "
        "model of tobit."
    )
    if is_at_bound(params):
        side = np.sign(params[-1])
        return (
            f"The likelihood keeps rising as rho runs to its bound of {side:g}, and the estimates "
            f"are those at {side * LARGEST_RHO}. {cause}"
        )
    if gain > 0:
        return (
            f"The estimates are those of the highest peak, but the log-likelihood is {gain:.2g} "
            f"higher where rho runs to a bound. {cause}"
        )
    return ""


def _widened(design: TwoPartDesign, probit: Probit, cov: str, found: Estimate) -> Estimate:
    """The likelihood's estimate, with the inference of a small sample."""
    try:
        steps = in_two_steps(design, probit, cov)
    except NoEstimateError:
        reason = (
            "There are no standard errors: only the shape of the residuals identifies rho. Add a "
            "variable that affects selection alone, or pass small_sample=False."
        )
        return found._replace(covariance=Covariance.none(reason))
    if not steps.covariance.exists:
        return found
    distance, p = found.params - steps.params, len(found.coef)
    V = steps.covariance.leading(len(distance))
    target, share = V + np.outer(distance, distance), two_step_share(V, steps.log_scale)
    whole, own = found.covariance, found.probit.covariance
    if not whole.exists:  # at a bound, the two steps' errors stand in
        description = f"{steps.covariance.description}, of two steps"
        whole, own = replace(steps.covariance, description=description), probit.fit.covariance
        share = 1.0
    own = WidenedCovariance.towards(own, target[p:-2, p:-2], share) if own.exists else own
    return found._replace(
        covariance=WidenedCovariance.towards(whole, target, share),
        probit=replace(found.probit, _covariance=own),
        two_step_rho=steps.rho,
    )


def _selected_rows(design: TwoPartDesign) -> tuple[ArrayRows, Floats, float]:
    """Those rows with the weights that they have among all, and their least-squares fit."""
    weights, rows = design.sampling.case_weights, design.outcome.rows_of(design.outcome.y)
    rows = replace(rows, weights=None if weights is None else weights[design.selected], columns={})
    fit = fit_least_squares(rows)
    scale = float(np.sqrt(fit.sum_of_squares / rows.count))
    if scale <= rows.rounding(fit.coef):
        raise NoEstimateError(
            f"A perfect fit: the terms give {design.response!r} exactly in all the selected rows, "
            f"which are those with {design.first.response}. Check that those are the rows with an "
            "outcome, and that it is not constant there, or computed from the predictors."
        )
    return rows, fit.coef, scale


def _likelihood(
    design: TwoPartDesign, probit: Probit, rows: ArrayRows, y: Floats
) -> SelectionLikelihood:
    codes = tuple(factor.codes for factor in design.first.factors)
    all_rows = ArrayRows(probit.Z, probit.offset, design.sampling.case_weights, factors=codes)
    selected, others = (all_rows.take(np.flatnonzero(design.selected == s)) for s in (True, False))
    M = np.vstack([-rows.X.T, y, selected.X.T]).T
    selected = replace(
        selected, predictors=np.asfortranarray(M), factors=selected.factors + rows.factors
    )
    return SelectionLikelihood(selected, others, rows.shape[1] + 1)


def _likelihood_covariances(
    design: TwoPartDesign,
    probit: Probit,
    cov: str,
    likelihood: SelectionLikelihood,
    peak: Maximum,
    scale: float,
) -> tuple[Covariance, Covariance]:
    """That of all the parameters, and that of the probit's, each with its own leverages."""
    params, p, k = peak.params, likelihood.k - 1, len(peak.params)
    inverse, rho = solve_positive(-peak.at.hessian, np.eye(k)), np.tanh(params[-1])
    if is_at_bound(params) or inverse is None:
        cause = "rho is at its bound" if is_at_bound(params) else "the likelihood is flat in rho"
        none = Covariance.none(f"There are no standard errors: {cause}. Use method='two-step'.")
        return none, none
    J = np.zeros((k, k))  # the derivative of (b, g, log sigma, theta) in the parameters
    J[:p, :p], J[p:-2, p + 1 : -1] = scale * np.eye(p), np.eye(k - p - 2)
    J[[*range(p), -2, -1], p] = np.r_[scale * params[:p], 1, rho * scale] / -params[p]
    J[-1, -1] = scale * (1 - rho**2)
    bread = probit.in_whole(J @ inverse @ J.T, p)
    if cov == "classical":
        matrix = probit.in_whole(bread.T, p)
        whole = classical(design, "observed information", matrix)
        return whole, replace(whole, conditioned=matrix[p:-2, p:-2])
    of_selected, of_others = likelihood.scores(params)
    scores = design.spread(of_selected @ np.linalg.inv(J))
    scores[~design.selected, p:-2] = of_others
    whole = stacked_sandwich(design, bread, scores, likelihood.working_weights(params))
    order = np.r_[p : k - 2, :p, k - 2 : k]
    return whole, probit.sandwich(bread[p:-2, order], scores[:, order], params[p + 1 : -1])
