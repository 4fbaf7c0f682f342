"""Whether a censored likelihood has a maximum (Silvapulle and Burridge 1986).

It has none if it keeps rising along some ray. Either the ray moves only censored rows, each further
beyond its limit (see `inference.separation`), or one fit agrees with every row, and the scale can
shrink to zero. Both are linear programmes, which ordinary data never needs.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyrobcens.core.arrays import BLOCK_ROWS
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.symmetric import eigenvalues_exceed, solve_positive
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.separation import linear_programme, solve_exactly
from pyrobcens.models.censored.likelihood import END, STATUS, TOP, WIDTH, Likelihood, Squares

# A conditioned column whose typical entry is below this may hold only rounding error.
_LEAST_ENTRY = 1e-3
# Above this eigenvalue of their cosines, columns clearly have full rank.
_FULL_RANK = 1e-9
# A sum of squares is clearly positive above this share of the one that it was computed from, and
# above so many rounding errors of each residual.
_CANCELLATION, _ROUNDING_ERRORS = 1e-4, 100
# What a linear programme leaves unmet of a constraint.
_PROGRAMME_ERROR = 1e-11


def with_clear_maximum(likelihood: Likelihood) -> Likelihood | None:
    """The likelihood, if its exact or its interval rows alone show that it has a maximum.

    The squares that show it for Gaussian rows are kept, and stand in for those rows.
    """
    if exact := likelihood.exact:
        is_gaussian = likelihood.model.has_squares
        squares = Squares.of(exact if is_gaussian else [_some(rows) for rows in exact])
        if _fit_is_inexact(likelihood, squares):
            return replace(likelihood, squares=squares) if is_gaussian else likelihood
    if likelihood.model.is_conditional or Status.INTERVAL not in likelihood.groups:
        return None
    rows = _some(likelihood.groups[Status.INTERVAL])
    # A fit within every interval leaves their middles at most this sum of squares.
    slack = rows.sum(lambda block: block.total(block[WIDTH] ** 2)) / 4
    return likelihood if _fit_is_inexact(likelihood, Squares.of([rows]), slack) else None


def _some(rows: Rows) -> Rows:
    is_small = rows.shape[0] <= BLOCK_ROWS
    return rows if is_small else rows.sample(BLOCK_ROWS, np.random.default_rng(0))


def _fit_is_inexact(likelihood: Likelihood, squares: Squares, slack: float = 0.0) -> bool:
    """Whether some rows clearly have full rank, and a least sum of squares above `slack`."""
    G, cross = squares.gram, squares.cross
    sizes = np.maximum(G.diagonal(), _LEAST_ENTRY**2 * squares.count)
    if not eigenvalues_exceed(G, _FULL_RANK * sizes) or (step := solve_positive(G, cross)) is None:
        return False
    least = squares.total - cross @ step
    rounding = _ROUNDING_ERRORS * likelihood.rounding(squares.centre)
    return bool(least > slack + _CANCELLATION * squares.total + squares.count * rounding**2)


def check_perfect_fit(rows: ArrayRows, *, truncated: bool) -> None:
    """Raise `NoEstimateError` if one fit agrees with every row."""
    status = np.zeros_like(rows[STATUS]) if truncated else rows[STATUS]
    exact = rows.take(np.flatnonzero(status == Status.EXACT.value))
    coef, free = solve_exactly(exact.X, exact.y)
    tolerance = rows.rounding(coef)
    if (np.abs(exact.residuals(coef)) > tolerance * (1 + np.abs(exact.X).max(axis=1))).any():
        return
    # Each end becomes a constraint "room + A u >= 0" on the fit coef + free @ u.
    ends = [(status != Status.EXACT.value, np.sign(status), rows.columns.get(END, rows.y))]
    if TOP in rows.columns:
        ends.append((status == Status.INTERVAL.value, np.full(len(status), -1), rows[TOP]))
    eta, moves = rows.X @ coef, rows.X @ free
    room = np.concatenate([[1.0], *(sign[has] * (eta - end)[has] for has, sign, end in ends)])
    A = np.vstack([np.zeros(free.shape[1]), *((s[:, None] * moves)[has] for has, s, _ in ends)])
    if free.shape[1]:  # maximise the least room, which is the last variable
        cost = np.append(np.zeros(free.shape[1]), -1)
        u = linear_programme(cost, np.column_stack([A, -np.ones(len(A))]), room, None)[:-1]
        room, tolerance = room + A @ u, max(rows.rounding(coef + free @ u), _PROGRAMME_ERROR)
    if room.min() < -tolerance:
        return
    if len(exact.y):
        raise NoEstimateError(
            f"A perfect fit: all {len(exact.y):,} uncensored rows are fitted exactly, and no "
            "censored row contradicts it. The likelihood grows without bound as the scale goes to "
            "zero, so no estimate exists. Use fewer terms or more rows, or check that the response "
            "is not computed from the predictors."
        )
    raise NoEstimateError(
        "The scale is not identified, so no estimate exists: no row is observed exactly, and one "
        "perfect fit lies within every row's bounds. Fix the scale with scale=, or use "
        "narrower or more varied bounds."
    )
