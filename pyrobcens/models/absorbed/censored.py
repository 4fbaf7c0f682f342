"""Tobit and interval regression with absorbed effects, by maximum likelihood.

With few rows a unit the slopes are nearly right, but sigma is far too small (Greene 2004), as it is
without censoring before it is divided by the residual degrees of freedom.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from pyrobcens.core.absorption import Projection
from pyrobcens.core.arrays import Floats
from pyrobcens.core.basis import COLLAPSED_SCALE
from pyrobcens.core.distributions import Family, StudentT
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.linalg import weighted
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.errors import ConvergenceError, DataError, DataWarning, NoEstimateError, warn
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.absorbed.censored_results import AbsorbedLikelihoodResults
from pyrobcens.models.absorbed.censored_solver import PanelLikelihood, Point, maximise
from pyrobcens.models.absorbed.covariance import absorbed_sandwich
from pyrobcens.models.absorbed.panel import Panel, absorb
from pyrobcens.models.absorbed.short_panels import corrected_scale
from pyrobcens.models.censored.fitting import COVARIANCES, TITLES, choose_family
from pyrobcens.models.censored.maximum import in_user_units

# With less information than this for each row, a direction has been fitted with certainty.
_LEAST_INFORMATION = 1e-12
# A column is named as part of that direction if it has this share of the largest part.
_PART = 1e-3
# Two rows far apart put a t likelihood's start on a saddle. It is moved off by so many scales.
_NUDGE = 0.01
_ALL_ONE_SIDED = (
    "Every row is censored on one side, as in a probit. With an effect for each unit, its slopes "
    "are too large by about one part in the rows a unit. A random intercept has no such bias."
)


def fit_absorbed_likelihood(
    design: Design,
    *,
    estimator: str,
    cov: str | None,
    dist: str = "gaussian",
    df: float | None = None,
    scale: float | None = None,
) -> AbsorbedLikelihoodResults:
    family = choose_family(dist, df, scale)
    refused = {"scale_formula": design.scale_model, "entry": censoring_of(design).entry}
    for option, given in (refused | {"Instruments": design.instruments}).items():
        if given is not None:
            raise DataError(
                f"{option} cannot be combined with absorbed effects in a censored fit. A factor "
                "with few levels can enter as dummies, as in y ~ x + C(g)."
            )
    panel, kind = absorb(design, cov, COVARIANCES, family.transform)
    point, inverse = _maximum(panel, family)
    counts, remarks = censoring_of(panel.design).counts, tuple[str, ...]()
    if not counts["exact"] + counts["interval"]:
        warn(_ALL_ONE_SIDED, DataWarning)
        remarks = (_ALL_ONE_SIDED,)
    design, own, profile = panel.design, point.likelihood, point.newton_profile
    assert profile is not None
    p, unit = len(point.coef), design.basis.y_unit
    sigma = point.scale
    if design.sampling.small_sample:
        with np.errstate(all="ignore"):
            sigma = corrected_scale(point, design.sampling.is_sampled)
    # From Olsen's parameters to the coefficients and the log scale.
    slopes = np.append(np.full(p, point.scale), -1.0)[: len(inverse)]
    inverse = inverse * slopes * slopes[:, None]
    covariance: Any = partial(
        _covariance, panel, point, inverse, float(point.scale / sigma) ** 2, kind
    )
    name = f"t({family.distribution.df:g})" if isinstance(family.distribution, StudentT) else dist
    return AbsorbedLikelihoodResults(
        estimator=estimator,
        title=f"{TITLES[estimator]} with absorbed effects ({name})",
        design=panel.fitted(panel.effects(point.coef) + point.effects),
        options={"estimator": estimator, "cov": kind, "dist": dist, "df": df, "scale": scale},
        _fitter=fit_absorbed_likelihood,
        _coef=point.coef,
        scale=family.scale or unit * sigma,
        _covariance=covariance,
        _remarks=remarks,
        family=family,
        _inverse_information=inverse,
        llf=in_user_units(point.value, design, family),
        ml_scale=family.scale or float(unit * point.scale),
        _effect_weights=own.in_first_order(weighted(point.weight, own.weights)),
        _scale_slopes=unit * point.scale * profile.effects[:, p:-1],
    )


def _maximum(panel: Panel, family: Family) -> tuple[Point, Floats]:
    """The maximum, and the inverse of its information in Olsen's parameters."""
    likelihood, start = _likelihood(panel, family), fit_least_squares(panel.rows())
    least = COLLAPSED_SCALE * panel.rounding(start.coef) * (family.scale is None)
    scale = np.sqrt(start.sum_of_squares / likelihood.count / family.distribution.variance)
    if likelihood.width is not None:
        scale = max(
            scale, float(np.median(likelihood.width[likelihood.groups[Status.INTERVAL]])) / 4
        )
    if family.scale is not None:
        scale = family.scale / panel.design.basis.y_unit
    effects = np.zeros(sum(panel.dummies.sizes))
    effects[panel.dummies.places[0]] = _NUDGE * scale * isinstance(family.distribution, StudentT)
    with np.errstate(all="ignore"):  # trial steps may overflow, and are then refused
        point = Point(likelihood, start.coef, effects, scale if scale > least else 1.0)
        point, converged = maximise(point, least, _LEAST_INFORMATION * likelihood.count)
        profile = point.newton_profile
    if profile and converged:
        inverse = solve_positive(profile.information, np.eye(len(profile.information)))
        if inverse is not None:
            return point, inverse
    raise _no_maximum(panel, point, point.scale < least)


def _likelihood(panel: Panel, family: Family) -> PanelLikelihood:
    design, censoring = panel.design, censoring_of(panel.design)
    end, width, unit = panel.y, None, design.basis.y_unit
    if (is_interval := censoring.status == Status.INTERVAL.value).any():
        lower, upper = (
            np.where(is_interval, v, design.y) for v in (censoring.lower, censoring.upper)
        )
        width = (np.log1p((upper - lower) / lower) if family.log else upper - lower) / unit
        end = end + (family.transform(lower) - family.transform(design.y)) / unit
    given = family.distribution, family.scale is None, panel.X, end, width
    return PanelLikelihood.of(*given, censoring.status, panel.projection)


def _no_maximum(panel: Panel, point: Point, collapsed: bool) -> Exception:
    design, profile, p = panel.design, point.newton_profile, len(point.coef)
    perfect = NoEstimateError(
        "No estimate exists: the columns and the effects can fit every row within its bounds, so "
        "the likelihood keeps rising as the scale goes to zero. Too few units have several "
        "uncensored rows. Use fewer terms or a random intercept, y ~ x + (1 | g), or fix scale=."
    )
    if collapsed:
        return perfect
    if profile is not None:
        values, vectors = np.linalg.eigh(profile.information)
        if abs(values[0]) < _LEAST_INFORMATION * point.likelihood.count:
            flat = vectors[:, np.abs(values) < _LEAST_INFORMATION**0.5 * point.likelihood.count]
            if np.abs(flat[p:]).max(initial=0) > _PART:
                return perfect
            parts = np.abs(design.basis.jacobian @ vectors[:p, 0]) * design.basis.spread
            names = quoted(np.array(design.names)[parts > _PART * parts.max()].tolist())
            effects = profile.effects[:, :p] @ vectors[:p, 0]
            moves = np.abs(panel.X @ vectors[:p, 0] - panel.dummies.expand(effects))
            rows = in_rows(design.index, moves > _PART * moves.max())
            return NoEstimateError(
                f"No finite estimate exists for {names}: within units, that singles out {rows}, "
                "all censored. Leave out those rows, or the term."
            )
    return ConvergenceError(
        "The likelihood did not converge to a maximum. Check the data for wild values, and that "
        "any fixed scale is of a plausible size."
    )


def _covariance(
    panel: Panel, point: Point, inverse: Floats, shrinkage: float, kind: str, _: Any
) -> Covariance:
    sampling, own, profile = panel.design.sampling, point.likelihood, point.newton_profile
    assert profile is not None
    if kind == "classical":
        corrected = ", corrected as sigma is" * (shrinkage < 1)
        description = f"classical (observed information{corrected})"
        df = panel.df_resid if sampling.small_sample else np.inf
        stretch = ((df + len(point.coef)) / df) ** 0.5 if df < np.inf else 1.0
        return Covariance("classical", description, inverse / shrinkage, df, (), stretch)
    p, dummies, scale_score = len(point.coef), panel.dummies, None
    score, weight = own.in_first_order(point.score), own.in_first_order(point.weight.clip(min=0))
    X = np.empty(panel.X.shape, order="F")
    for j in range(p):
        np.subtract(panel.X[:, j], dummies.expand(profile.effects[:, j]), out=X[:, j])
    if own.free_scale:
        scale_score = own.in_first_order(point.scale_score)
        scale_score += score * dummies.expand(profile.effects[:, p])
    projection = Projection(dummies, weighted(weight, panel.projection.weights))
    given = sampling, projection, X, inverse, score / point.scale
    return absorbed_sandwich(*given, working=weight, scale_score=scale_score, z_tests=True)
