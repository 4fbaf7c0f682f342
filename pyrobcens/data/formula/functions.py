"""The functions and constants that a formula can name, with the meanings that they have in R."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.data.columns import Column, read_column
from pyrobcens.data.formula import bases, factors
from pyrobcens.data.formula.operators import (
    OPERATORS,
    Value,
    as_list,
    is_factor,
    numbers,
    row_by_row,
)
from pyrobcens.data.formula.syntax import Node

Function = Callable[..., Value]


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    """Missing only where the test, or the branch that it chooses, is missing."""
    if not any(isinstance(branch, str) or is_factor(branch) for branch in (yes, no)):
        truths = all(isinstance(b, bool) or getattr(b, "kind", "") == "boolean" for b in (yes, no))
        return row_by_row(_choose, "boolean" if truths else "number")(test, yes, no)
    if any(isinstance(b, Column) and (b.declared or b.kind != "factor") for b in (yes, no)):
        raise TypeError("beside text, put a factor or a number inside as.character()")
    yes, no = (
        b.series().astype(object) if is_factor(b) else np.array(b, object) for b in (yes, no)
    )
    chosen = pd.Series(np.where(numbers(test) != 0, yes, no)).mask(np.isnan(numbers(test)))
    return read_column(chosen, "ifelse()", factor=True)


def _choose(test: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def _length(x: Value) -> int:
    return len(x.values if isinstance(x, Column) else x)


def _is_na(x: Column) -> Column:
    missing = x.missing()
    return Column(np.zeros(len(x.values)) if missing is None else missing.astype(float), "boolean")


def _log(x: Value, base: Value = None) -> Value:
    if base is None:
        return row_by_row(np.log)(x)
    if not isinstance(base, Column) and base in (
        2,
        10,
    ):  # these are exact at the powers of their base
        return FUNCTIONS[f"log{base:g}"](x)
    return OPERATORS["/"](_log(x), _log(base))


def _round(x: Value, digits: int = 0) -> Value:
    """To the nearer candidate as doubles, then to the even one: 0.15 is a little under 0.15."""

    def nearest(values: Floats, unit: Floats) -> Floats:
        steps = np.floor(values * unit)
        down, up = steps / unit, np.ceil(values * unit) / unit
        below, above = values - down, up - values
        return np.where((below < above) | (below == above) & (steps % 2 == 0), down, up)

    return row_by_row(nearest)(x, 10.0**digits)


def _parallel(strict: Function, lenient: Function) -> Function:
    return lambda *values, na_rm=False: reduce(row_by_row(lenient if na_rm else strict), values)


def _combine(*values: Value) -> list[Any]:
    return [item for value in values for item in as_list(value)]


def _seq(
    start: Value = 1, to: Value = 1, by: Value = None, length_out: Value = None, **r: Value
) -> Value:
    start = r.pop("from", start)
    if r or (by and length_out):
        raise TypeError("seq() takes from, to, and either by or length.out")
    if by is None and length_out is None:
        return OPERATORS[":"](start, to)
    if by is None:
        return np.linspace(start, to, int(length_out)).tolist()
    steps = round((to - start) / by, 10)  # so that seq(0, 0.3, 0.1) reaches its end
    if steps < 0:
        raise ValueError("by has the wrong sign")
    return [min(start + k * by, max(start, to)) for k in OPERATORS[":"](0, steps)]


def _seen(*values: Value) -> Floats:
    pooled = np.concatenate([np.atleast_1d(numbers(value)) for value in values])
    return pooled[~np.isnan(pooled)]


def _summary(function: Callable[[Floats], Any]) -> Function:
    """Missing values are skipped, with or without ``na.rm``."""
    return lambda x, *, na_rm=True: np.asarray(function(_seen(x))).tolist()


def _pooled(function: Callable[[Floats], Any]) -> Function:
    """A summary of all its arguments together, or of one column of times."""

    def apply(*values: Value, na_rm: bool = True) -> Value:
        if len(values) == 1 and getattr(values[0], "kind", "") in ("time", "duration"):
            return function(values[0].series())
        return np.asarray(function(_seen(*values))).tolist()

    return apply


def _quantile(x: Value, probs: Value = (0, 0.25, 0.5, 0.75, 1), na_rm: bool = True) -> Value:
    return np.quantile(_seen(x), probs).tolist()


def _rank(x: Column) -> Column:
    if x.missing() is not None:
        raise ValueError("rank() would rank the missing values too; drop their rows first")
    return Column(pd.Series(numbers(x)).rank().to_numpy())


_OF_NUMBERS: dict[str, Function] = {
    **{name: getattr(np, name) for name in ("abs", "sign", "sqrt", "floor", "trunc")},
    **{name: getattr(np, name) for name in ("exp", "expm1", "exp2", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "ceiling": np.ceil,
    "exp10": lambda x: 10.0**x,
    "pow": np.power,
    "plogis": special.expit,
    "qlogis": special.logit,
    "as.logical": lambda x: x != 0,
}

#: Functions that take, before their arguments, a dictionary in which to keep what they learn.
REMEMBERING: dict[str, Function] = {
    "scale": bases.scale,
    "center": lambda memory, x: bases.scale(memory, x, scale=False),
    "standardize": lambda memory, x, center=True, rescale=True, ddof=0: bases.scale(
        memory, x, center, rescale, ddof
    ),
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    **{name: partial(bases.by_formulaic, name) for name in ("cr", "cs", "cc")},
    "C": factors.with_contrasts,
    "factor": factors.factor,
    "as.factor": factors.as_factor,
    "ordered": partial(factors.factor, ordered=True),
    "as.ordered": lambda memory, x: x if x.ordered else factors.factor(memory, x, ordered=True),
    "relevel": factors.relevel,
    "cut": factors.cut,
}

#: Functions whose value in one row depends on the other rows in a way that cannot be remembered.
ACROSS_ROWS: dict[str, Function] = {
    "rank": _rank,
    "cumsum": lambda x: Column(np.cumsum(numbers(x))),
}

_SUMMARIES: dict[str, Function] = {
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sd": _summary(partial(np.std, ddof=1)),
    "var": _summary(partial(np.var, ddof=1)),
    "quantile": _quantile,
    "min": _pooled(np.min),
    "max": _pooled(np.max),
    "sum": _pooled(np.sum),
    "length": _length,
    "len": _length,
}
FUNCTIONS: dict[str, Function] = {
    **{name: row_by_row(function) for name, function in _OF_NUMBERS.items()},
    **REMEMBERING,
    **ACROSS_ROWS,
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")},
    "I": lambda x: x,
    "offset": lambda x: Column(numbers(x)),
    "log": _log,
    "round": _round,
    "ifelse": ifelse,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "is.na": _is_na,
    "as.numeric": factors.as_numeric,
    "as.integer": lambda x: row_by_row(np.trunc, "integer")(factors.as_numeric(x)),
    "as.character": factors.as_character,
    "interaction": factors.interaction,
    "c": _combine,
    "seq": _seq,
    **_SUMMARIES,
}

CONSTANTS: dict[str, Value] = {
    **dict.fromkeys(("TRUE", "T", "True"), True),
    **dict.fromkeys(("FALSE", "F", "False"), False),
    **dict.fromkeys(("NULL", "None")),
    **dict.fromkeys(("NA", "NA_real_", "NA_integer_", "NA_character_", "NaN"), np.nan),
    **{
        name: TRANSFORMS[name]
        for name in ("np", "contr", "Treatment", "Sum", "Helmert", "Diff", "Poly")
    },
    **{kind.__name__: kind for kind in (int, float, str, bool)},
    "Inf": np.inf,
    "pi": np.pi,
}
_BASES = ("scale", "center", "standardize", "bs", "ns", "cr", "cs", "cc")


def reads_whole_column(node: Node) -> bool:
    """Whether this is a call whose value in a row depends on the other rows, levels aside."""
    if node.head != "call" or not any(part.head == "column" for part in node.walk()):
        return False
    given = [a.args[0] if a.head == "keyword" else a for a in node.args[1:]]
    if node.value == "poly":
        return not any(a.head == "name" and CONSTANTS.get(a.value) is True for a in given)
    if node.value == "cut":
        return bool(given) and given[0].head == "constant"  # a number of bins
    return node.value in (*_BASES, *ACROSS_ROWS, *_SUMMARIES)
