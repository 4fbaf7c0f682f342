"""The functions that a formula can call."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS


@dataclass(frozen=True)
class MarkedFactor:
    """What ``C()`` and ``factor()`` return: values to treat as a factor, and how to code it."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None


# lag() is left out because incomplete rows are dropped first, which would shift it silently.
FUNCTIONS: dict[str, Any] = {
    **{name: f for name, f in TRANSFORMS.items() if name not in ("lag", "hashed", "Q")},
    **{name: getattr(np, name) for name in ("sqrt", "log1p", "expm1", "sin", "cos", "pi")},
    "C": MarkedFactor,
    "factor": MarkedFactor,
    "offset": TRANSFORMS["I"],
}
