"""Wald tests of a fit's parameters and of its terms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.data.formula.names import name_index
from pyrobcens.errors import DataWarning, NoEstimateError, warn
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.tests import HypothesisTest, two_sided_p, wald_statistic
from pyrobcens.results.aliases import Aliases
from pyrobcens.results.hypotheses import restrictions
from pyrobcens.results.parameters import Parameters, chained
from pyrobcens.results.terms import term_restrictions, terms_named, type_two

if TYPE_CHECKING:
    from pyrobcens.results.base import Results


def wald_test(fit: Results, hypothesis: Any, value: Any) -> HypothesisTest:
    fit.covariance.require()
    design, p = fit.design, len(fit._coef)
    if hypothesis is None:
        hypothesis = [name for name in design.names if name != "Intercept"]
    elif terms_named(design, hypothesis):
        return _linear_test(fit, *stated_restrictions(fit, hypothesis, value))
    parameters = Parameters.of(fit)
    R, r, null = restrictions(hypothesis, value, parameters.names, parameters.terms, columns=p)
    if not R[:, p:].any():
        return _linear_test(fit, R[:, :p], r, null)
    return _test_with_others(parameters, R, r, null)


def anova(fit: Results) -> pd.DataFrame:
    fit.covariance.require()
    design, aliases = fit.design, Aliases.of(fit._outcome_rows)
    terms = [term for term in design.encoder.terms if term != "Intercept"]
    rows = []
    for term in terms:
        (R, H), figures = type_two(design, [term], aliases), (np.nan, np.nan)
        try:
            if len(R):
                test = _linear_test(fit, _given_higher(fit, R, H), 0.0, term)
                figures = test.statistic, test.pvalue
        except NoEstimateError as error:
            warn(f"{term!r} has no test. {error}", DataWarning)
        rows.append((figures[0], len(R), figures[1]))
    return pd.DataFrame(rows, name_index(terms), ["statistic", "df", "p_value"])


def stated_restrictions(fit: Results, hypothesis: Any, value: Any) -> tuple[Floats, Floats, str]:
    """`restrictions` on the coefficients, in which terms stand for their tests of type II."""
    design = fit.design
    R, r, null = restrictions(hypothesis, value, design.names, design.encoder.terms)
    if value is not None or not (found := term_restrictions(fit._outcome_rows, hypothesis)):
        return R, r, null
    given = ", without the interactions that contain it" * bool(len(found[1]))
    return _given_higher(fit, *found), np.zeros(len(found[0])), null + given


def _given_higher(fit: Results, R: Floats, H: Floats) -> Floats:
    """What is left of ``R b`` after its regression on ``H b``.

    A sandwich is too noisy to give that regression: with 8 clusters, 5% tests would reject 40% of
    the time. So in a small sample it comes from the information, which the design determines.
    """
    if not len(H):
        return R
    J, covariance, p = fit.design.basis.jacobian, fit.covariance, len(fit._coef)
    is_noisy = covariance.satterthwaite and covariance.kind != "classical"
    if is_noisy and np.isfinite(covariance.of(H @ J)).all():
        root = covariance.satterthwaite[0].whitener[:p]
        V = root @ root.T
    else:
        covariance.wald_statistic(np.zeros(len(H)), H @ J)  # which refuses a singular covariance
        V = covariance.leading(p)
    Q, T = np.linalg.qr((H @ J).T)
    slopes = np.linalg.solve(Q.T @ V @ Q, Q.T @ V @ (R @ J).T)
    return R - np.linalg.solve(T, slopes).T @ H


def _linear_test(fit: Results, R: Floats, r: Floats | float, null: str) -> HypothesisTest:
    basis = fit.design.basis
    difference = R @ basis.coefficients(fit._coef) - r
    return wald_test_of(fit, fit.covariance, difference, R @ basis.jacobian, null)


def _test_with_others(parameters: Parameters, R: Floats, r: Floats, null: str) -> HypothesisTest:
    """The test of restrictions on more than the coefficients, allowing for the bias of a scale."""
    fit, gradients = parameters.fit, chained(R, parameters.gradients)
    if np.isnan(gradients).any() or not gradients.any(axis=1).all():
        raise NoEstimateError(
            f"There is no Wald test of {null}: this fit has no standard error for its scale."
        )
    difference = R @ parameters.values - r
    shift, covariance = parameters.corrected(gradients)
    if not (pivots := parameters.has_pivot(gradients)).any():
        corrected = difference + shift if shift.any() else None
        return wald_test_of(fit, covariance, difference, gradients, null, corrected)
    # Leave sigma in one restriction, and move that to where its own t has the pivot's p-value.
    k, p = int(pivots.argmax()), len(fit._coef)
    shares = np.where(np.arange(len(R)) == k, 0, gradients[:, p] / gradients[k, p])
    gradients = gradients - np.outer(shares, gradients[k])
    difference = difference - shares * difference[k]
    own = gradients[[k]]
    unit = (covariance.standard_errors(own) * covariance.stretches(own)).item()
    df, corrected = np.min(covariance.degrees_of_freedom(own)), difference.copy()
    asymptotic = two_sided_p(difference[[k]] / unit, df).item()
    p_value = parameters.p_value(lambda d: R[k] @ parameters.moved(d) - r[k], own[0], asymptotic)
    if p_value:
        corrected[k] = np.copysign(special.stdtrit(df, p_value / 2) * unit, difference[k])
    return wald_test_of(fit, covariance, difference, gradients, null, corrected)


def wald_test_of(
    fit: Results,
    covariance: Covariance,
    difference: Floats,
    gradients: Floats,
    null: str,
    corrected: Floats | None = None,
) -> HypothesisTest:
    """The F form, if there is one, comes from any `corrected` difference."""
    statistic, q = covariance.wald_statistic(difference, gradients), len(gradients)
    if covariance.df == np.inf or not (fit._f_tests or fit.design.sampling.small_sample):
        return HypothesisTest("Wald test", null, statistic, q)
    for_f = statistic
    if corrected is not None:
        for_f = wald_statistic(corrected, gradients, covariance.leading(gradients.shape[1]))
    f, df = covariance.as_f(for_f, gradients)
    if fit._f_tests:
        return HypothesisTest("Wald test", null, f, q, df)
    return HypothesisTest("Wald test", null, statistic, q, df, f)
