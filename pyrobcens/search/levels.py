"""Factor levels, and moves of one level at a time.

Each level is a small location problem with local optima of its own, and no random start has them
all right at once. So each is searched separately, with the rest of the fit held.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.linalg import pivot_rows
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.search.batch import row_lengths
from pyrobcens.search.starts import NEGLIGIBLE, constant_of

# A level is tried at the residuals of so many of its rows, and each place judged on so many.
_PLACES, _JUDGING_ROWS = 24, 96
_MEAN_SHIFT_STEPS = 2
# In objectives: a place within the first distance is the same optimum, and one beyond the second
# fits other rows altogether.
_SAME_PLACE, _DISTANT_PLACE = 0.5, 3.0
# A sample rules out a place whose support is lower by so many Poisson standard errors.
_RULED_OUT = 4.0
# A relative eigenvalue, or a relative gain, below these is rounding error.
_NULL_EIGENVALUE, _LEAST_GAIN = 1e-13, 1e-9

#: What a row costs, from 0 to 1, given its residual in units of the objective.
Cost = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Level:
    """A move of `direction` in the coefficients adds `loadings` to the fitted values at `index`."""

    direction: Floats
    index: Ints
    loadings: Floats


def level_directions(sample: ArrayRows) -> Floats:
    """For each level, the unit direction that moves its fitted values and no others.

    That is the least-squares coefficients of its indicator, if the columns span it. A level with
    most of the rows is left out, as every start places it.
    """
    n, p = sample.shape
    indicators = [
        codes == level
        for codes in sample.factors
        for level, size in enumerate(np.bincount(codes))
        if 0 < size <= n / 2
    ]
    if not indicators:
        return np.empty((0, p))
    constant, lengths = constant_of(sample), row_lengths(sample.X)
    # Rows of unit length have the same exact solutions, and far ones do not swamp the rest.
    unit = sample.X / lengths[:, None]
    targets = np.array(indicators) * (1 / lengths if constant is None else unit @ constant)
    directions = np.linalg.lstsq(unit, targets.T)[0].T.astype(float)
    errors = np.abs(directions @ unit.T - targets).max(axis=1)
    sizes = row_lengths(directions)
    return (directions / sizes[:, None])[errors < NEGLIGIBLE * sizes]


def unseen_directions(rows: Rows, sample: ArrayRows, rng: np.random.Generator) -> Floats:
    """The directions that move no row of the sample, such as that of a column of nearly all zeros.

    They act as levels: each moves one of the rows that were missed, and holds a basis of the rest.
    """
    if sample.shape == rows.shape:
        return sample.X[:0]
    unit = sample.X / row_lengths(sample.X)[:, None]
    values, vectors = np.linalg.eigh(unit.T @ unit)
    null = vectors[:, values < _NULL_EIGENVALUE * values[-1]].T
    if len(null):
        loadings = rows_moved(rows, null, len(unit), rng).X @ null.T
        null = np.linalg.pinv(loadings[pivot_rows(loadings)]).T @ null if len(loadings) else null
    return null / row_lengths(null)[:, None]


def rows_moved(rows: Rows, directions: Floats, size: int, rng: np.random.Generator) -> ArrayRows:
    """The rows that any of the directions moves, or a sample of `size` of them."""
    return rows.assign(
        weights=lambda b: b.weighted(1.0 * _loadings(directions, b.X).any(axis=0))
    ).sample(size, rng)


def levels_along(directions: Floats, X: Floats) -> list[Level]:
    """The level of each direction that moves any row of X."""
    if not len(directions):
        return []
    return [
        Level(direction, index, loadings[index])
        for direction, loadings in zip(directions, _loadings(directions, X), strict=True)
        if len(index := np.flatnonzero(loadings != 0))
    ]


def best_level_moves(
    sample: ArrayRows, levels: list[Level], coef: Floats, scale: float, cost: Cost
) -> Floats | None:
    """Move each level in turn to where its rows cost least; None if all are there already."""
    move, u = np.zeros_like(coef), sample.residuals(coef) / scale
    weights = sample.weighted(np.ones(len(u)))
    for level in levels:
        index = level.index
        shift, here, there = _best_rival(
            u[index], level.loadings, weights[index], cost, _SAME_PLACE
        )
        if there > here * (1 + _LEAST_GAIN):
            u[index] -= shift * level.loadings
            move += shift * scale * level.direction
    return coef + move if move.any() else None


def contested_directions(
    sample: ArrayRows, levels: list[Level], coef: Floats, scale: float, cost: Cost
) -> list[Floats]:
    """The directions of the levels for which a sample does not rule out a distant place."""
    u, contested = sample.residuals(coef) / scale, []
    weights = sample.weighted(np.ones(len(u)))
    for level in levels:
        counts = weights[level.index] / weights[level.index].mean()
        _, here, there = _best_rival(u[level.index], level.loadings, counts, cost, _DISTANT_PLACE)
        if here - there < _RULED_OUT * sqrt(here + there + 1):
            contested.append(level.direction)
    return contested


def _loadings(directions: Floats, X: Floats) -> Floats:
    """How far each direction moves each row, with zero for rounding error."""
    loadings = directions @ X.T
    loadings *= np.abs(loadings) >= NEGLIGIBLE * row_lengths(X)
    return loadings


def _best_rival(
    u: Floats, loadings: Floats, weights: Floats, cost: Cost, distance: float
) -> tuple[float, float, float]:
    """The best shift of a level by more than `distance`, and its support here and there.

    Support is the sum of one less the cost. The shifts tried fit one row each, and then take
    mean-shift steps. On a large level only the best of them on a sample is tried on all its rows.
    """

    def mean_shift(shifts: Floats, some: slice) -> tuple[Floats, Floats]:
        t = loadings[some]
        for step in range(_MEAN_SHIFT_STEPS + 1):
            left = u[some] - shifts[:, None] * t
            support = (1 - cost(left)) * weights[some]
            if step < _MEAN_SHIFT_STEPS:
                shifts = shifts + (support * left) @ t / (support @ (t * t) + np.finfo(float).tiny)
        totals = support.sum(axis=1)
        totals[1:] *= np.abs(shifts[1:] - shifts[0]) * np.abs(loadings).max() > distance
        return shifts, np.fmax(totals, 0.0)

    tried, judged = (slice(None, None, len(u) // most + 1) for most in (_PLACES, _JUDGING_ROWS))
    shifts, support = mean_shift(np.append(0.0, u[tried] / loadings[tried]), judged)
    pair = [0, 1 + int(np.argmax(support[1:]))]
    shifts, support = shifts[pair], support[pair]
    if judged.step > 1:
        shifts, support = mean_shift(shifts, slice(None))
    return float(shifts[1]), float(support[0]), float(support[1])
