"""Factor levels, found from the conditioned columns alone, and moves of one level at a time.

A level is a direction in which the fit can move while most rows keep their residuals. Each level
is a small location problem with local optima of its own, and no random start has them all right
at once. So samples must hold enough rows of each, and each is searched separately.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from pyrobcens.maths.arrays import Floats, Ints, blocks, take_rows
from pyrobcens.maths.conditioning import Problem
from pyrobcens.solvers.batch import row_lengths
from pyrobcens.solvers.starts import NEGLIGIBLE

_MOST_TRIALS = 32


@dataclass(frozen=True)
class Level:
    """A move of `direction` in the coefficients adds `loadings` to the fitted values of `rows`."""

    direction: Floats
    rows: Ints
    loadings: Floats


def level_directions(X: Floats, rng: np.random.Generator) -> Floats:
    """Unit directions that leave at least half of the rows unmoved.

    For p independent rows B, each column of ``B^-1`` moves one of them and holds the others. If
    that row is the only one of its level in B, the column moves just that level, however the
    factor is coded or the columns rotated. Several choices of B give every small level its turn.
    """
    n, p = X.shape
    unit = X / row_lengths(X)[:, None]
    found: dict[bytes, Floats] = {}
    for attempt in range(8):
        if attempt == 3 and not found:
            break
        basis = unit[_pivot_rows(unit * rng.random((n, 1)) ** 4)]
        _, _, inverse, singular = lapack.dgesv(basis, np.eye(p))
        if singular:
            continue
        directions = inverse.T / row_lengths(inverse.T)[:, None]
        moved = np.abs(directions @ unit.T) >= NEGLIGIBLE
        for j in np.flatnonzero(moved.sum(axis=1) <= (n - p) / 2):
            found.setdefault(moved[j].tobytes(), directions[j])
    fewest_rows_first = sorted(found, key=lambda moved: moved.count(1))
    return np.array([found[moved] for moved in fewest_rows_first[: 2 * p]]).reshape(-1, p)


def levels_along(directions: Floats, X: Floats) -> list[Level]:
    """The rows of X that each direction moves."""
    if not len(directions):
        return []
    moved = np.empty((len(directions), len(X)), bool)
    for block in blocks(len(X)):
        moved[:, block] = np.abs(directions @ X[block].T) >= NEGLIGIBLE * row_lengths(X[block])
    return [
        Level(direction, rows, take_rows(X, rows) @ direction)
        for direction, rows in zip(directions, map(np.flatnonzero, moved), strict=True)
        if len(rows)
    ]


def spanning_rows(X: Floats, rows: Ints) -> Ints:
    """`rows`, and as few others as will determine every direction that X determines."""
    sample = take_rows(X, rows)
    sample /= row_lengths(sample)[:, None]
    values, vectors = np.linalg.eigh(sample.T @ sample)
    missed = vectors[:, values < 1e-13 * values[-1]].T
    if not len(missed):
        return rows
    others, loadings = [], []
    for block in blocks(len(X)):
        part = (missed @ X[block].T / row_lengths(X[block])).T
        best = _pivot_rows(part)
        others.append(block.start + best)
        loadings.append(part[best])
    return np.union1d(rows, np.concatenate(others)[_pivot_rows(np.vstack(loadings))])


def best_level_moves(
    problem: Problem,
    levels: list[Level],
    coef: Floats,
    scale: float,
    cost: Callable[[Floats], Floats],
) -> Floats | None:
    """Move each level in turn to where its rows cost least; None if all are there already."""
    move = np.zeros_like(coef)
    residuals = (problem.y - problem.X @ coef) / scale
    for level in levels:
        weights = 1.0 if problem.weights is None else problem.weights[level.rows]
        shift = _best_shift(residuals[level.rows], level.loadings, weights, cost)
        residuals[level.rows] -= shift * level.loadings
        move += shift * scale * level.direction
    return coef + move if move.any() else None


def level_starts(
    problem: Problem, levels: list[Level], coefs: Floats, rng: np.random.Generator
) -> Floats:
    """Each of `coefs` with one random level moved onto one of its rows."""
    starts = coefs.copy()
    for start, which in zip(starts, rng.integers(len(levels), size=len(coefs)), strict=True):
        level = levels[which]
        at = rng.integers(len(level.rows))
        row = level.rows[at]
        start += (problem.y[row] - problem.X[row] @ start) / level.loadings[at] * level.direction
    return starts


def _best_shift(
    u: Floats, loadings: Floats, weights: Floats | float, cost: Callable[[Floats], Floats]
) -> float:
    """The best of the shifts that fit one row each, after two mean-shift steps, or 0."""
    stride = len(u) // _MOST_TRIALS + 1
    shifts = np.append(0.0, u[::stride] / loadings[::stride])
    for _ in range(2):
        left = u - shifts[:, None] * loadings
        closeness = (1 - cost(left)) * weights * loadings
        shifts += np.vecdot(closeness, left) / (closeness @ loadings + 1e-300)
    totals = (cost(u - shifts[:, None] * loadings) * weights).sum(axis=1)
    best = np.argmin(np.nan_to_num(totals, nan=np.inf))
    is_elsewhere = abs(shifts[best] - shifts[0]) * np.abs(loadings).max() > 0.5
    return float(shifts[best]) if is_elsewhere and totals[best] < totals[0] - 1e-9 else 0.0


def _pivot_rows(A: Floats) -> Ints:
    """The rows that Gaussian elimination with partial pivoting chooses, one for each column."""
    swaps = lapack.dgetrf(A)[1]
    order = np.arange(len(A))
    for row, other in enumerate(swaps):
        order[row], order[other] = order[other], order[row]
    return order[: len(swaps)]
