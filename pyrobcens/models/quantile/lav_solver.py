"""Least absolute values and other regression quantiles, solved exactly.

An interior-point method finds the rows that the optimal fit passes through, and the simplex method
proves it. On large data both see only a band of rows around a pilot fit, with the others globbed:
the preprocessing of Portnoy and Koenker (1997), Statistical Science 12, 279-300.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.arrays import EPS, Bools, Floats, Ints
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import inverse_root
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.subsampling import draw_by_chance
from pyrobcens.models.quantile.interior_point import likely_basis
from pyrobcens.models.quantile.programme import (
    ZERO,
    Programme,
    Vertex,
    check_loss,
    just_below,
    median_nonzero,
)
from pyrobcens.models.quantile.simplex import Simplex

# Preprocessing pays from so many rows, and more for each column, once a band is under half of them.
_LARGE, _LARGE_PER_COLUMN = 3000, 200
# The pilot is fitted to at most this share of the rows, and to about so many of any rare level.
_PILOT_SHARE, _PILOT_PER_LEVEL = 0.2, 40
# The band reaches about this many standard errors of the pilot fit.
_BAND = 3.3
# The glob lies this many times further off than the band's rows, so that no fit reaches it.
_RADIUS = 1e6
# If this share of the rows have the wrong sign, the band was too narrow to learn from.
_MANY_WRONG_SIGNS = 0.2
# As a share of the median residual: far above rounding, and far below the gaps in a discrete y.
_JITTER = 1e-5
# So many rows for each column stand for all, if none of them has more than this leverage.
_SPACED_PER_COLUMN, _SLIGHT_LEVERAGE = 200, 0.1


@dataclass(frozen=True)
class LavFit(Vertex):
    """A regression quantile.

    ``dual / weights`` lies in [q - 1, q], at the end that the sign of a non-zero residual sets,
    for q `just_below` the quantile. `objective` is the sum of the weighted `check_loss`.
    """

    residuals: Floats
    objective: float


@dataclass(eq=False)
class _DegenerateError(Exception):
    """So many rows tie with a pilot fit that no band can hold them."""

    median_residual: float


def fit_lav(rows: ArrayRows, quantile: float = 0.5) -> LavFit:
    """Minimise the check loss. Of equally good fits, return the lowest."""
    n = len(rows.y)
    q = just_below(quantile, rows.weighted(np.ones(n)))
    above, below = (np.broadcast_to(rows.weighted(slope), n) for slope in (q, 1 - q))
    best = solve(Programme(rows.matrix, rows.y, above, below))
    residuals = rows.residuals(best.coef)
    residuals[best.basis] = 0.0
    objective = float(rows.total(check_loss(residuals, quantile)))
    return LavFit(best.coef, best.basis, best.dual, best.unique, residuals, objective)


def solve(lp: Programme, guess: Floats | None = None) -> Vertex:
    """The optimal vertex. A `guess` at the coefficients saves steps on small programmes."""
    if not _is_large(lp):
        return _solve_directly(lp, guess)
    hats = rough_leverages(ArrayRows(lp.X, lp.y))
    try:
        return _solve_by_preprocessing(lp, hats, jittered=False)
    except _DegenerateError as ties:
        return _solve_by_jittering(lp, hats, _JITTER * ties.median_residual)


def _is_large(lp: Programme) -> bool:
    n, p = lp.X.shape
    return n > _LARGE + _LARGE_PER_COLUMN * p


def _solve_directly(lp: Programme, guess: Floats | None = None) -> Vertex:
    residuals = lp.y if guess is None else lp.residuals(guess)
    return Simplex(lp, likely_basis(lp, residuals)).minimise()


def _solve_by_preprocessing(lp: Programme, hats: Floats, jittered: bool) -> Vertex:
    """Solve on a band around a pilot fit, and widen it until no globbed row has the wrong sign."""
    n, p = lp.X.shape
    share = min((n * p) ** (2 / 3) / n, _PILOT_SHARE)  # balances the pilot's cost and the band's
    pilot = _pilot(lp, hats, share, jittered)
    residuals = lp.residuals(pilot.coef)
    slopes, distance, is_above = lp.slopes(residuals), np.abs(residuals), residuals > 0
    del residuals  # they count towards the peak memory
    size, zero = int(_BAND * np.sqrt(n * p / share)), ZERO * (1 + np.abs(pilot.coef).sum())
    if not jittered and np.count_nonzero(distance <= zero) > size / 2:
        raise _DegenerateError(median_nonzero(distance, zero / _JITTER))
    distance /= np.sqrt(hats)  # in proportion to each fitted value's standard error
    distance[pilot.basis] = 0.0

    while size < n / 2:
        band = np.flatnonzero(distance <= np.partition(distance, size)[size])
        furthest = (distance[band] * np.sqrt(hats[band])).max()
        radius = _RADIUS * furthest + 2 * np.abs(pilot.coef).max()
        best = _solve_directly(lp.globbed(band, lp.y[band], slopes, radius), pilot.coef)
        wrong_signs = _wrong_signs(lp.residuals(best.coef), is_above, band, zero)
        below_glob = np.abs(best.coef).max() < radius and best.basis.max() < len(band)
        if below_glob and not len(wrong_signs):
            slopes[band] = best.dual[: len(band)]
            return replace(best, basis=band[best.basis], dual=slopes)
        if 0 < len(wrong_signs) < _MANY_WRONG_SIGNS * n:
            distance[wrong_signs] = 0.0
            size += len(wrong_signs)
        else:
            size *= 2
    return _solve_directly(lp, pilot.coef)


def _wrong_signs(residuals: Floats, was_above: Bools, band: Ints, zero: float) -> Ints:
    """The globbed rows that are not clearly on the side on which they were."""
    is_right = (was_above & (residuals > zero)) | (~was_above & (residuals < -zero))
    is_right[band] = True
    return np.flatnonzero(~is_right)


def _solve_by_jittering(lp: Programme, hats: Floats, jitter: float) -> Vertex:
    """Break the ties with noise, then finish on the true response with its ties in that order."""
    y = lp.y + jitter * np.random.default_rng(0).uniform(-1, 1, len(lp.y))
    near = _solve_by_preprocessing(replace(lp, y=y), hats, jittered=True)
    return Simplex(lp, near.basis, ties=(y - lp.X.times(near.coef)) / jitter).minimise()


def _pilot(lp: Programme, hats: Floats, share: float, jittered: bool) -> Vertex:
    """The fit to a sample drawn by influence, which keeps heavy rows, rare levels and cells."""
    index, each = draw_by_chance(_chances(lp, hats, share), np.random.default_rng(len(hats)))
    sample = Programme(
        lp.X.take(index), lp.y[index], each * lp.above[index], each * lp.below[index]
    )
    if _is_large(sample):
        best = _solve_by_preprocessing(sample, np.minimum(each * hats[index], 1), jittered)
    else:
        best = _solve_directly(sample)
    return replace(best, basis=index[best.basis])


def _chances(lp: Programme, hats: Floats, share: float) -> Floats:
    chances = np.sqrt(hats)
    chances *= lp.weights
    chances *= share / chances.mean()
    return np.maximum(chances, _PILOT_PER_LEVEL * hats, out=chances)


def rough_leverages(rows: ArrayRows) -> Floats:
    """The leverages of unweighted rows, well enough to tell which are influential."""
    n, p = rows.shape
    spaced = rows.take(slice(None, None, n // (_SPACED_PER_COLUMN * p) | 1))
    T = inverse_root(spaced.gram() * (n / spaced.count))
    if T is None or spaced.matrix.leverages(T).max() * n > _SLIGHT_LEVERAGE * spaced.count:
        T = whitener(rows)
    # A row of zeros has no leverage, but distances are divided by it.
    return rows.each(lambda block: block.matrix.leverages(T) + EPS**2)
