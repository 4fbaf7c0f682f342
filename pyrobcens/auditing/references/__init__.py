"""For each estimator, the R functions that redo its fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pyrobcens.auditing.reference import NoReference, Reference, withdraw_errors
from pyrobcens.auditing.references import likelihood, m_family, order_statistics
from pyrobcens.results.base import Results
from pyrobcens.results.bootstrap import BootstrapCovariance

BUILDERS: dict[str, Callable[[Any], Reference]] = {
    "tobit": likelihood.censored,
    "intreg": likelihood.censored,
    "truncreg": likelihood.censored,
    "ols": m_family.least_squares,
    "m": m_family.m,
    "gm": m_family.m,
    "s": m_family.high_breakdown,
    "mm": m_family.high_breakdown,
    "lav": order_statistics.lav,
    "clad": order_statistics.clad,
    "lts": order_statistics.lts,
    "lms": order_statistics.lms,
}
_NOT_IN_R = {
    "rreg": "rreg is Stata's procedure, and R has no function that computes it.",
    "robust_tobit": "robust_tobit is this project's own, and R has no function that computes it.",
}


def reference_for(fit: Results) -> Reference:
    """Raises `NoReference` if R has nothing to compare the fit with."""
    if fit.estimator not in BUILDERS:
        raise NoReference(_NOT_IN_R.get(fit.estimator, "R has no function for this estimator."))
    reference = BUILDERS[fit.estimator](fit)
    if isinstance(fit.errors, BootstrapCovariance):
        ours = dict(reference.ours)
        unchecked = withdraw_errors(ours, "They come from random draws.")
        return replace(reference, ours=ours, unchecked={**reference.unchecked, **unchecked})
    return reference
