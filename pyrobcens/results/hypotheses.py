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
from pyrobcens.core.messages import listed, nearest
from pyrobcens.errors import DataError


def restrictions(
    hypothesis: Any, value: Any, names: Sequence[str], terms: Mapping[str, list[int]]
) -> tuple[Floats, Floats, str]:
    """R, r and the wording of the hypothesis ``R b = r``.

    A hypothesis is a matrix; or a string, or several, each a term, a coefficient or equations.
    """
    parts = list(hypothesis) if pd.api.types.is_list_like(hypothesis) else [hypothesis]
    if not parts:
        raise DataError("There is nothing to test: the hypothesis names no coefficient.")
    if all(isinstance(part, str) for part in parts) and not isinstance(hypothesis, Mapping):
        pairs = [_from_text(part.strip(), names, terms) for part in parts]
        R, r = np.vstack([R for R, _ in pairs]), np.concatenate([r for _, r in pairs])
        is_zero = " = 0" if value is None else f" = {value}"
        null = listed([part if "=" in part else part + is_zero for part in parts])
    else:
        R = np.atleast_2d(_numbers(hypothesis, "A hypothesis that is not text"))
        r, null = np.zeros(len(R)), "R b = 0" if value is None else "R b = r"
        if R.shape[1] != len(names):
            raise DataError(f"The matrix has {R.shape[1]} columns for {len(names)} coefficients.")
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
    positions = [names.index(text)] if text in names else terms.get(text)
    if positions:
        return np.eye(len(names))[positions], np.zeros(len(positions))
    # Names such as prog[T.general] are not identifiers, so each gets a stand-in.
    spellings = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    source = re.sub(
        rf"`?(?<![\w.])({spellings})(?![\w.\[])`?", lambda m: f"_{names.index(m[1])}", text
    )
    try:
        parsed = LinearConstraints.from_spec(source, [f"_{j}" for j in range(len(names))])
    except KeyError as error:
        unknown = str(error.args[0])
        raise DataError(
            f"The model has no coefficient {unknown!r}. {nearest(unknown, [*names, *terms])}"
        ) from error
    except (FormulaicError, RuntimeError, ValueError) as error:
        raise DataError(
            f"{text!r} is not a linear hypothesis such as 'a = 0, b = 2 * c'."
        ) from error
    return np.asarray(parsed.constraint_matrix, float), np.asarray(parsed.constraint_values, float)
