"""Censored and robust regression in pure Python, checked against R."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyrobcens import datasets
from pyrobcens.errors import (
    CollinearityWarning,
    ConvergenceError,
    DataError,
    DataWarning,
    ExactFitWarning,
    NoEstimateError,
    PyrobcensError,
    PyrobcensWarning,
    RUnavailableError,
)
from pyrobcens.estimators.clad import clad
from pyrobcens.estimators.gm import gm
from pyrobcens.estimators.intreg import intreg
from pyrobcens.estimators.lav import lav
from pyrobcens.estimators.lms import lms
from pyrobcens.estimators.lts import lts
from pyrobcens.estimators.m import m
from pyrobcens.estimators.mm import mm
from pyrobcens.estimators.ols import ols
from pyrobcens.estimators.robust_tobit import robust_tobit
from pyrobcens.estimators.rreg import rreg
from pyrobcens.estimators.s import s
from pyrobcens.estimators.tobit import tobit
from pyrobcens.estimators.truncreg import truncreg
from pyrobcens.maths.losses import LQQ, Bisquare, Hampel, Huber, Optimal, Welsh

if TYPE_CHECKING:
    from pyrobcens import plots as plots
    from pyrobcens.auditing import audit
    from pyrobcens.resampling import bootstrap
    from pyrobcens.tables import compare

__version__ = "0.1.0"

__all__ = [
    "LQQ",
    "Bisquare",
    "CollinearityWarning",
    "ConvergenceError",
    "DataError",
    "DataWarning",
    "ExactFitWarning",
    "Hampel",
    "Huber",
    "NoEstimateError",
    "Optimal",
    "PyrobcensError",
    "PyrobcensWarning",
    "RUnavailableError",
    "Welsh",
    "audit",
    "bootstrap",
    "clad",
    "compare",
    "datasets",
    "gm",
    "intreg",
    "lav",
    "lms",
    "lts",
    "m",
    "mm",
    "ols",
    "robust_tobit",
    "rreg",
    "s",
    "tobit",
    "truncreg",
]

# Names whose modules load on first use, to keep the import quick.
_LAZY = {
    "bootstrap": "pyrobcens.resampling",
    "compare": "pyrobcens.tables",
    "audit": "pyrobcens.auditing",
}


def __getattr__(name: str) -> Any:
    if name in ("plots", "sklearn"):  # not in __all__, so that `import *` needs no extra
        return import_module(f"pyrobcens.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'pyrobcens' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
