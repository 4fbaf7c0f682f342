"""Where a search begins: fits to small subsets, to half-samples, and near a fit already found."""

from itertools import chain, combinations

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import median
from pyrobcens.search.batch import Batch, order_statistic, row_lengths

# A row whose cosine with a direction is below this does not move when the fit does.
NEGLIGIBLE = 1e-8
# With so few columns, random subsets are often enough free of outliers.
_FEW_COLUMNS = 6


def elemental_starts(problem: ArrayRows, count: int, rng: np.random.Generator) -> Floats:
    """Exact fits to `count` random non-singular subsets of p rows.

    Each subset grows one row at a time, by a row drawn from those independent of the rows it has
    (Koller and Stahel 2017), so rare factor levels cost no retries. `free` spans the directions
    in which a fit can still move without leaving its rows.
    """
    n, p = problem.X.shape
    lengths = row_lengths(problem.X)
    X, y = np.divide(problem.X, lengths[:, None], order="C"), problem.y / lengths
    coefs = np.zeros((count, p))
    free = np.tile(rng.standard_normal((p, 1, p)), (1, count, 1))
    for rows in rng.choice(n, (p, count), p=_chances(problem)):
        direction, free = free[0], free[1:]
        direction /= row_lengths(direction)[:, None]
        dependent = np.flatnonzero(np.abs(np.vecdot(X[rows], direction)) < NEGLIGIBLE)
        if len(dependent):
            independent = np.abs(direction[dependent] @ X.T) >= NEGLIGIBLE
            rows[dependent] = _draw_from(independent, rng)
        x = X[rows]
        pivot = np.vecdot(x, direction)
        direction /= np.where(np.abs(pivot) < NEGLIGIBLE, np.inf, pivot)[:, None]
        coefs += (y[rows] - np.vecdot(x, coefs))[:, None] * direction
        free -= np.einsum("jkp,kp->jk", free, x)[..., None] * direction
    return coefs


def all_subsets(n: int, size: int) -> Ints:
    """Every subset of `size` rows, one to a row."""
    indices = chain.from_iterable(combinations(range(n), size))
    return np.fromiter(indices, np.intp).reshape(-1, size)


def all_elemental_starts(problem: ArrayRows) -> Floats:
    """Exact fits to every non-singular subset of p rows."""
    subsets = all_subsets(*problem.X.shape)
    systems = problem.X[subsets]
    solvable = np.linalg.slogdet(systems)[0] != 0
    return np.linalg.solve(systems[solvable], problem.y[subsets[solvable], None])[..., 0]


def half_sample_starts(batch: Batch, most: int) -> Floats:
    """Least-squares fits to at most `most` halves of the rows, chosen without chance.

    A random subset of many rows is rarely free of outliers, but outliers that act together lie
    to one side in some direction. The halves are the rows nearest the centre, and the lowest and
    the highest along y, the projections of (X, y) most like two groups, its first and last
    principal components, and each column.
    Compare Hubert, Rousseeuw and Verdonck (2012).
    """
    X, y = batch.problem.X, batch.problem.y
    n, p = X.shape
    Z = _standardised(np.vstack([y, X.T]))
    components = np.linalg.eigh(Z @ Z.T)[1].T
    if len(components) > 6:
        components = components[[-1, 0, -2, 1, -3, 2]]
    sides = np.vstack([y, components @ Z, Z[1:]])
    if len(Z) > _FEW_COLUMNS:
        sides = np.vstack([sides[:1], _two_group_projections(Z, sides), sides[1:]])
    sides = sides[: most // 2]
    scores = np.vstack([np.einsum("jn,jn->n", Z, Z), sides, -sides])
    halves = (scores <= order_statistic(scores, (n + p + 1) // 2)[:, None]).astype(float)
    return batch.steps(halves, halves * y)


def split_starts(batch: Batch, coef: Floats) -> Floats:
    """Least-squares fits to parts of the rows that may lead to another optimum than `coef`.

    A fit that runs between two groups has one in the half below it and one in the half above. A
    fit that follows one group has the other in its far half. The half that is central in X lets
    go of leverage points, and all rows together take them in.
    """
    residuals = batch.residuals(coef[None])
    lengths = row_lengths(batch.problem.X)
    scores = np.vstack([residuals, -residuals, -np.abs(residuals), lengths, np.zeros_like(lengths)])
    parts = (scores <= order_statistic(scores, len(lengths) // 2 + 1)[:, None]).astype(float)
    return coef + batch.steps(parts, parts * residuals)


def neighbour_starts(batch: Batch, coefs: Floats, rng: np.random.Generator) -> Floats:
    """A random start near each of `coefs`.

    It is the least-squares fit to a random part of the half that lies closest, which frees the
    fit of leverage points that hold it. Every other start is also made to pass through a row of
    the far half, which finds leverage points and rare levels that the fit has given up.
    """
    n, p = batch.problem.X.shape
    count, half = len(coefs), (n + p + 1) // 2
    residuals = batch.residuals(coefs)
    sizes = np.abs(residuals)
    close = sizes <= order_statistic(sizes, half)[:, None]
    shares = 0.9 * ((p / half) ** rng.random((count, 1)))
    weights = (close & (rng.random((count, n), np.float32) < shares)).astype(float)
    pulled = np.arange(0, count, 2)
    weights[pulled, _draw_from(~close[pulled], rng)] = 100.0 * n
    return coefs + batch.steps(weights, weights * residuals)


def _chances(problem: ArrayRows) -> Floats | None:
    return None if problem.weights is None else problem.weights / problem.weights.sum()


def _draw_from(allowed: Bools, rng: np.random.Generator) -> Ints:
    """For each row of a mask, the position of a random True (or any position, if it has none)."""
    counts = np.count_nonzero(allowed, axis=1)
    positions = np.append(np.flatnonzero(allowed), 0)
    picks = np.cumsum(counts) - counts + (rng.random(len(counts)) * counts).astype(np.intp)
    return positions[picks] % allowed.shape[1]


def _two_group_projections(Z: Floats, seeds: Floats) -> Floats:
    """The projections of the columns Z that look most like two groups, sought from `seeds`.

    Correlated columns can hide a group that is far from the rest in a narrow direction. In
    whitened columns, each step labels the rows softly by their side of the gap, and regresses the
    labels on the columns: a fixed-point iteration like Hyvarinen's (1999). If a projection has
    mean 0, variance 1 and just two values, the middle of its gap is at half of its skewness.
    """
    centred = Z - Z.mean(axis=1, keepdims=True)
    n = centred.shape[1]
    variances, axes = np.linalg.eigh(centred @ centred.T / n)
    spanned = variances > 1e-12 * variances[-1]
    white = (axes[:, spanned] / np.sqrt(variances[spanned])).T @ centred
    directions = seeds[:8].clip(-30, 30) @ white.T
    for _ in range(12):
        directions /= row_lengths(directions)[:, None]
        t = directions @ white
        labels = np.tanh(t - np.vecdot(t * t, t)[:, None] / (2 * n))
        slopes = 1 - np.vecdot(labels, labels) / n
        directions = labels @ white.T / n - 0.9 * slopes[:, None] * directions
    t = (directions / row_lengths(directions)[:, None]) @ white
    # Kurtosis exceeds squared skewness by at least 1, and by just 1 for two points.
    squares = t * t
    spread_within = np.vecdot(squares, squares) / n - (np.vecdot(squares, t) / n) ** 2
    return t[np.argsort(spread_within)[:3]]


def _standardised(columns: Floats) -> Floats:
    """Columns less their medians, over their MADs, clipped. Those without a MAD are dropped."""
    centred = columns - median(columns)[:, None]
    spread = median(np.abs(centred))
    varies = spread > 0
    return (centred[varies] / spread[varies, None]).clip(-30, 30)
