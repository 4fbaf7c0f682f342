"""A generalised linear model with bounded influence, from its design."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.errors import ConvergenceError, NoEstimateError, muted
from pyrobcens.inference.separation import Separation, find_separation
from pyrobcens.models.glm.bounded import BoundedEquations
from pyrobcens.models.glm.equations import arguments, glm_rows, on_link_scale, with_x_weights
from pyrobcens.models.glm.existence import check_curvature, check_estimable, is_clear, row_sides
from pyrobcens.models.glm.families import Gamma, choose_family
from pyrobcens.models.glm.robust_results import RobustGLMResults, covariance_of
from pyrobcens.models.glm.solver import Root, solve_glm
from pyrobcens.models.glm.x_weights import x_weights_of
from pyrobcens.results.separated import fit_separated

# As the estimate runs off to infinity, the rows that contradict it fall far below this weight.
_LOST_WEIGHT = 1e-3
# A Gamma's iteration that stops short with a smaller dispersion than this was on its way to zero.
_COLLAPSED = 1e-5


def fit_robust_glm(
    design: Design,
    *,
    family: str,
    link: str | None,
    tuning: float,
    x_weights: str | None,
    cov: str,
    dispersion: float | None,
) -> RobustGLMResults:
    design, law = on_link_scale(design), choose_family(family, link, dispersion)
    options: dict[str, Any] = {
        "family": family,
        "link": law.link,
        "tuning": tuning,
        "x_weights": x_weights,
        "cov": cov,
        "dispersion": dispersion,
    }
    check_estimable(design, law)
    rows = glm_rows(design)
    weights = x_weights_of(design, rows, x_weights)
    kept = with_x_weights(rows, weights)
    root = solve_glm(kept, BoundedEquations(law, tuning), free_dispersion=law.is_free)
    if not is_clear(root, kept) and (separation := _separation(design, rows, weights, root)):
        return _fit_separated(design, separation, weights, options)
    if not root.converged:
        check_curvature(design, root)
        raise _failure(root)
    assert isinstance(root.equations, BoundedEquations)
    fitted = root.equations.family
    return RobustGLMResults(
        estimator="robust_glm",
        title=f"Robust {law.title}",
        design=design,
        options=options,
        _fitter=fit_robust_glm,
        _coef=root.coef,
        scale=fitted.dispersion**0.5 if isinstance(fitted, Gamma) else 1.0,
        _covariance=covariance_of,
        _equations=root.equations,
        _x_weights=weights,
    )


def _separation(
    design: Design, rows: ArrayRows, x_weights: Floats | None, root: Root
) -> Separation | None:
    """That of the rows with an x-weight, or else of those that the runaway fit still heeds."""
    equations = root.equations
    assert isinstance(equations, BoundedEquations)
    sides = row_sides(design, equations.family)
    if not sides.any():
        return None
    r = rows.each(lambda block: equations.family.pearson(*arguments(block, root.coef)).r)
    far = np.zeros(len(r), bool) if x_weights is None else x_weights == 0
    lost = far | (equations.robustness_weights(r) < _LOST_WEIGHT)
    found = find_separation(design, sides)
    wider = find_separation(design, sides, ignored=far) if far.any() else None
    if wider and not (found and found.rows.sum() >= wider.rows.sum()):
        return wider
    return found or (find_separation(design, sides, ignored=lost) if (lost != far).any() else None)


def _fit_separated(
    design: Design, separation: Separation, x_weights: Floats | None, options: dict[str, Any]
) -> RobustGLMResults:
    """The remaining rows are fitted as if there were no others, with x-weights of their own."""

    def fit_remaining(remainder: Design) -> RobustGLMResults:
        with muted():
            rest = fit_robust_glm(remainder, **options)
        if rest._separation:
            cause = rest._separation.describe(rest.design)
            raise NoEstimateError(f"{cause}. Leave out or merge the separated rows.")
        return rest

    fit = fit_separated(design, separation, fit_remaining)
    if x_weights is None:
        return fit
    x_weights = x_weights.copy()
    x_weights[~separation.rows] = fit._x_weights
    return replace(fit, _x_weights=x_weights)


def _failure(root: Root) -> Exception:
    family = root.equations.family
    if isinstance(family, Gamma) and family.dispersion < _COLLAPSED:
        return NoEstimateError(
            "No estimate exists: so many rows are fitted exactly that the dispersion is zero. "
            "Look for tied responses, use fewer terms, or fix it with dispersion=."
        )
    return ConvergenceError(
        "The bounded equations did not converge. Check that any offset is on the scale of the "
        "link, as a log exposure is. Otherwise use fewer terms, or a larger tuning."
    )
