"""Which coefficients the rows that carry a fit leave undetermined, or barely determined."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import free_directions
from pyrobcens.core.messages import listed, quoted
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design, Predictors
from pyrobcens.errors import DataWarning, warn

# Beyond this many scales a row is rejected by the default bisquare, and by any stricter loss.
_REJECTED = 4.685
# A sandwich needs a few residuals in a level to say anything about that level's variance.
_FEW_ROWS = 3
# A direction changes a coefficient if it does so by this share of its largest change.
_MOVED = 1e-3
# So many rows for each column nearly always have full rank, which settles it for all.
_ROWS_PER_COLUMN = 200


def check_levels(design: Design, residuals: Floats, scale: float) -> tuple[str, ...]:
    """Warn of each level that has broken down on its own, and return a note on thin ones.

    A level's coefficient rests on that level's rows alone, so half of those, however few, are
    enough to carry it away (Koller and Stahel 2017).
    """
    return check_levels_by(design, lambda _: residuals, scale)


def check_levels_by(
    design: Design, residuals_of: Callable[[Design], Floats], scale: float
) -> tuple[str, ...]:
    """As `check_levels`, from a function that gives the residuals of each part of the design."""

    def counts(part: Design) -> tuple[tuple[Any, Any], ...]:
        rejected = np.flatnonzero(np.abs(residuals_of(part)) > _REJECTED * scale)
        weights = part.sampling.frequencies
        own = None if weights is None else weights[rejected]
        return tuple(
            (
                np.bincount(codes, weights, len(labels)),
                np.bincount(codes[rejected], own, len(labels)),
            )
            for _, labels, codes in part.factors
        )

    if not design.factors:
        return ()
    broken, thin = list[str](), list[str]()
    for (name, labels, _), (sizes, lost) in zip(design.factors, design.sum(counts), strict=True):
        for k in np.flatnonzero((sizes > 0) & (2 * lost >= sizes)):
            broken.append(f"{name} = {labels[k]!r} ({lost[k]:,.10g} of {sizes[k]:,.10g})")
        for k in np.flatnonzero((sizes > 0) & (sizes - lost < _FEW_ROWS)):
            thin.append(f"{name} = {labels[k]!r}")
    notes = []
    if broken:
        notes.append(
            f"Half or more of the rows are outliers where {listed(broken)}. The fit cannot tell "
            "which rows of such a level are the good ones, so its coefficient may be wrong."
        )
        warn(notes[0], DataWarning)
    if thin:
        notes.append(
            f"Fewer than {_FEW_ROWS} rows carry the fit where {listed(thin)}. Such a level's "
            "coefficient is not robust."
        )
    return tuple(notes)


def moved_columns(predictors: Predictors, direction: Floats) -> list[str]:
    """The columns whose coefficients a conditioned direction changes."""
    size = np.abs(predictors.basis.jacobian @ direction) * predictors.basis.spread
    names = np.array(predictors.names)
    slopes = np.where(names == "Intercept", 0, size)
    return names[size > _MOVED * (slopes.max() or size.max())].tolist()


def undetermined(design: Design, X: Floats, weights: Floats) -> str:
    """The coefficients that the rows with weight leave free, in quotes; empty if there are none."""
    rows, stride = ArrayRows(X, weights, weights), len(X) // (_ROWS_PER_COLUMN * X.shape[1]) | 1
    if stride > 1 and not free_directions(rows.take(slice(None, None, stride))).size:
        return ""
    free = free_directions(rows).T
    return quoted(dict.fromkeys(name for d in free for name in moved_columns(design, d)))
