"""The search for Powell's censored regression quantile, whose objective has many local minima.

Random perturbations of the best fit descend along edges to find a better region, as in iterated
local search. The minimum there is made exact by a
sequence of linear programmes, each a convex bound on the objective.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.subsampling import draw_by_chance
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.quantile.clad_objective import PowellObjective
from pyrobcens.models.quantile.kinks import Kinks
from pyrobcens.models.quantile.lav_solver import fit_lav, rough_leverages, solve
from pyrobcens.models.quantile.programme import median_nonzero

# The global search sees a sample with about this many uncensored rows, unless that is over half of
# them, and about so many rows of any rare level or cell.
_SEARCH_ROWS, _SEARCH_ROWS_PER_COLUMN, _ROWS_PER_LEVEL = 250, 15, 20
# A global round has as many starts as make this many kinks, within two bounds; a local one, half.
_KINKS_PER_ROUND, _FEWEST_STARTS, _MOST_STARTS = 16_000, 4, 64
# A search ends after this many rounds without a gain.
_IDLE_ROUNDS = 2
# Perturbations range between these multiples of the median distance to a kink.
_LEAST_PERTURBATION, _MOST_PERTURBATION = 0.1, 2.0
# Within a standard error of a fit lie about this many kinks for each sqrt(n p), and each column.
_BAND, _BAND_PER_COLUMN = 2, 20
# Rounds near a large fit share a budget of kinks times columns: with many of both, the minima
# differ by next to nothing and take long to visit.
_LOCAL_BUDGET, _MOST_LOCAL_ROUNDS = 300_000, 12
# Objectives that differ by less than this share are equal but for rounding.
_EQUAL = 1e-13
# Each bound lowers the objective, and a few dozen reach a minimum.
_MAX_BOUNDS = 500
# Fits are evaluated in batches of about this many fitted values, to bound the memory.
_BATCH_CELLS = 2**18


@dataclass(frozen=True)
class _Fit:
    coef: Floats
    value: float

    def beats(self, other: _Fit) -> bool:
        return self.value < other.value - _EQUAL * abs(other.value)


def fit_clad(objective: PowellObjective, seed: int) -> Floats:
    """The lowest local minimum found. On large data, search a sample and then close to its fit."""
    rng, rows = np.random.default_rng(seed), objective.rows
    wanted = max(_SEARCH_ROWS, _SEARCH_ROWS_PER_COLUMN * rows.shape[1])
    uncensored = np.count_nonzero(~objective.at_left & ~objective.at_right)
    if uncensored < 2 * wanted:
        return _global_search(objective, rng)
    hats = rough_leverages(replace(rows, weights=None))
    index, each = draw_by_chance(np.maximum(wanted / uncensored, _ROWS_PER_LEVEL * hats), rng)
    drawn = rows.take(index)
    sample = drawn.with_columns(weights=drawn.weighted(each))
    start = _global_search(replace(objective, rows=sample), rng)
    # A sample may rank two distant minima wrongly, so all the rows offer theirs too.
    sampled, own = _local_minimum(objective, start), _first_minimum(objective)
    if not objective.rests_on_few(own) and objective(own) < objective(sampled):
        sampled = own
    return _local_search(objective, sampled, rng)


def refit_clad(objective: PowellObjective, start: Floats) -> Floats:
    """The local minimum that a good `start` leads to, as a bootstrap draw needs."""
    if objective.rows.shape[0] <= 2 * _SEARCH_ROWS:  # where local minima differ enough to matter
        winsorised, starts = objective.winsorised(start), np.tile(start, (_FEWEST_STARTS, 1))
        found = winsorised.kinks().descend(starts, np.random.default_rng(0))
        start = _best(winsorised, found, start).coef
    return _local_minimum(objective, start)


def _global_search(objective: PowellObjective, rng: np.random.Generator) -> Floats:
    """Begin at the fit that ignores the limits, and restart from around the best fit so far."""
    first = _first_minimum(objective)
    winsorised = objective.winsorised(first)
    kinks = winsorised.kinks()

    def one_round(best: Floats) -> Floats:
        return kinks.descend(_perturbed(kinks, best, _starts_per_round(kinks), rng), rng)

    return _local_minimum(objective, _improve(winsorised, first, one_round))


def _first_minimum(objective: PowellObjective) -> Floats:
    """The one that the fit which ignores the limits leads to."""
    return _local_minimum(objective, fit_lav(objective.rows, objective.quantile).coef)


def _local_search(objective: PowellObjective, start: Floats, rng: np.random.Generator) -> Floats:
    """Look among the small local minima that crowd within a standard error of a large fit."""
    (n, p), kinks = objective.rows.shape, objective.kinks()
    size = int(_BAND * np.sqrt(n * p)) + _BAND_PER_COLUMN * p

    def one_round(best: Floats) -> Floats:
        band = kinks.near(best, size)
        return band.descend(_perturbed(band, best, _starts_per_round(band) // 2, rng), rng)

    rounds = min(_LOCAL_BUDGET // (size * p), _MOST_LOCAL_ROUNDS)
    found = _improve(objective, start, one_round, rounds)
    return start if found is start else _local_minimum(objective, found)


def _improve(
    objective: PowellObjective,
    start: Floats,
    one_round: Callable[[Floats], Floats],
    rounds: float = np.inf,
) -> Floats:
    """The best of the fits that each round proposes, given the best so far."""
    best, idle = _Fit(start, float(objective(start))), 0
    while idle < _IDLE_ROUNDS and rounds > 0:
        found = _best(objective, one_round(best.coef), best.coef)
        best, idle = (found, 0) if found.beats(best) else (best, idle + 1)
        rounds -= 1
    return best.coef


def _local_minimum(objective: PowellObjective, start: Floats) -> Floats:
    """Majorise and minimise (Hunter and Lange 2004), until that no longer gains."""
    best = _Fit(start, float(objective(start)))
    for _ in range(_MAX_BOUNDS):
        minima = (solve(bound, best.coef).coef for bound in objective.majorants(best.coef))
        found = min((_Fit(c, float(objective(c))) for c in minima), key=lambda fit: fit.value)
        if not found.beats(best):
            return best.coef if best.beats(found) else found.coef
        best = found
    raise ConvergenceError("The censored quantile fit did not settle at a local minimum.")


def _starts_per_round(kinks: Kinks) -> int:
    return min(max(_KINKS_PER_ROUND // len(kinks.at), _FEWEST_STARTS), _MOST_STARTS)


def _perturbed(kinks: Kinks, coef: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Random fits near `coef`, at distances that are uniform on the log scale."""
    most = _MOST_PERTURBATION * median_nonzero(np.abs(kinks.at - kinks.X @ coef))
    sizes = most * (_LEAST_PERTURBATION / _MOST_PERTURBATION) ** rng.random((count, 1))
    return coef + sizes / np.sqrt(len(coef)) * rng.standard_normal((count, len(coef))) @ kinks.axes


def _best(objective: PowellObjective, coefs: Floats, present: Floats) -> _Fit:
    """The lowest of the `coefs` that the objective admits, or else the `present` fit."""
    size = _BATCH_CELLS // objective.rows.shape[0] + 1
    values = np.concatenate([objective(coefs[part]) for part in blocks(len(coefs), size)])
    for k in np.argsort(values):
        if objective.admits(coefs[k], present):
            return _Fit(coefs[k], float(values[k]))
    return _Fit(present, float(objective(present)))
