"""Least absolute values and other regression quantiles, solved exactly.

An interior-point method finds the rows that the optimal plane passes through, and the simplex
method proves it. On large data both see only a band of rows around a pilot fit, with the others
summed (Portnoy and Koenker 1997, Statistical Science 12, 279-300).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.weighted import leverages, whitener
from pyrobcens.models.quantile.interior_point import likely_basis
from pyrobcens.models.quantile.programme import Programme, Vertex, typical_size
from pyrobcens.models.quantile.simplex import TIE, Simplex

_PILOT_SHARE = 0.2
# The band holds this many times sqrt(n p) rows: about three standard errors of the pilot fit.
_BAND = 7.0
# The summed rows keep their sides for any fit within this many times the band's residuals.
_REACH = 1e6
_JITTER = 1e-5


@dataclass(frozen=True)
class LavFit:
    """A regression quantile.

    The plane passes through the rows of `basis`. `dual` proves it optimal: ``X'dual = 0``, and
    ``dual / weights`` lies in [q - 1, q], at the end that the sign of a non-zero residual sets,
    for q `just_below` the quantile.
    `objective` is ``sum(weights * r * (q - (r < 0)))``, half the sum of |r| at the median.
    """

    coef: Floats
    residuals: Floats
    objective: float
    unique: bool
    basis: Ints
    dual: Floats


@dataclass(eq=False)
class _FloodedError(Exception):
    """So many rows tie with a pilot fit that no band can hold them."""

    typical_residual: float


def fit_lav(problem: ArrayRows, quantile: float = 0.5) -> LavFit:
    """Minimise the check loss of Koenker and Bassett (1978), Econometrica 46, 33-50."""
    weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
    q = just_below(quantile, weights)
    lp = Programme(problem.X, problem.y, q * weights, (1 - q) * weights)
    best = solve(lp)
    residuals = lp.y - lp.X @ best.coef
    residuals[best.basis] = 0.0
    objective = float((weights * (quantile - (residuals < 0))) @ residuals)
    return LavFit(best.coef, residuals, objective, best.unique, best.basis, best.dual)


def just_below(quantile: float, weights: Floats) -> float:
    """A quantile so little lower that it only chooses among equally good fits: the lowest.

    That choice depends neither on the order of the rows nor on how the columns are coded.
    """
    return quantile - 2e-8 * min(quantile, 1 - quantile) * float(weights.min() / weights.sum())


def solve(lp: Programme, guess: Floats | None = None) -> Vertex:
    """The optimal vertex. A `guess` at the coefficients saves steps on small programmes."""
    if not _is_large(lp):
        return _solve_whole(lp, guess)
    hats = leverages(lp.X, whitener(lp.X, None)) + 1e-30
    try:
        return _solve_by_bands(lp, hats, jittered=False)
    except _FloodedError as flood:
        return _solve_jittered(lp, hats, _JITTER * flood.typical_residual)


def _is_large(lp: Programme) -> bool:
    n, p = lp.X.shape
    return n > 3000 + 200 * p


def _solve_whole(lp: Programme, guess: Floats | None = None) -> Vertex:
    walk = Simplex(lp, likely_basis(lp, lp.y if guess is None else lp.y - lp.X @ guess))
    _order_ties(walk)
    return walk.descend()


def _order_ties(walk: Simplex) -> None:
    """Where many rows tie with the vertex, choose its basis by a regression among those rows.

    That takes one fit, where pivoting through the ties would take many times p steps.
    """
    lp, tied = walk.lp, walk.tied
    if len(tied) < 50 + 4 * lp.X.shape[1]:
        return
    slopes = lp.slopes(walk.residuals)
    basis = solve(lp.restricted(tied, walk.residuals[tied] / TIE, slopes, _REACH)).basis
    if basis.max() < len(tied):
        walk.rebase(tied[basis])


def _solve_by_bands(lp: Programme, hats: Floats, jittered: bool) -> Vertex:
    """Solve on the rows near a pilot fit, and widen the band until no other row changes side."""
    n, p = lp.X.shape
    pilot = _pilot(lp, hats, jittered)
    residuals = lp.y - lp.X @ pilot.coef
    slopes, distance = lp.slopes(residuals), np.abs(residuals)
    size, tie = int(_BAND * np.sqrt(n * p)), 1e-13 * (1 + np.abs(pilot.coef).sum())
    if not jittered and np.count_nonzero(distance <= tie) > size / 2:
        raise _FloodedError(typical_size(distance, 100 * tie))
    distance /= np.sqrt(hats)
    distance[pilot.basis] = 0.0

    basis = None
    while size < n / 2:
        band = np.flatnonzero(distance <= np.partition(distance, size)[size])
        reach = _REACH * np.abs(residuals[band]).max() + 2 * np.abs(pilot.coef).max()
        reduced = lp.restricted(band, lp.y[band], slopes, reach)
        if basis is None:
            best = _solve_whole(reduced, pilot.coef)
        else:
            best = Simplex(reduced, np.searchsorted(band, basis)).descend()
        margin = (lp.y - lp.X @ best.coef) * np.sign(residuals)
        margin[band] = np.inf
        crossed = np.flatnonzero(margin <= tie)
        within_reach = np.abs(best.coef).max() < reach and best.basis.max() < len(band)
        if within_reach and not len(crossed):
            slopes[band] = best.dual[:-1]
            return replace(best, basis=band[best.basis], dual=slopes)
        basis = band[best.basis] if within_reach and len(crossed) < p else None
        if 0 < len(crossed) < n / 5:
            distance[crossed] = 0.0
            size += len(crossed)
        else:
            size *= 2
    return _solve_whole(lp, pilot.coef)


def _solve_jittered(lp: Programme, hats: Floats, jitter: float) -> Vertex:
    """Spread ties that would flood the band, then finish on the true response in that order."""
    y = lp.y + jitter * np.random.default_rng(0).uniform(-1, 1, len(lp.y))
    near = _solve_by_bands(replace(lp, y=y), hats, jittered=True)
    walk = Simplex(lp, near.basis)
    walk.order_ties((y - lp.X @ near.coef)[walk.tied] / jitter)
    return walk.descend()


def _pilot(lp: Programme, hats: Floats, jittered: bool) -> Vertex:
    """The fit to a sample drawn by influence, which keeps rare levels and heavy rows."""
    influence = lp.width * np.sqrt(hats)
    chance = np.maximum(influence * (_PILOT_SHARE / influence.mean()), 40 * hats)
    rows = np.flatnonzero(np.random.default_rng(len(chance)).random(len(chance)) < chance)
    lift = np.maximum(1 / chance[rows], 1.0)
    sample = Programme(
        take_rows(lp.X, rows), lp.y[rows], lift * lp.above[rows], lift * lp.below[rows]
    )
    best = (
        _solve_by_bands(sample, np.minimum(lift * hats[rows], 1.0), jittered)
        if _is_large(sample)
        else _solve_whole(sample)
    )
    return replace(best, basis=rows[best.basis])
