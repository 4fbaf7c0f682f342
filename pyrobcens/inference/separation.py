"""Estimates at infinity: which linear functions of the coefficients are finite, and which not.

A row whose response is known only on one side, such as a censored value or a count of zero, is
fitted ever better as its linear predictor runs off to that side. Rows that can all do so while no
other row moves are *separated* (Albert and Anderson 1984). The likelihood's supremum is then the
maximum for the remaining rows (Geyer 2009), and ``a'b`` is

- finite, if the remaining rows determine it;
- infinite, if what they leave of a is a positive combination of the separated rows, each signed by
  its side, or minus one;
- undetermined otherwise, as a slope within a wholly censored level is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, Ints, take_rows
from pyrobcens.core.basis import Basis
from pyrobcens.core.linalg import triangular_factor
from pyrobcens.core.matrix import Matrix, matrix_of
from pyrobcens.core.messages import in_rows, listed, quoted
from pyrobcens.data.design import Design, Predictors
from pyrobcens.errors import ConvergenceError, NoEstimateError
from pyrobcens.inference.identification import moved_columns

# A sum is zero if it is less than this share of its terms, or a unit row times a unit direction.
_ZERO = 1e-9
# Singular values below this share of the largest are zero.
_RANK = 1e-11
# A linear programme's answer is clearly not zero above the first. It may miss a constraint by the
# second, and rows that it misses by more than the third are added to it, so many at a time.
_CLEAR, _FEASIBLE, _VIOLATED, _PROGRAMME_ROWS = 1e-6, 1e-10, 1e-12, 400
# A number with more distinct values than this has no levels to name.
_MOST_LEVELS = 20


@dataclass(frozen=True, eq=False)
class FreeDirections:
    """What the remaining rows leave open of one equation's coefficients, in the user's units.

    Attributes
    ----------
    kept : array of int
        Columns that have full rank on the remaining rows.
    directions : array
        One for each other column, as columns: changes of the coefficients that move no such row,
        and some separated row by one.
    rays : array
        For each distinct separated row, how far outwards each direction moves it.
    """

    kept: Ints
    directions: Floats
    rays: Floats

    def limits(self, functions: Floats) -> Floats:
        """For each row a: 0 if ``a'b`` is finite, and otherwise its value: -inf, inf or NaN."""
        moves = _product(functions, self.directions)
        limits, pending = np.zeros(len(moves)), np.flatnonzero(moves.any(axis=1))
        limits[pending] = np.nan
        for sign in (1, -1):
            limits[pending[_in_cone(sign * _unit_rows(moves[pending]), self.rays)]] = sign * np.inf
        return limits


@dataclass(frozen=True, eq=False)
class Separation:
    """The separated `rows`, the design of the others, and what those leave open.

    `free` has an entry for the linear predictor, and then one for any scale formula, whose
    coefficients can be undetermined but not infinite. `ignored` marks those of the `rows` that a
    robust fit gives no weight, and that would otherwise prevent the separation.
    """

    rows: Bools
    remainder: Design
    free: tuple[FreeDirections, ...]
    ignored: Bools | None = None

    def describe(self, design: Design) -> str:
        """Say which levels or terms single out the separated rows."""
        heeded = self.rows if self.ignored is None else self.rows & ~self.ignored
        rows, but = in_rows(design.index, heeded), _but_for(design, self.ignored)
        if levels := _levels_within(design, self.rows):
            if design.censoring is not None:
                return f"Every row with {listed(levels)} is censored on one side ({rows})"
            outcomes = f"{_outcomes(design, heeded)} ({rows})"
            return f"The rows with {listed(levels)} are separated, with {outcomes}{but}"
        terms = quoted(np.array(design.names)[self.free[0].directions.any(axis=1)].tolist())
        return f"A combination of {terms} separates {_described(design, heeded)} from the rest{but}"


def find_separation(design: Design, sides: Any, ignored: Bools | None = None) -> Separation | None:
    """The separation of these rows, or of all but the `ignored` ones, if there is any.

    `sides` is -1 for a row whose likelihood keeps rising as its linear predictor falls, 1 for one
    whose likelihood keeps rising with it, and 0 for the others.
    """
    Z = design.basis.matrix(design.X)
    heeded = Z if ignored is None else matrix_of(Z.X * ~ignored[:, None])
    direction, progress = _separating_direction(heeded, sides)
    separated = left_out = progress > 0
    if not separated.any():
        return None
    if ignored is not None:  # those that the other rows cannot place go with the separated ones
        moves = np.abs(Z.times(_null_space(heeded, ~separated).T)).sum(axis=0)
        unplaced = ignored & (moves > _ZERO * Z.row_lengths())
        left_out, ignored = separated | unplaced, unplaced & (sides * Z.times(direction) <= 0)
    remaining = np.flatnonzero(~left_out)
    if not design.X[remaining].any():
        raise _nothing_left(design, direction, left_out, ignored)
    remainder = design.take(remaining, drop_lost=True)
    location, *scale = (
        _free_directions(whole, part, remaining)
        for whole, part in zip(design.predictors, remainder.predictors, strict=True)
    )
    if not location.directions.size:  # the rows only came within rounding error of separation
        return None
    # On one slice through their cone, the rays that bound it are also the furthest apart.
    rays = _product(design.X[separated], location.directions)
    rays *= (sides[separated] / progress[separated])[:, None]
    location = replace(location, rays=np.unique(rays, axis=0))
    return Separation(left_out, remainder, (location, *scale), ignored)


def conditioned_changes(basis: Basis, changes: Floats) -> Floats:
    """Changes in the user's coefficients, as columns, as changes in the conditioned ones."""
    spread = basis.spread[:, None]
    return np.asarray(np.linalg.solve(basis.jacobian * spread, changes * spread), float)


def solve_exactly(X: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A solution of ``X b = y`` if there is one, and an orthonormal basis of X's null space."""
    shrink = 1 / (1 + np.abs(X).max(axis=1))  # so that a far row cannot hide the others' rank
    R = triangular_factor(np.column_stack([X, y]), shrink)
    U, sizes, Vt = np.linalg.svd(R[:-1, :-1])
    rank = int((sizes > _RANK * sizes[0]).sum())
    return Vt[:rank].T @ (R[:-1, -1] @ U[:, :rank] / sizes[:rank]), Vt[rank:].T


def linear_programme(cost: Floats, A: Floats, room: Floats, bound: float | None) -> Floats:
    """Minimise ``cost'u`` subject to ``room + A u >= 0`` and ``|u| <= bound``.

    Rows of A are added only as they are violated.
    """
    from scipy.optimize import linprog

    active = np.zeros(len(A), bool)
    active[:: len(A) // _PROGRAMME_ROWS + 1] = True
    bounds, options = (bound and -bound, bound), {"primal_feasibility_tolerance": _FEASIBLE}
    while True:
        result = linprog(cost, -A[active], room[active], bounds=bounds, options=options)
        if not result.success:
            raise ConvergenceError(f"Could not tell whether an estimate exists: {result.message}")
        shortfall = np.where(active, 0, room + A @ result.x)
        worst = np.argsort(shortfall)[:_PROGRAMME_ROWS]
        worst = worst[shortfall[worst] < -_VIOLATED]
        if not len(worst):
            return result.x
        active[worst] = True


def _null_space(Z: Matrix, rows: Bools) -> Floats:
    """Orthonormal directions that move none of these rows, of which no far one hides the others."""
    own = Z.take(np.flatnonzero(rows))
    return own.null_space(1 / (1 + own.largest_entries()), _RANK)


def _separating_direction(Z: Matrix, sides: Any) -> tuple[Floats, Floats]:
    """A direction that separates as many rows as any can, and how far outwards it moves each."""
    free = _null_space(Z, sides == 0)
    moves = (Z.times(free.T) * sides).T
    moves[np.abs(moves) < _ZERO * Z.row_lengths()[:, None]] = 0
    (movable,) = moves.any(axis=1).nonzero()
    A, direction = _unit_rows(moves[movable]), np.zeros(free.shape[1])
    still = np.ones(len(A), bool)
    while still.any():
        u = linear_programme(-A[still].sum(axis=0), A, np.zeros(len(A)), 1.0)
        gain = A @ u
        if gain[still].max() < _CLEAR:
            break
        direction, still = direction + u, still & (gain < _ZERO)
    progress = np.zeros(len(sides))
    progress[movable[~still]] = moves[movable[~still]] @ direction
    return free @ direction, progress


def _free_directions(whole: Predictors, part: Predictors, rows: Ints) -> FreeDirections:
    """Each column that `rows` make redundant, less the combination of `part` that it equals."""
    X, basis, is_kept = take_rows(whole.X, rows), part.basis, np.isin(whole.names, part.names)
    kept, redundant = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    directions = np.eye(X.shape[1])[:, redundant]
    for direction, j in zip(directions.T, redundant, strict=True):
        if not X[:, j].any():
            continue
        # Rounding in a slope that should be zero would be magnified in the intercept, so the
        # columns that take part are found first, and the combination is solved on those alone.
        shares = basis.jacobian @ np.linalg.lstsq(basis.columns(part.X), X[:, j])[0] / basis.y_unit
        spread = np.ptp(X[:, j]) or abs(X[0, j])
        takes_part = np.abs(shares) * basis.spread > _CLEAR * spread
        used = kept[takes_part if basis.constant is None else takes_part | (basis.constant != 0)]
        length = np.linalg.norm(X[:, used], axis=0)
        shares = np.linalg.lstsq(X[:, used] / length, X[:, j])[0]
        direction[used] = -shares / length * (np.abs(shares) > _ZERO * np.linalg.norm(X[:, j]))
    # Each direction moves some row by one, so that none is lost beside another.
    directions /= np.abs(whole.X @ directions).max(axis=0)
    return FreeDirections(kept, directions, np.zeros((0, len(redundant))))


def _in_cone(points: Floats, rays: Floats) -> Bools:
    """Which unit rows are non-negative combinations of the rays.

    One non-negative least squares settles many rows: by the rays that it uses if it succeeds, and
    by its residual, which parts them from the cone, if not (Farkas's lemma).
    """
    from scipy.optimize import nnls

    inside, pending = np.zeros(len(points), bool), np.arange(len(points) if len(rays) else 0)
    while len(pending):
        shares, distance = nnls(rays.T, points[pending[0]])
        if distance > _CLEAR:
            residual = points[pending[0]] - shares @ rays
            settled = points[pending] @ residual > _CLEAR * distance
        else:
            used = _unit_rows(rays[shares > 0])
            shares = np.linalg.lstsq(used.T, points[pending].T)[0].T.clip(0)
            settled = np.linalg.norm(points[pending] - shares @ used, axis=1) <= _CLEAR
            inside[pending[settled]] = inside[pending[0]] = True
        pending = pending[1:][~settled[1:]]
    return inside


def _product(A: Floats, B: Floats) -> Floats:
    """``A @ B``, with exact zeros where the terms cancel."""
    involved = B.any(axis=1)
    A, B = A[:, involved], B[involved]
    product = A @ B
    return np.where(np.abs(product) > _ZERO * (np.abs(A) @ np.abs(B)), product, 0.0)


def _unit_rows(A: Floats) -> Floats:
    return A / np.linalg.norm(A, axis=1, keepdims=True)


def _nothing_left(
    design: Design, direction: Floats, rows: Bools, ignored: Bools | None
) -> NoEstimateError:
    cause = (
        f"No finite estimate exists: a combination of {quoted(moved_columns(design, direction))}"
    )
    if design.censoring is None and rows.all():
        other = "" if ignored is None else " If those rows are right, use glm."
        return NoEstimateError(
            f"{cause} separates the outcomes completely, and predicts {design.response!r} in every "
            f"row{_but_for(design, ignored)}. Drop one of those terms, or add rows.{other}"
        )
    return NoEstimateError(
        f"{cause} separates {_described(design, rows)} from the rest, and leaves nothing else to "
        "estimate. Drop one of those terms, or add observed rows."
    )


def _but_for(design: Design, ignored: Bools | None) -> str:
    if ignored is None or not ignored.any():
        return ""
    return f" but for {in_rows(design.index, ignored)}, to which the robust fit gives no weight"


def _described(design: Design, rows: Bools) -> str:
    kind = "censored rows" if design.censoring else f"rows with {_outcomes(design, rows)}"
    return f"{kind} ({in_rows(design.index, rows)})"


def _outcomes(design: Design, rows: Bools) -> str:
    """What separated counts have in common."""
    zero = design.y[rows] == 0
    if zero.all():
        return "only zeros"
    return "only zeros or only successes" if zero.any() else "only successes"


def _levels_within(design: Design, rows: Bools) -> list[str]:
    """The levels, or else the cells of two factors, all of whose rows are among these."""
    factors = [
        (name, column.as_factor())
        for name, column in design.variables.items()
        if column.kind == "factor" or len(np.unique(column.values)) <= _MOST_LEVELS
    ]
    factors.sort(key=lambda named: len(named[1].levels))  # the coarsest explanation first
    found, unexplained = [], rows.copy()
    for size in (1, 2):
        for chosen in combinations(factors, size):
            shape = [len(factor.levels) for _, factor in chosen]
            cells = np.ravel_multi_index([factor.values for _, factor in chosen], shape)
            within = np.setdiff1d(cells[unexplained], cells[~rows])
            unexplained &= ~np.isin(cells, within)
            for cell in zip(*np.unravel_index(within, shape), strict=True):
                pairs = zip(chosen, cell, strict=True)
                found.append(" and ".join(f"{name} = {f.levels[k]!r}" for (name, f), k in pairs))
            if not unexplained.any():
                return found
    return []
