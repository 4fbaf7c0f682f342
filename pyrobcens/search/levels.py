"""Factor levels, found from the conditioned columns alone, and moves of one level at a time.

A level is a direction in which the fit can move while most rows keep their residuals. Each level
is a small location problem with local optima of its own, and no random start has them all right
at once. So samples must hold enough rows of each, and each is searched separately.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import Floats, Ints, blocks, take_rows
from pyrobcens.core.linalg import pivot_rows
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.batch import row_lengths
from pyrobcens.search.starts import NEGLIGIBLE

_TRIALS = 24

Cost = Callable[[Floats], Floats]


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
        basis = unit[pivot_rows(unit * rng.random((n, 1)) ** 4)]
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
    which, rows, loadings = [], [], []
    for block in blocks(len(X)):
        part = directions @ X[block].T
        moved = np.abs(part) >= NEGLIGIBLE * row_lengths(X[block])
        positions = np.flatnonzero(moved)
        direction, row = np.divmod(positions, part.shape[1])
        which.append(direction.astype(np.uint16))
        rows.append(block.start + row)
        loadings.append(part.take(positions))
    labels = np.concatenate(which)
    order = np.argsort(labels, kind="stable")
    ends = np.cumsum(np.bincount(labels, minlength=len(directions)))[:-1]
    pieces = (np.split(np.concatenate(values)[order], ends) for values in (rows, loadings))
    return [Level(*fields) for fields in zip(directions, *pieces, strict=True)]


def spanning_rows(X: Floats, rows: Ints) -> Ints:
    """`rows`, and as few others as will determine every direction."""
    sample = take_rows(X, rows)
    sample /= row_lengths(sample)[:, None]
    values, vectors = np.linalg.eigh(sample.T @ sample)
    missed = vectors[:, values < 1e-13 * values[-1]].T
    if not len(missed):
        return rows
    others, loadings = [], []
    for block in blocks(len(X)):
        part = (missed @ X[block].T / row_lengths(X[block])).T
        best = pivot_rows(part)
        others.append(block.start + best)
        loadings.append(part[best])
    return np.union1d(rows, np.concatenate(others)[pivot_rows(np.vstack(loadings))])


def best_level_moves(
    problem: ArrayRows, levels: list[Level], coef: Floats, scale: float, cost: Cost
) -> Floats | None:
    """Move each level in turn to where its rows cost least; None if all are there already."""
    move = np.zeros_like(coef)
    u = (problem.y - problem.X @ coef) / scale
    for level in levels:
        shift, here, there = _best_rival(level, u, problem.weights, cost, distance=0.5)
        if there > here * (1 + 1e-9):
            u[level.rows] -= shift * level.loadings
            move += shift * scale * level.direction
    return coef + move if move.any() else None


def contested_directions(
    sample: ArrayRows, levels: list[Level], coef: Floats, scale: float, cost: Cost
) -> Floats:
    """The directions of the levels for which a sample does not rule out a distant position."""
    u = (sample.y - sample.X @ coef) / scale
    contested = []
    for level in levels:
        _, here, there = _best_rival(level, u, sample.weights, cost, distance=3.0)
        if here - there < 4 * sqrt(here + there + 1):
            contested.append(level.direction)
    return np.array(contested)


def level_starts(
    problem: ArrayRows, levels: list[Level], coefs: Floats, rng: np.random.Generator
) -> Floats:
    """Each of `coefs` with one random level moved onto one of its rows."""
    starts = coefs.copy()
    for start, which in zip(starts, rng.integers(len(levels), size=len(coefs)), strict=True):
        level = levels[which]
        at = rng.integers(len(level.rows))
        row = level.rows[at]
        start += (problem.y[row] - problem.X[row] @ start) / level.loadings[at] * level.direction
    return starts


def _best_rival(
    level: Level, u: Floats, case_weights: Floats | None, cost: Cost, distance: float
) -> tuple[float, float, float]:
    """The best shift of a level by more than `distance`, and its support here and there.

    Support is the sum of one less the cost. The shifts tried fit one row each, and then take two
    mean-shift steps. On a large level only the best of them on a sample is tried on all its rows.
    """
    u, loadings = u[level.rows], level.loadings
    weights = np.ones(len(u)) if case_weights is None else case_weights[level.rows]

    def climb(shifts: Floats, rows: slice) -> tuple[Floats, Floats]:
        t = loadings[rows]
        for step in range(3):
            left = u[rows] - shifts[:, None] * t
            support = (1 - cost(left)) * weights[rows]
            if step < 2:
                shifts = shifts + (support * left) @ t / (support @ (t * t) + 1e-300)
        return shifts, support.sum(axis=1)

    tried, scored = (slice(None, None, len(u) // most + 1) for most in (_TRIALS, 4 * _TRIALS))
    shifts, support = climb(np.append(0.0, u[tried] / loadings[tried]), scored)
    is_rival = np.abs(shifts - shifts[0]) * np.abs(loadings).max() > distance
    support[1:] = np.where(is_rival & (support > 0), support, 0.0)[1:]
    pair = [0, 1 + int(np.argmax(support[1:]))]
    shifts, support = shifts[pair], support[pair]
    if scored.step > 1:
        shifts, everywhere = climb(shifts, slice(None))
        still_rival = (
            support[1] > 0 and abs(shifts[1] - shifts[0]) * np.abs(loadings).max() > distance
        )
        support = everywhere * [1, still_rival]
    return float(shifts[1]), float(support[0]), float(support[1])
