"""The ways to state a linear hypothesis about coefficients."""

import re
from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import listed, nearest, quoted
from pyrobcens.data.formula.names import canonical, find
from pyrobcens.errors import DataError

_ARITHMETIC = re.compile(r"[-+*/=,()\s]")
_END_OF_A_NAME = re.compile(r"[-+*/=,)]|$")
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def restrictions(
    hypothesis: Any,
    value: Any,
    names: Sequence[str],
    terms: Mapping[str, list[int]],
    *,
    columns: int | None = None,
) -> tuple[Floats, Floats, str]:
    """R, r and the wording of the hypothesis ``R b = r``.

    A hypothesis is a matrix; or a string, or several, each a term, a coefficient or equations.
    A matrix has a column for each name, or for so many `columns` of the first.
    """
    parts = list(hypothesis) if pd.api.types.is_list_like(hypothesis) else [hypothesis]
    if not parts:
        raise DataError("There is nothing to test: the hypothesis names no coefficient.")
    if all(isinstance(part, str) for part in parts) and not isinstance(hypothesis, Mapping):
        pairs = [_from_text(part.strip(), names, terms) for part in parts]
        R, r = np.vstack([R for R, _ in pairs]), np.concatenate([r for _, r in pairs])
        is_zero = " = 0" if value is None else f" = {value}"
        null = listed(
            [
                part if "=" in part and not find(part, names, terms) else part + is_zero
                for part in parts
            ]
        )
    else:
        R = np.atleast_2d(_numbers(hypothesis, "A hypothesis that is not text"))
        r, null = np.zeros(len(R)), "R b = 0" if value is None else "R b = r"
        if R.shape[1] != (p := columns or len(names)):
            raise DataError(f"The matrix has {R.shape[1]} columns for {p} coefficients.")
        R = np.pad(R, ((0, 0), (0, len(names) - p)))
    if value is not None and np.size(value) not in (1, len(R)):
        raise DataError(f"value has {np.size(value)} entries for {len(R)} restrictions.")
    return R, r if value is None else r + _numbers(value, "value").ravel(), null


def _numbers(given: Any, what: str) -> Floats:
    cells = np.asarray(given, object)
    if cells.ndim > 2 or not all(isinstance(c, Real) and isfinite(c) for c in cells.flat):
        raise DataError(f"{what} must be finite numbers, in rows of one length.")
    return cells.astype(float)


def _from_text(
    text: str, names: Sequence[str], terms: Mapping[str, list[int]]
) -> tuple[Floats, Floats]:
    if positions := find(text, names, terms):
        return np.eye(len(names))[positions], np.zeros(len(positions))
    # a = b = c is a = b and b = c.
    sides = (re.split("==?", part) for part in _with_stand_ins(text, names, terms).split(","))
    pairs = (s[k : k + 2] for s in sides for k in range(max(len(s) - 1, 1)))
    source = [" = ".join(f"({side})" for side in pair) for pair in pairs]  # "= -" is no operator
    try:
        parsed = LinearConstraints.from_spec(source, [f"_{j}" for j in range(len(names))])
    except (FormulaicError, KeyError, RuntimeError, ValueError, ZeroDivisionError) as error:
        raise DataError(
            f"{text!r} is not a linear hypothesis such as 'a = 0, b = 2 * c'."
        ) from error
    return np.asarray(parsed.constraint_matrix, float), np.asarray(parsed.constraint_values, float)


def _with_stand_ins(text: str, names: Sequence[str], terms: Mapping[str, list[int]]) -> str:
    """The equations with ``_j`` for coefficient j, whose name may hold any sign."""
    known = {canonical(name) for name in (*names, *terms)}
    written, start = [], 0
    while start < len(text):
        if not (match := _ARITHMETIC.match(text, start)):
            # The longest name that begins here and ends where an operator or the text does.
            ends = [end.start() for end in _END_OF_A_NAME.finditer(text, start + 1)]
            spans = [text[start:end] for end in ends]
            typed = next((span for span in reversed(spans) if canonical(span) in known), None)
            match = None if typed else _NUMBER.match(text, start)
        if match:
            number = match.re is _NUMBER  # formulaic reads no exponents
            written.append(
                np.format_float_positional(float(match[0]), trim="-") if number else match[0]
            )
            start = match.end()
        else:
            typed = typed or next((s for s in spans if s.count("(") == s.count(")")), spans[0])
            written.append(f"_{position_of(typed, names, terms)}")
            start += len(typed)
    return "".join(written)


def position_of(typed: str, names: Sequence[str], terms: Mapping[str, list[int]]) -> int:
    positions, typed = find(typed, names, terms), typed.strip("` ")
    if not positions:
        raise DataError(
            f"The model has no coefficient {typed!r}. {nearest(typed, [*names, *terms])}"
        )
    if len(positions) > 1:
        raise DataError(
            f"{typed!r} has several coefficients: {quoted(names[j] for j in positions)}. "
            "Name one of them, or give the term alone to test that all are zero."
        )
    return positions[0]
