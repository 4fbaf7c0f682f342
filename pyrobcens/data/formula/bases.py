"""Centring, polynomials and splines: transforms that remember the data of the fit."""

from __future__ import annotations

from typing import Any

import formulaic
import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.data.columns import Column
from pyrobcens.data.formula.factors import Memory
from pyrobcens.data.formula.operators import Value, as_list, numbers
from pyrobcens.data.size import check_memory

_CUBIC = 3
_GLANCE = 100  # so many rows usually show enough distinct values


def scale(
    memory: Memory, x: Column, center: Value = True, scale: Value = True, ddof: int = 1
) -> Column:
    """``(x - center) / scale``, by default with the mean and the standard deviation."""
    values = numbers(x)
    if not memory:
        seen = values[np.isfinite(values)]
        shift = memory["center"] = seen.mean() if center is True else float(center)
        spread = np.sqrt(((seen - shift) ** 2).sum() / (len(seen) - ddof))
        memory["scale"] = spread if scale is True else 1.0 if scale is False else float(scale)
    return Column((values - memory["center"]) / memory["scale"])


def by_formulaic(
    name: str, memory: Memory, x: Column, *arguments: Value, **options: Value
) -> Column:
    """One of formulaic's bases. Its ``ModelSpec`` holds what it learnt."""
    values = numbers(x)
    seen = np.isfinite(values)
    data = pd.DataFrame({"x": values[seen]})
    context = {"arguments": arguments, "options": options}
    spec = memory.get("spec", f"0 + {name}(x, *arguments, **options)")
    basis = formulaic.model_matrix(spec, data, context=context, output="numpy", na_action="ignore")
    memory.setdefault("spec", basis.model_spec)
    names = memory["spec"].column_names
    matrix = np.full((len(values), len(names)), np.nan, order="F")
    matrix[seen] = basis
    return Column(matrix, "matrix", tuple(name.rpartition("[")[2][:-1] for name in names))


def poly(memory: Memory, x: Column, degree: int = 1, raw: bool = False) -> Column:
    """The powers of x or, unless `raw`, polynomials that are orthonormal over the data.

    These follow Forsythe's (1957) recurrence, ``b[k] P[k+1] = (x - a[k]) P[k] - b[k-1] P[k-1]``.
    """
    values = numbers(x)
    if isinstance(degree, Column) or degree < 1 or degree != int(degree):
        raise ValueError("poly() takes one variable and a whole degree, as in poly(x, 2)")
    check_memory(len(values), degree := int(degree))
    if raw:
        return _matrix(np.array([values**power for power in range(1, degree + 1)]).T)
    seen = np.isfinite(values)
    rows = slice(None) if seen.all() else seen
    if not memory and len(pd.unique(values[rows][:_GLANCE])) <= degree >= len(
        pd.unique(values[rows])
    ):
        raise ValueError("the degree must be less than the number of distinct values")
    P = np.empty((degree + 2, len(values)))
    P[0], P[1], b = 0, memory.setdefault("constant", max(seen.sum(), 1) ** -0.5), 0.0
    for k in range(1, degree + 1):
        a = memory.setdefault(f"a{k}", float((values * P[k])[rows] @ P[k][rows]))
        following = (values - a) * P[k] - b * P[k - 1]
        b = memory.setdefault(f"b{k}", np.linalg.norm(following[rows]))
        P[k + 1] = following / b
    return _matrix(P[2:].T)


def bs(
    memory: Memory,
    x: Column,
    df: int | None = None,
    knots: Value = None,
    degree: int = _CUBIC,
    intercept: bool = False,
    Boundary_knots: Value = (None, None),
    **options: Any,
) -> Column:
    """B-splines, with R's options or formulaic's. Their end pieces extend past the boundary."""
    intercept = options.pop("include_intercept", intercept)
    low, high = Boundary_knots
    ends = options.pop("lower_bound", low), options.pop("upper_bound", high)
    placed = _knots(memory, numbers(x), df, knots, degree + intercept, ends)
    if options:
        options |= {"lower_bound": placed[0], "upper_bound": placed[-1]}
        return by_formulaic("bs", memory, x, None, placed[1:-1], degree, intercept, **options)
    splines = _b_splines(placed, int(degree), intercept)
    return _matrix(splines(numbers(x)), first=not intercept)


def ns(
    memory: Memory,
    x: Column,
    df: int | None = None,
    knots: Value = None,
    intercept: bool = False,
    Boundary_knots: Value = (None, None),
) -> Column:
    """Natural cubic splines (Hastie 1992, chapter 7 of Statistical Models in S).

    They are the combinations of B-splines whose second derivative is zero at both boundary knots,
    continued as straight lines beyond them.
    """
    values = numbers(x)
    placed = _knots(memory, values, df, knots, 1 + intercept, Boundary_knots)
    ends, splines = [placed[0], placed[-1]], _b_splines(placed, _CUBIC, intercept)
    null_space = np.linalg.qr(splines(ends, nu=2).T, "complete").Q[:, len(ends) :]
    splines, inside = (
        type(splines)(splines.t, splines.c @ null_space, _CUBIC),
        values.clip(placed[0], placed[-1]),
    )
    return _matrix(splines(inside) + (values - inside)[:, None] * splines(inside, nu=1))


def _b_splines(knots: list[float], degree: int, intercept: bool) -> Any:
    """The basis as a function. Without `intercept`, its first member is left out."""
    from scipy.interpolate import BSpline  # slow to import, and seldom needed

    chosen = np.eye(len(knots) + degree - 1)[:, int(not intercept) :]
    return BSpline(np.pad(knots, degree, "edge"), chosen, degree)


def _matrix(values: Floats, first: int = 1) -> Column:
    return Column(values, "matrix", tuple(range(first, first + values.shape[1])))


def _knots(
    memory: Memory, x: Floats, df: int | None, knots: Value, free: int, ends: Value
) -> list[float]:
    """The boundary knots around the inner ones, of which ``df - free`` lie at quantiles."""
    if "knots" not in memory:
        x = x[np.isfinite(x)]
        low, high = (
            own if end is None else end for end, own in zip(ends, (x.min(), x.max()), strict=True)
        )
        if knots is None:
            count = 0 if df is None else int(df - free)
            if count < 0:
                raise ValueError(f"df must be at least {free}")
            check_memory(len(x), count)
            shares = np.linspace(0, 1, count + 2)[1:-1]
            knots = np.quantile(x[(x >= low) & (x <= high)], shares)
        inner = sorted(as_list(knots))
        if low >= high or any(not low < knot < high for knot in inner):
            raise ValueError(
                f"the knots must lie strictly between {low:g} and {high:g}. If many values are "
                "tied at one end, lower df or give knots="
            )
        memory["knots"] = [low, *inner, high]
    return list(memory["knots"])
