"""Centring, polynomials and splines: transforms that remember the data of the fit."""

from __future__ import annotations

from typing import Any

import formulaic
import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from pyrobcens.core.arrays import Floats
from pyrobcens.data.columns import Column
from pyrobcens.data.formula.factors import Memory
from pyrobcens.data.formula.operators import Value, as_list, numbers
from pyrobcens.data.size import check_memory

_CUBIC = 3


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
    """Orthogonal polynomials or, if `raw`, the powers themselves."""
    values = numbers(x)
    if isinstance(degree, Column) or degree < 1 or degree != int(degree):
        raise ValueError("poly() takes one variable and a whole degree, as in poly(x, 2)")
    check_memory(len(values), degree := int(degree))
    if raw:
        powers = tuple(range(1, degree + 1))
        return Column(np.array([values**power for power in powers]).T, "matrix", powers)
    if not memory and degree >= pd.Series(values).nunique():
        raise ValueError("the degree must be less than the number of distinct values")
    return by_formulaic("poly", memory, x, degree)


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
    low, *inner, high = _knots(memory, numbers(x), df, knots, degree + intercept, ends)
    options = {"extrapolation": "extend", "lower_bound": low, "upper_bound": high} | options
    return by_formulaic("bs", memory, x, None, inner, int(degree), intercept, **options)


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
    low, high, padded = placed[0], placed[-1], np.pad(placed, _CUBIC, "edge")
    chosen = np.eye(len(padded) - _CUBIC - 1)[:, (not intercept) :]
    curvature = BSpline(padded, chosen, _CUBIC)([low, high], nu=2)
    null_space = np.linalg.qr(curvature.T, "complete").Q[:, len(curvature) :]
    splines, inside = BSpline(padded, chosen @ null_space, _CUBIC), values.clip(low, high)
    matrix = splines(inside) + (values - inside)[:, None] * splines(inside, nu=1)
    return Column(np.asfortranarray(matrix), "matrix", tuple(range(1, matrix.shape[1] + 1)))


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
