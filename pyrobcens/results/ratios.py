"""Estimates on a log scale, reported as ratios."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyrobcens.errors import DataError

if TYPE_CHECKING:
    from pyrobcens.results.base import Results

_LOGARITHM = re.compile(r"(?:np\.)?log(2|10|)\(((?:[^(),]|\([^()]*\))*)\)")


def log_of_base(response: str) -> float | None:
    """If a response is written as a logarithm, the natural logarithm of its base."""
    found = _LOGARITHM.fullmatch(response)
    return float(np.log(int(found[1])) if found[1] else 1) if found else None


def as_ratios(fit: Results, table: pd.DataFrame) -> pd.DataFrame:
    """The estimates and limits transformed, and the errors by the delta method. Tests stay."""
    unit = 1.0 if fit._has_log_link else log_of_base(fit.design.response)
    if unit is None:
        raise DataError(
            "exponentiate=True is for a model on a log scale, such as one with dist='lognormal', a "
            "log or logit link, or the response log(y). If the column holds logarithms already, "
            "apply numpy.exp to the estimates and limits."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = {k: np.exp(unit * table[k]) for k in ("estimate", "conf_low", "conf_high")}
        return table.assign(**ratios, std_error=unit * ratios["estimate"] * table.std_error)
