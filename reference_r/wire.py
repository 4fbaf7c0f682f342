"""Python values as the tuples (kind, content, detail) that travel to and from the R process.

Numbers travel as raw column-major doubles, which R takes with one copy.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

Wire = tuple[str, Any, Any]


def encode(value: Any) -> Wire:
    """A mapping or a frame becomes a named list; a categorical, a factor with the same levels."""
    if value is None:
        return "null", None, None
    if isinstance(value, Mapping | pd.DataFrame):
        names = list(value)
        return "list", [encode(value[name]) for name in names], [str(name) for name in names]
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        factor = pd.Categorical(value)
        levels = [str(level) for level in factor.categories]
        return "factor", factor.codes.astype(float).tobytes(), levels
    array = np.asarray(value)
    if array.dtype.kind in "OUT":
        return "character", [str(text) for text in array.ravel()], None
    kind = "logical" if array.dtype.kind == "b" else "double"
    return kind, array.astype(float, copy=False).tobytes(order="F"), array.shape


def decode(value: Wire) -> Any:
    """R has no scalars, so numbers always come back as arrays and text as a list."""
    kind, content, detail = value
    if kind == "list":
        items = [decode(item) for item in content]
        return items if detail is None else dict(zip(detail, items, strict=True))
    if kind in ("double", "logical"):
        array = np.frombuffer(content).reshape(detail or -1, order="F")
        # R's NA is a signalling NaN, on which NumPy's arithmetic would warn.
        return array != 0 if kind == "logical" else np.where(np.isnan(array), np.nan, array)
    return content
