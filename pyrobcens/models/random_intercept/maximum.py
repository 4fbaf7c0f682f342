"""The maximum of a random-intercept likelihood, in the conditioned units of its design."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design
from pyrobcens.inference.separation import Separation
from pyrobcens.models.censored import maximum as pooled
from pyrobcens.models.censored.conditioned import censored_rows, row_model
from pyrobcens.models.censored.likelihood import END, STATUS, TOP, WIDTH
from pyrobcens.models.censored.residuals import generalised_residuals
from pyrobcens.models.random_intercept.solver import highest_peak
from pyrobcens.models.random_intercept.units import Units, with_units


@dataclass(frozen=True)
class RandomMaximum:
    """The parameters are the coefficients, log sigma unless it is fixed, and the log total scale.

    Unlike the logarithm of the effects' own scale, the last is finite at a variance of zero.

    Attributes
    ----------
    ratio : float
        The scale of the effects over sigma.
    loglik, pooled_loglik : float
        In the user's units.
    effects, effect_variances : array
        The mean and variance of each unit's effect, given its rows.
    scores, bread : array
        Each unit's unweighted scores, and what takes them to its influence on the parameters.
    """

    coef: Floats
    sigma: float
    ratio: float
    loglik: float
    pooled_loglik: float
    inverse_information: Floats
    effects: Floats
    effect_variances: Floats
    scores: Floats
    bread: Floats
    nodes: int
    quadrature_error: float


def maximum(design: Design, family: Family) -> RandomMaximum | Separation:
    """Rows are separated just as in the pooled fit, whose residuals the solver works on."""
    start, p, is_fixed = pooled.maximum(design, family), len(design.names), family.scale is not None
    if isinstance(start, Separation):
        return start
    model, rows = row_model(design, family), censored_rows(design, family)
    coef, (log_unit,) = model.split(start.params, p)
    unit = float(np.exp(log_unit))
    imputed = rows.each(partial(generalised_residuals, model, start.params)) / unit
    units = Units.of(*with_units(less(rows, rows.X @ coef, unit), design))
    rescaling = log_unit * rows.total(rows[STATUS] == Status.EXACT.value)
    peak = highest_peak(units, imputed, start.loglik + rescaling, fixed_scale=is_fixed)

    in_design = np.append(np.full(p, unit), np.ones(2 - is_fixed))
    J = np.diag(in_design)
    J[-1, p:-1], J[-1, -1] = 1.0, peak.ratio / np.hypot(1, peak.ratio)
    pooled_loglik = pooled.in_user_units(start.loglik, design, family)
    loglik = pooled.in_user_units(peak.at.total.value - rescaling, design, family)
    scores = peak.at.scores.copy()
    scores[:, :-1] += units.within_scores(peak.coef, peak.log_sigma)[:, : p + 1 - is_fixed]
    return RandomMaximum(
        coef=coef + unit * peak.coef,
        sigma=unit * float(np.exp(peak.log_sigma)),
        ratio=float(peak.ratio),
        loglik=loglik if peak.ratio else pooled_loglik,
        pooled_loglik=pooled_loglik,
        inverse_information=J @ peak.inverse_information @ J.T,
        effects=unit * peak.at.mean,
        effect_variances=unit**2 * peak.at.variance,
        scores=scores / in_design,
        bread=J @ peak.inverse_information * in_design,
        nodes=peak.at.nodes,
        quadrature_error=peak.quadrature_error,
    )


def less(rows: ArrayRows, shift: Floats, unit: float = 1.0) -> ArrayRows:
    """The rows with `shift` taken from their responses, which are then measured in `unit`."""
    columns = {name: (rows[name] - shift) / unit for name in (END, TOP) if name in rows.columns}
    if WIDTH in rows.columns:
        columns[WIDTH] = rows[WIDTH] / unit
    return rows.with_columns(y=(rows.y - shift) / unit, **columns)


def supremum(design: Design, family: Family) -> float:
    """The least upper bound of the log-likelihood, in the user's units."""
    found = maximum(design, family)
    return supremum(found.remainder, family) if isinstance(found, Separation) else found.loglik
