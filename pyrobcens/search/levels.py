"""Factor levels, and moves of one level at a time.

Each level is a small location problem with local optima of its own, and no random start has them
all right at once. So each is searched separately, with the rest of the fit held.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.linalg import pivot_rows
from pyrobcens.core.matrix import DummyMatrix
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


class Levels(NamedTuple):
    """Levels of one size that share no row, and so can move at once. Each has a row of each field.

    A move along its direction in the coefficients adds `loadings` to the fitted values at its
    `positions`.
    """

    directions: Floats
    positions: Ints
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
    matrix = sample.matrix
    targets = np.array(indicators) * (1.0 if constant is None else matrix.times(constant)) / lengths
    if isinstance(matrix, DummyMatrix) and (solve := matrix.solver(lengths**-2)):
        directions = solve(matrix.cross(targets / lengths).T).T
    else:
        directions = np.linalg.lstsq(sample.X / lengths[:, None], targets.T)[0].T.astype(float)
    errors = np.abs(matrix.times(directions) / lengths - targets).max(axis=1)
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
        weights=lambda b: b.weighted(1.0 * _loadings(directions, b).any(axis=0))
    ).sample(size, rng)


def levels_along(directions: Floats, rows: ArrayRows) -> list[Levels]:
    """The level of each direction that moves any of the rows."""
    if not len(directions):
        return []
    all_loadings, stacks = _loadings(directions, rows), defaultdict(list)
    taken, run = np.zeros(len(rows.y), bool), 0
    for direction, loadings in zip(directions, all_loadings, strict=True):
        if taken[index := np.flatnonzero(loadings)].any():  # another factor has begun
            taken[:], run = False, run + 1
        taken[index] = True
        if len(index):
            stacks[run, len(index)].append((direction, index, loadings[index]))
    return [Levels(*map(np.array, zip(*same, strict=True))) for same in stacks.values()]


def best_level_moves(
    sample: ArrayRows, levels: list[Levels], coef: Floats, scale: float, cost: Cost
) -> Floats | None:
    """Move each level in turn to where its rows cost least; None if all are there already."""
    move, u = np.zeros_like(coef), sample.residuals(coef) / scale
    weights = sample.weighted(np.ones(len(u)))
    for directions, index, loadings in levels:
        shifts, here, there = _best_rivals(u[index], loadings, weights[index], cost, _SAME_PLACE)
        shifts[there <= here * (1 + _LEAST_GAIN)] = 0.0
        u[index] -= shifts[:, None] * loadings
        move += scale * shifts @ directions
    return coef + move if move.any() else None


def contested_directions(
    sample: ArrayRows, levels: list[Levels], coef: Floats, scale: float, cost: Cost
) -> list[Floats]:
    """The directions of the levels for which a sample does not rule out a distant place."""
    u, contested = sample.residuals(coef) / scale, []
    weights = sample.weighted(np.ones(len(u)))
    for directions, index, loadings in levels:
        counts = weights[index] / weights[index].mean(axis=1, keepdims=True)
        _, here, there = _best_rivals(u[index], loadings, counts, cost, _DISTANT_PLACE)
        contested += list(directions[here - there < _RULED_OUT * np.sqrt(here + there + 1)])
    return contested


def _loadings(directions: Floats, rows: ArrayRows) -> Floats:
    """How far each direction moves each row, with zero for rounding error."""
    loadings = rows.matrix.times(directions)
    loadings *= np.abs(loadings) >= NEGLIGIBLE * row_lengths(rows.X)
    return loadings


def _best_rivals(
    u: Floats, loadings: Floats, weights: Floats, cost: Cost, distance: float
) -> tuple[Floats, Floats, Floats]:
    """Each level's best shift by more than `distance`, and its support here and there.

    Support is the sum of one less the cost. The shifts tried fit one row each, and then take
    mean-shift steps. On a large level only the best of them on a sample is tried on all its rows.
    """
    reach = np.abs(loadings).max(axis=1, keepdims=True)

    def mean_shift(shifts: Floats, some: slice) -> tuple[Floats, Floats]:
        t = loadings[:, some, None]
        for step in range(_MEAN_SHIFT_STEPS + 1):
            left = u[:, None, some] - shifts[..., None] * t.mT
            support = (1 - cost(left)) * weights[:, None, some]
            if step < _MEAN_SHIFT_STEPS:
                moves = (support * left) @ t / (support @ (t * t) + np.finfo(float).tiny)
                shifts = shifts + moves[..., 0]
        totals = support.sum(axis=2)
        totals[:, 1:] *= np.abs(shifts[:, 1:] - shifts[:, :1]) * reach > distance
        return shifts, np.fmax(totals, 0.0)

    count, size = u.shape
    tried, judged = (slice(None, None, size // most + 1) for most in (_PLACES, _JUDGING_ROWS))
    shifts, support = mean_shift(np.c_[np.zeros(count), u[:, tried] / loadings[:, tried]], judged)
    pair = np.c_[np.zeros(count, int), 1 + support[:, 1:].argmax(axis=1)]
    shifts, support = (np.take_along_axis(each, pair, axis=1) for each in (shifts, support))
    if judged.step > 1:
        shifts, support = mean_shift(shifts, slice(None))
    return shifts[:, 1], support[:, 0], support[:, 1]
