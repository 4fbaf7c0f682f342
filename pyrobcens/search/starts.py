"""Where a search begins: fits to small subsets, to half-samples, and near a fit already found."""

from itertools import chain, combinations

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.matrix import DummyMatrix
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.batch import Batch, row_lengths

#: A row whose cosine with a direction is below this does not move when the fit does.
NEGLIGIBLE = 1e-8
# The principal components at each end whose halves are tried.
_COMPONENTS = 3
#: In median absolute deviations. Clipping keeps one gross value from deciding a projection.
CLIP = 30.0
# Projection pursuit takes so many damped steps from so many directions, and keeps the best few.
_PURSUIT_STEPS, _PURSUIT_DAMPING, _PURSUED, _PROJECTIONS = 12, 0.9, 8, 3
# A direction with a smaller share of the largest variance has only rounding error.
_NULL_EIGENVALUE = 1e-12
# A neighbour keeps at most this share of the close half, or it would be its parent again.
_MOST_KEPT = 0.9
# A row with so many times the weight of all the others is fitted almost exactly.
_PULL = 100.0
# A response with a smaller share of one value is too far from an exact fit, even in a sample.
_TIED_SHARE = 0.25
# Subsets with a row of every level give the most varied starts, but cost the cube of the levels.
_MOST_LEVELS = 100


def elemental_starts(rows: ArrayRows, count: int, rng: np.random.Generator) -> Floats:
    """Exact fits to `count` random non-singular subsets of p rows, drawn by case weight.

    Each subset grows one row at a time, by a row drawn from those independent of the rows it has
    (Koller and Stahel 2017), so rare factor levels cost no retries. `free` spans the directions
    in which a fit can still move without leaving its rows.
    """
    if isinstance(rows.matrix, DummyMatrix) and len(rows.matrix.dummies) > _MOST_LEVELS:
        return _starts_within_levels(rows, rows.matrix, count, rng)
    n, p = rows.shape
    lengths = row_lengths(rows.X)
    X, y = np.divide(rows.X, lengths[:, None], order="C"), rows.y / lengths
    coefs = np.zeros((count, p))
    free = np.tile(rng.standard_normal((p, 1, p)), (1, count, 1))
    chances = None if rows.weights is None else rows.weights / rows.count
    for drawn in rng.choice(n, (p, count), p=chances):
        direction, free = free[0], free[1:]
        direction /= row_lengths(direction)[:, None]
        dependent = np.flatnonzero(np.abs(np.vecdot(X[drawn], direction)) < NEGLIGIBLE)
        if len(dependent):
            drawn[dependent] = _draw(rows, np.abs(direction[dependent] @ X.T) >= NEGLIGIBLE, rng)
        x = X[drawn]
        pivot = np.vecdot(x, direction)
        direction /= np.where(np.abs(pivot) < NEGLIGIBLE, np.inf, pivot)[:, None]
        coefs += (y[drawn] - np.vecdot(x, coefs))[:, None] * direction
        free -= np.einsum("jkp,kp->jk", free, x)[..., None] * direction
    return coefs


def _starts_within_levels(
    rows: ArrayRows, matrix: DummyMatrix, count: int, rng: np.random.Generator
) -> Floats:
    """Elemental fits to differences within a wide factor's levels, with each level at its median.

    A subset with any one row of each of so many levels would hardly ever be clean.
    """
    every = np.arange(len(rows.y))
    keys = matrix.keys(every, rng.random(len(every)))
    X, shares = matrix.within(every, keys)
    differences = ArrayRows(X, rows.y - shares * rows.y[keys[matrix.codes]], rows.weights)
    slopes = elemental_starts(differences, count, rng)
    own = np.flatnonzero(matrix.loadings)
    places = (rows.y[own] - slopes @ matrix.dense[own].T) / matrix.loadings[own]
    codes = np.broadcast_to(matrix.codes[own], places.shape)
    sizes = np.bincount(matrix.codes[own], minlength=len(keys))
    middles = np.lexsort((places, codes))[:, np.cumsum(sizes) - sizes // 2 - 1]
    return matrix.joined(np.take_along_axis(places, middles, axis=1), slopes)


def all_elemental_starts(rows: ArrayRows) -> Floats:
    """Exact fits to every non-singular subset of p rows."""
    n, p = rows.shape
    subsets = np.fromiter(chain.from_iterable(combinations(range(n), p)), np.intp).reshape(-1, p)
    systems = rows.X[subsets]
    solvable = np.linalg.slogdet(systems)[0] != 0
    return np.linalg.solve(systems[solvable], rows.y[subsets[solvable], None])[..., 0]


def constant_of(rows: ArrayRows) -> Floats | None:
    """The direction that adds one to every fitted value, before any precision weights."""
    return rows.constant if rows.basis is None else rows.basis.conditioned_constant


def tied_start(rows: ArrayRows, share: float = _TIED_SHARE) -> Floats:
    """The constant fit to the commonest response if it has this `share`, or else no fit.

    Such ties can make an exact fit, whose basin is too narrow for other starts to find.
    """
    constant, start = constant_of(rows), np.zeros((1, rows.shape[1]))
    if constant is None:
        return start[: int(rows.total(rows.y == 0) >= share * rows.count)]
    # Precision weights multiply both sides, and single precision hides their rounding.
    values = rows.y / (rows.X @ constant)
    rough = values.astype(np.float32)
    order = rough.argsort()
    runs = np.append(0, np.cumsum(np.diff(rough[order]) != 0))
    totals = np.bincount(runs, None if rows.weights is None else rows.weights[order])
    tied = order[runs == totals.argmax()]
    start += values[tied[len(tied) // 2]] * constant
    return start[: int(totals.max() >= share * rows.count)]


def half_sample_starts(batch: Batch) -> Floats:
    """Least-squares fits to halves of the observations, chosen without chance.

    A random subset of many rows is rarely free of outliers, but outliers that act together lie
    to one side in some direction. The halves are the rows nearest the centre, and the lowest and
    the highest along y, the projections of (X, y) most like two groups, its first and last
    principal components, and each column. Compare Hubert, Rousseeuw and Verdonck (2012).
    """
    rows = batch.rows
    X = rows.matrix.dense if isinstance(rows.matrix, DummyMatrix) else rows.X
    Z = _standardised(batch, np.vstack([rows.y, X.T]))
    sides = projections(rows, Z, rows.y)
    halves = _lower_halves(batch, np.vstack([np.einsum("jn,jn->n", Z, Z), sides, -sides]))
    return batch.steps(halves, halves * rows.y)


def projections(rows: ArrayRows, Z: Floats, first: Floats) -> Floats:
    """The directions in which a group may lie aside, each as a value for every row.

    They are `first`, which stands for the first of the standardised columns Z; the principal
    components at both ends; the other columns; and the projections most like two groups.
    """
    components = np.linalg.eigh(rows.weighted(Z) @ Z.T)[1].T
    if len(components) > 2 * _COMPONENTS:
        components = components[[end for j in range(_COMPONENTS) for end in (~j, j)]]
    sides = np.vstack([first, components @ Z, Z[1:]])
    if len(Z) > 2 * _COMPONENTS:
        sides = np.vstack([sides, _two_group_projections(rows, Z, sides)])
    return sides


def split_starts(batch: Batch, coef: Floats) -> Floats:
    """Least-squares fits to parts of the rows that may lead to another optimum than `coef`.

    A fit that runs between two groups has one in the half below it and one in the half above. A
    fit that follows one group has the other in its far half. The half that is central in X lets
    go of leverage points, and all rows together take them in.
    """
    residuals = batch.residuals(coef[None])
    lengths = row_lengths(batch.rows.X)
    scores = np.vstack([residuals, -residuals, -np.abs(residuals), lengths, np.zeros_like(lengths)])
    parts = _lower_halves(batch, scores)
    return coef + batch.steps(parts, parts * residuals)


def neighbour_starts(batch: Batch, coefs: Floats, rng: np.random.Generator) -> Floats:
    """A random start near each of `coefs`.

    It is the least-squares fit to a random part of the half that lies closest, which frees the
    fit of leverage points that hold it. Every other start is also made to pass through a row of
    the far half, which finds leverage points and rare levels that the fit has given up.
    """
    rows, count = batch.rows, len(coefs)
    n, p = rows.shape
    residuals = batch.residuals(coefs)
    close = _lower_halves(batch, np.abs(residuals))
    weights = random_parts(close, p, rng)
    pulled = np.arange(0, count, 2)
    weights[pulled, _draw(rows, close[pulled] == 0, rng)] = _PULL * n
    return coefs + batch.steps(weights, weights * residuals)


def random_parts(halves: Floats, p: int, rng: np.random.Generator) -> Floats:
    """A random part of each half, whose size is log-uniform from about p rows to nearly all."""
    count, n = halves.shape
    shares = _MOST_KEPT * (2 * p / (n + p)) ** rng.random((count, 1))
    return halves * (rng.random((count, n), np.float32) < shares)


def _lower_halves(batch: Batch, scores: Floats) -> Floats:
    """For each row of scores, 1 for the (n + p + 1) / 2 observations that score least."""
    n, p = batch.rows.shape
    return (scores <= batch.quantile(scores, min((n + p + 1) // 2 / n, 1))[:, None]).astype(float)


def _draw(rows: ArrayRows, allowed: Bools, rng: np.random.Generator) -> Ints:
    """For each row of a mask, the position of a True drawn by case weight (any, if it has none)."""
    cumulative = rows.weighted(allowed).cumsum(axis=1, dtype=np.float32)
    marks = rng.random((len(allowed), 1), np.float32) * cumulative[:, -1:]
    return (cumulative > marks).argmax(axis=1)


def _two_group_projections(rows: ArrayRows, Z: Floats, seeds: Floats) -> Floats:
    """The projections of the columns Z that look most like two groups, sought from `seeds`.

    Correlated columns can hide a group that is far from the rest in a narrow direction. In
    whitened columns, each step labels the rows softly by their side of the gap, and regresses the
    labels on the columns: a fixed-point iteration like Hyvarinen's (1999). If a projection has
    mean 0, variance 1 and just two values, the middle of its gap is at half of its skewness.
    """
    shares = rows.weighted(np.full(Z.shape[1], 1 / rows.count))
    centred = Z - (Z @ shares)[:, None]
    variances, axes = np.linalg.eigh(centred * shares @ centred.T)
    spanned = variances > _NULL_EIGENVALUE * variances[-1]
    white = (axes[:, spanned] / np.sqrt(variances[spanned])).T @ centred
    regression = (white * shares).T
    directions = seeds[:_PURSUED].clip(-CLIP, CLIP) @ regression
    for _ in range(_PURSUIT_STEPS):
        directions /= row_lengths(directions)[:, None]
        t = directions @ white
        labels = np.tanh(t - (t * t * t @ shares)[:, None] / 2)
        slopes = 1 - labels * labels @ shares
        directions = labels @ regression - _PURSUIT_DAMPING * slopes[:, None] * directions
    t = (directions / row_lengths(directions)[:, None]) @ white
    # Kurtosis exceeds squared skewness by at least 1, and by just 1 for two points.
    squares = t * t
    spread_within = squares * squares @ shares - (squares * t @ shares) ** 2
    return t[np.argsort(spread_within)[:_PROJECTIONS]]


def _standardised(batch: Batch, columns: Floats) -> Floats:
    """Columns less their medians, over their MADs, clipped. Those without a MAD are dropped."""
    centred = columns - batch.quantile(columns, 0.5)[:, None]
    spread = batch.quantile(np.abs(centred), 0.5)
    varies = spread > 0
    return (centred[varies] / spread[varies, None]).clip(-CLIP, CLIP)
