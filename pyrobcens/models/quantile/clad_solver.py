"""The search for Powell's censored regression quantile, whose objective has many local minima."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, blocks
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.weighted import leverages, whitener
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.quantile.clad_objective import Kinks, Powell
from pyrobcens.models.quantile.lav_solver import solve
from pyrobcens.models.quantile.programme import Programme, typical_size
from pyrobcens.search.starts import elemental_starts

# The global search sees all rows, or a sample with about this many uncensored ones.
_SEARCH_ROWS, _SEARCH_ROWS_PER_COLUMN = 250, 15
_GROWTH = 8
# A round of the search has as many starts as make this many kinks, within the two bounds.
_KINKS_PER_ROUND, _FEWEST_STARTS, _MOST_STARTS = 16_000, 4, 64
_PATIENCE = 2
# In typical residuals: where an outlier is gross, and where the search then puts it.
_GROSS, _TAME = 200.0, 10.0


@dataclass(frozen=True)
class _Fit:
    coef: Floats
    value: float

    def beats(self, other: _Fit) -> bool:
        return self.value < other.value - 1e-13 * abs(other.value)


def fit_clad(objective: Powell, seed: int) -> Floats:
    """The lowest local minimum found: search a sample, grow it, and search again close by."""
    rng = np.random.default_rng(seed)
    p = objective.X.shape[1]
    rate = max(_SEARCH_ROWS, _SEARCH_ROWS_PER_COLUMN * p) / max(len(_uncensored(objective)), 1)
    if rate > 0.5:
        return _search(objective, rng).coef
    floor = 20 * leverages(objective.X, whitener(objective.X, None))  # keeps rare levels
    coef, luck = None, rng.random(len(floor))
    while coef is None or rate < 0.25:
        chance = np.minimum(np.maximum(rate, floor), 1.0)
        rows = np.flatnonzero(luck < chance)
        sample = objective.take(rows, 1 / chance[rows])
        coef = (_search(sample, rng) if coef is None else _settle(sample, coef, 3)).coef
        rate *= _GROWTH
    return _search_nearby(objective, _settle(objective, coef), rng).coef


def refit_clad(objective: Powell, start: Floats) -> Floats:
    """The local minimum that a good `start` leads to, as a bootstrap draw needs."""
    if len(objective.y) <= 2 * _SEARCH_ROWS:
        tamed, starts = _tamed(objective, start), np.tile(start, (_FEWEST_STARTS, 1))
        found = tamed.kinks().descend(starts, np.random.default_rng(0))
        start = _best(tamed, found, start).coef
    return _settle(objective, start).coef


def _search(objective: Powell, rng: np.random.Generator) -> _Fit:
    """Descend from the uncensored quantile fit, from fits to p rows, and from near the best."""
    X, q, w = objective.X, objective.quantile, objective.weights
    plain = solve(Programme(X, objective.y, q * w, (1 - q) * w)).coef
    first = _settle(objective, plain).coef
    tamed = _tamed(objective, first)
    kinks, uncensored = tamed.kinks(), tamed.take(_uncensored(tamed))
    source = uncensored if len(uncensored.y) >= X.shape[1] else tamed
    pool, count = ArrayRows(source.X, source.y), _starts_per_round(kinks)
    best, idle = _Fit(first, float(tamed(first))), 0
    while idle < _PATIENCE:
        near = _jolted(kinks, best.coef, count // 2, rng)
        with np.errstate(divide="ignore"):  # the uncensored rows may lack a level
            starts = np.vstack([plain, near, elemental_starts(pool, count // 2, rng)])
        found = _best(tamed, kinks.descend(starts, rng), best.coef)
        best, idle = (found, 0) if found.beats(best) else (best, idle + 1)
    return _settle(objective, best.coef)


def _search_nearby(objective: Powell, best: _Fit, rng: np.random.Generator) -> _Fit:
    """Look among the small local minima that crowd within a standard error of a large fit."""
    (n, p), kinks, idle, first = objective.X.shape, objective.kinks(), 0, best
    size = int(2 * np.sqrt(n * p)) + 20 * p
    # With many rows and columns the minima differ by next to nothing, and take long to visit.
    for _ in range(min(int(3e5 / (size * p)), 12)):
        band = kinks.near(best.coef, size)
        starts = _jolted(band, best.coef, _starts_per_round(band) // 2, rng)
        found = _best(objective, band.descend(starts, rng), best.coef)
        best, idle = (found, 0) if found.beats(best) else (best, idle + 1)
        if idle == _PATIENCE:
            break
    return best if best is first else _settle(objective, best.coef)


def _tamed(objective: Powell, coef: Floats) -> Powell:
    """The objective with gross outliers drawn in, which leaves the minima near `coef` in place.

    A plane that censors every other row has a bounded cost, so a large enough value, such as a
    code for a missing one, would always pay for a plane through itself alone.
    """
    fitted = np.clip(objective.X @ coef, objective.left, objective.right)
    residuals = objective.y - fitted
    typical = typical_size(np.abs(residuals), 1e-13)
    drawn_in = np.clip(
        fitted + _TAME * typical * np.sign(residuals), objective.left, objective.right
    )
    return replace(
        objective, y=np.where(np.abs(residuals) > _GROSS * typical, drawn_in, objective.y)
    )


def _settle(objective: Powell, coef: Floats, steps: int | None = None) -> _Fit:
    """Minimise convex bounds until one no longer gains, which makes the fit a local minimum."""
    best = _Fit(coef, float(objective(coef)))
    for _ in range(steps or 500):
        coef = solve(objective.bound(objective.X @ best.coef), best.coef).coef
        found = _Fit(coef, float(objective(coef)))
        if not found.beats(best):
            return best if best.beats(found) else found
        best = found
    if steps is None:
        raise ConvergenceError("The censored quantile fit did not settle at a local minimum.")
    return best


def _jolted(kinks: Kinks, coef: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Random fits near `coef`, from a tenth of a typical kink's distance away to twice that."""
    reach = typical_size(np.abs(kinks.at - kinks.X @ coef), 1e-14) / np.sqrt(len(coef))
    sizes = reach * 2 * 0.05 ** rng.random((count, 1))
    return coef + sizes * rng.standard_normal((count, len(coef))) @ kinks.frame


def _best(objective: Powell, coefs: Floats, present: Floats) -> _Fit:
    """The lowest of `coefs`, or the `present` fit if none will do.

    In a small sample the very lowest plane often fits a few large values and censors all other
    rows. Where the quantile of the response as a whole is uncensored, that is no estimate of it.
    """
    size = 2**18 // len(objective.y) + 1
    values = np.concatenate([objective(coefs[part]) for part in blocks(len(coefs), size)])
    y, q, share = objective.y, objective.quantile, objective.weights / objective.weights.sum()
    uncensored = share @ (y <= objective.left) < q < share @ (y < objective.right)
    fewest = objective.handful * (
        uncensored and objective.informative(present) >= objective.handful
    )
    for k in np.argsort(values):
        if not fewest or objective.informative(coefs[k]) >= fewest:
            return _Fit(coefs[k], float(values[k]))
    return _Fit(present, float(objective(present)))


def _starts_per_round(kinks: Kinks) -> int:
    return min(max(_KINKS_PER_ROUND // len(kinks.at), _FEWEST_STARTS), _MOST_STARTS)


def _uncensored(objective: Powell) -> Ints:
    return np.flatnonzero((objective.left < objective.y) & (objective.y < objective.right))
