"""Designs with a wide factor, and other work that grows with more than the rows."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import pyrobcens as rc
from benchmarks.data import simulate
from benchmarks.measure import ms, peak_bytes, seconds

HEADER = ["work", "ms", "beside", "ratio"]
_LEVELS = {"mm": (150, 600), "lav": (250, 500, 1000), "tobit": (475, 950, 1900)}
_ROWS_A_LEVEL, _MEMORY_ROWS, _CLAD_ROWS = 10, 400_000, 100_000


def rows(seed: int) -> Iterator[list[str]]:
    with warnings.catch_warnings(action="ignore"):  # of levels that are all censored or outliers
        yield from _wide(seed)
    case = simulate("plain", _CLAD_ROWS, 10, seed)
    clad = partial(rc.clad, case.formula("censored"), case.frame, left=0)
    fit, both = seconds(clad)[0], seconds(lambda: clad().bse)[0]
    yield [f"clad with errors, {_CLAD_ROWS:,} rows", ms(both), "its fit", f"{both / fit:.1f}"]
    yield from _memory(seed)


def _fit(name: str, terms: str, frame: pd.DataFrame, **options: Any) -> Callable[[], Any]:
    response, limit = ("censored", {"left": 0}) if name == "tobit" else ("contaminated", {})
    return lambda: getattr(rc, name)(f"{response} ~ {terms}", frame, **limit, **options).bse


def _wide(seed: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(seed)
    for name, counts in _LEVELS.items():
        for levels in counts:
            case = simulate("plain", n := _ROWS_A_LEVEL * levels, 4, seed)
            unit, frame = rng.permutation(n) % levels, case.frame
            effects = 1 + rng.normal(size=levels)[unit] / 2
            frame = frame.assign(
                unit=unit,
                censored=np.maximum(frame.latent + 1 + effects, 0),
                contaminated=frame.contaminated + effects,
            )
            terms = f"{case.terms} + C(unit)"
            wide, plain = (seconds(_fit(name, t, frame))[0] for t in (terms, case.terms))
            yield [
                f"{name}, {levels:,} levels, {n:,} rows",
                ms(wide),
                "no factor",
                f"{wide / plain:,.0f}",
            ]
            if name == "lav":  # whose errors wait for their first use
                alone = seconds(partial(rc.lav, f"contaminated ~ {terms}", frame))[0]
                yield ["its coefficients alone", ms(alone), "with errors", f"{alone / wide:.2f}"]


def _memory(seed: int) -> Iterator[list[str]]:
    case = simulate("plain", _MEMORY_ROWS, 10, seed)
    rows = np.arange(_MEMORY_ROWS)
    frame = case.frame.assign(w=1.0 + rows % 3, site=rows // 100)
    variants: dict[str, tuple[pd.DataFrame, dict[str, Any]]] = {
        "nothing further": (frame, {}),
        "a dropped row": (frame.assign(x1=frame.x1.where(rows != _MEMORY_ROWS // 2)), {}),
        "frequency weights": (frame, {"weights": "w", "weight_type": "frequency"}),
        "sampling weights": (frame, {"weights": "w", "weight_type": "sampling"}),
        "clusters": (frame, {"cluster": "site"}),
    }
    for name in ("tobit", "mm", "m", "lav"):
        for what, (data, options) in variants.items():
            peak = peak_bytes(_fit(name, case.terms, data, **options)) / (8 * 10 * _MEMORY_ROWS)
            yield [f"{name}'s peak memory with {what}", "", "the design", f"{peak:.1f}"]
