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
from pyrobcens.results.terms import term_restrictions, type_two

if TYPE_CHECKING:
    from pyrobcens.results.base import Results


def wald_test(fit: Results, hypothesis: Any, value: Any) -> HypothesisTest:
    fit.covariance.require()
    design, p = fit.design, len(fit._coef)
    if hypothesis is None:
        hypothesis = [name for name in design.names if name != "Intercept"]
    elif value is None and (found := term_restrictions(design, hypothesis)):
        null = restrictions(hypothesis, None, design.names, design.encoder.terms)[2]
        given = ", without the interactions that contain it" * bool(len(found[1]))
        return _term_test(fit, *found, null + given)
    parameters = Parameters.of(fit)
    R, r, null = restrictions(hypothesis, value, parameters.names, parameters.terms, columns=p)
    if not R[:, p:].any():
        difference = R[:, :p] @ parameters.values[:p] - r
        return _test(fit, fit.covariance, difference, R[:, :p] @ design.basis.jacobian, null)
    return _test_with_others(parameters, R, r, null)


def anova(fit: Results) -> pd.DataFrame:
    fit.covariance.require()
    design, aliases = fit.design, Aliases.of(fit.design)
    terms = [term for term in design.encoder.terms if term != "Intercept"]
    rows = []
    for term in terms:
        (R, H), figures = type_two(design, [term], aliases), (np.nan, np.nan)
        try:
            if len(R):
                test = _term_test(fit, R, H, term)
                figures = test.statistic, test.pvalue
        except NoEstimateError as error:
            warn(f"{term!r} has no test. {error}", DataWarning)
        rows.append((figures[0], len(R), figures[1]))
    return pd.DataFrame(rows, name_index(terms), ["statistic", "df", "p_value"])


def _term_test(fit: Results, R: Floats, H: Floats, null: str) -> HypothesisTest:
    """The test of what is left of ``R b`` after its regression on ``H b``."""
    basis, covariance = fit.design.basis, fit.covariance
    b = basis.coefficients(fit._coef)
    if len(H):
        covariance.wald_statistic(H @ b, H @ basis.jacobian)  # which refuses a singular covariance
        Q, T = np.linalg.qr((H @ basis.jacobian).T)
        V = covariance.leading(len(b))
        slopes = np.linalg.solve(Q.T @ V @ Q, Q.T @ V @ (R @ basis.jacobian).T)
        R = R - np.linalg.solve(T, slopes).T @ H
    return _test(fit, covariance, R @ b, R @ basis.jacobian, null)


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
        return _test(fit, covariance, difference, gradients, null, difference + shift)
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
    return _test(fit, covariance, difference, gradients, null, corrected)


def _test(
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
