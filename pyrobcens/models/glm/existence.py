"""Whether the equations have a root and, if they have none, why."""

from __future__ import annotations

from functools import partial

import numpy as np

from pyrobcens.core.linalg import inverse_root
from pyrobcens.core.messages import quoted
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.errors import ConvergenceError, NoEstimateError, TooFewRowsError
from pyrobcens.inference.identification import moved_columns
from pyrobcens.inference.separation import Separation, find_separation
from pyrobcens.models.glm.equations import GLMEquations
from pyrobcens.models.glm.families import Gamma, GLMFamily
from pyrobcens.models.glm.solver import Root, solve_glm

# A separated row's weight vanishes. Beyond this variance of a conditioned coefficient, times the
# mean case weight, that may be what stopped the iteration.
_FLAT = 1e4
# A curvature below this share of the largest is rounding error.
_LEVEL = 1e-13
# Separated rows keep an iteration going for ever, so they are sought once it has taken so long.
_ORDINARY_STEPS = 15


def check_estimable(design: Design, family: GLMFamily) -> None:
    nobs, p = design.sampling.nobs, len(design.names)
    if family.is_free and nobs <= p:
        raise TooFewRowsError(
            f"The model has {p:,} columns and only {nobs:,} observations, which leaves none to "
            "estimate the dispersion."
        )
    sides = row_sides(design, family)
    if sides[0] and (sides == sides[0]).all() and design.basis.constant is not None:
        outcome = "0" if sides[0] < 0 else "a success"
        raise NoEstimateError(
            f"No finite estimate exists: {design.response!r} is {outcome} in every row used."
        )


def row_sides(design: Design, family: GLMFamily) -> np.ndarray:
    return family.sides(design.y, 1.0 if design.trials is None else design.trials)


def is_clear(root: Root, rows: ArrayRows) -> bool:
    """Whether this is a root about which the equations are clearly not flat."""
    T = inverse_root(root.derivative) if root.converged else None
    return T is not None and bool(np.vdot(T, T) * rows.count / len(rows.y) < _FLAT)


def check_curvature(design: Design, root: Root) -> None:
    """Name the coefficients along which an iteration that failed found the equations level."""
    if not (np.isfinite(root.derivative).all() and row_sides(design, root.equations.family).any()):
        return
    values, vectors = np.linalg.eigh(root.derivative)
    if abs(values[0]) < _LEVEL * values[-1]:
        terms = quoted(moved_columns(design, np.asarray(vectors[:, 0], float)))
        raise NoEstimateError(
            f"The outcomes are all but separated: every row that bears on {terms} is predicted "
            "with certainty over a wide range of estimates. Merge or leave out those rows, or take "
            "the logarithm of a skewed predictor."
        )


def maximum(design: Design, rows: ArrayRows, family: GLMFamily) -> Root | Separation:
    """The likelihood's maximum, or the separation whose remaining rows have it.

    A Gamma's coefficients do not depend on its dispersion, which is left as it was given.
    """
    is_free = family.is_free and not isinstance(family, Gamma)
    solve = partial(solve_glm, rows, GLMEquations(family), free_dispersion=is_free)
    root = solve(max_steps=_ORDINARY_STEPS)
    if not is_clear(root, rows) and (found := find_separation(design, row_sides(design, family))):
        return found
    if not root.converged and not (root := solve()).converged:
        check_curvature(design, root)
        raise ConvergenceError(
            "The likelihood did not converge to a maximum. Check the data for wild values, and "
            "that any offset is on the scale of the link, as a log exposure is."
        )
    return root
