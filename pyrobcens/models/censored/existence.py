"""Whether a censored likelihood has a maximum (Silvapulle and Burridge 1986).

It has none if it keeps rising along some ray. Either the ray moves only censored rows, each further
beyond its limit (separation), or one plane agrees with every row, and the scale can shrink to zero.
Both are linear programmes, which ordinary data never needs: see `clearly_exists`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.conditioning import Basis
from pyrobcens.core.linalg import triangular_factor
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import ConvergenceError, NoEstimateError
from pyrobcens.models.censored.likelihood import Part, Squares

_ZERO = 1e-9  # in a unit row times a unit direction
_LP_ROWS = 400


@dataclass(eq=False)
class Separation(NoEstimateError):
    """Moving the coefficients along `direction` raises the likelihood of `rows` and no other."""

    direction: Floats
    rows: Ints


def clearly_exists(squares: Squares, basis: Basis, slack: float = 0.0) -> bool:
    """Whether some exact or interval rows alone have full rank and fit no plane.

    A plane through every interval would leave their middles a sum of squares of at most `slack`.
    """
    length = np.sqrt(squares.gram.diagonal())
    length = np.maximum(length, 1e-3 * np.sqrt(squares.count))  # less may be only rounding error
    values, vectors = np.linalg.eigh(squares.gram / length / length[:, None])
    if values[0] <= 1e-9:
        return False
    least = squares.total - (squares.cross / length @ vectors) ** 2 @ (1 / values)
    doubt = 1e-4 * squares.total + squares.count * (100 * basis.rounding(squares.centre)) ** 2
    return bool(least > slack + doubt)


def check_existence(parts: Sequence[Part], basis: Basis, *, free_scale: bool) -> None:
    """Raise `Separation` or `NoEstimateError` unless a maximum exists."""
    one_sided = [part for part in parts if part.status in (Status.LEFT, Status.RIGHT)]
    p = parts[0].X.shape[1]
    pinned = [part.X for part in parts if part.status in (Status.EXACT, Status.INTERVAL)]
    _, free = _solve(np.vstack([np.zeros((0, p)), *pinned]), None)
    if free.shape[1] and one_sided:
        _check_separation(one_sided, free)
    if free_scale:
        _check_perfect_fit(parts, basis)


def _check_separation(parts: Sequence[Part], free: Floats) -> None:
    A = np.vstack([_outward(part) * _unit_rows(part.X) @ free for part in parts])
    A[np.abs(A) < _ZERO] = 0
    moved = A.any(axis=1)
    A, rows = _unit_rows(A[moved]), np.concatenate([part.rows for part in parts])[moved]
    u = _programme(-A.sum(axis=0), A, np.zeros(len(A)), (-1, 1))
    gain = A @ u
    if gain.max(initial=0) > 1e-6:
        raise Separation(free @ u, rows[gain > _ZERO])


def _check_perfect_fit(parts: Sequence[Part], basis: Basis) -> None:
    exact = [part for part in parts if part.status is Status.EXACT]
    X = np.vstack([parts[0].X[:0], *(part.X for part in exact)])
    y = np.concatenate([np.zeros(0), *(part.y for part in exact)])
    coef, free = _solve(X, y)
    tolerance = basis.rounding(coef)
    if (np.abs(y - X @ coef) > tolerance * (1 + np.abs(X).max(axis=1))).any():
        return
    # Each bound becomes a constraint "room + A u >= 0" on the plane coef + free @ u.
    rooms, slopes = [np.ones(1)], [np.zeros((1, free.shape[1]))]
    for part in parts:
        ends = [(1, part.y), (-1, part.span.top)] if part.span else [(_outward(part), part.y)]
        for sign, end in [] if part.status is Status.EXACT else ends:
            rooms.append(sign * (part.X @ coef - end))
            slopes.append(sign * part.X @ free)
    room, A = np.concatenate(rooms), np.vstack(slopes)
    if free.shape[1]:  # maximise the least room, which is the last variable
        cost = np.append(np.zeros(free.shape[1]), -1)
        u = _programme(cost, np.column_stack([A, -np.ones(len(A))]), room, (None, None))[:-1]
        room, tolerance = room + A @ u, max(basis.rounding(coef + free @ u), 1e-11)
    if room.min() < -tolerance:
        return
    if exact:
        raise NoEstimateError(
            f"A perfect fit: all {len(y):,} uncensored rows lie on one plane, and no censored row "
            "contradicts it. The likelihood grows without bound as the scale goes to zero, so no "
            "estimate exists. Use fewer terms or more rows, or check that the response is not "
            "computed from the predictors."
        )
    raise NoEstimateError(
        "The scale is not identified, so no estimate exists: no row is observed exactly, and one "
        "plane fits perfectly within every row's bounds. Fix the scale with scale=, or use "
        "narrower or more varied bounds."
    )


def _outward(part: Part) -> int:
    """The sign of a change in eta that takes these censored rows further beyond their limits."""
    return 1 if part.status is Status.RIGHT else -1


def _unit_rows(A: Floats) -> Floats:
    return A / np.maximum(np.linalg.norm(A, axis=1, keepdims=True), 1e-300)


def _solve(X: Floats, y: Floats | None) -> tuple[Floats, Floats]:
    """A solution of ``X b = y`` if there is one, and an orthonormal basis of X's null space."""
    shrink = 1 / (1 + np.abs(X).max(axis=1))  # so that a far row cannot hide the others' rank
    R = triangular_factor(np.column_stack([X, np.zeros(len(X)) if y is None else y]), shrink)
    U, sizes, Vt = np.linalg.svd(R[:-1, :-1])
    rank = int((sizes > 1e-11 * sizes[0]).sum())
    return Vt[:rank].T @ (R[:-1, -1] @ U[:, :rank] / sizes[:rank]), Vt[rank:].T


def _programme(cost: Floats, A: Floats, room: Floats, bounds: Any) -> Floats:
    """Minimise ``cost'u`` subject to ``room + A u >= 0``, adding rows only as they are violated."""
    from scipy.optimize import linprog

    active = np.zeros(len(A), bool)
    active[:: len(A) // _LP_ROWS + 1] = True
    options = {"primal_feasibility_tolerance": 1e-10}
    while True:
        result = linprog(cost, -A[active], room[active], bounds=bounds, options=options)
        if not result.success:
            raise ConvergenceError(f"Could not tell whether an estimate exists: {result.message}")
        shortfall = np.where(active, 0, room + A @ result.x)
        worst = np.argsort(shortfall)[:_LP_ROWS]
        worst = worst[shortfall[worst] < -1e-12]
        if not len(worst):
            return result.x
        active[worst] = True
