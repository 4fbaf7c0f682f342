"""Censored and robust regression in pure Python, checked against R."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyrobcens import datasets
from pyrobcens.api.intreg import intreg
from pyrobcens.api.m import m
from pyrobcens.api.mm import mm
from pyrobcens.api.ols import ols
from pyrobcens.api.tobit import tobit
from pyrobcens.core.losses.families import LQQ, Bisquare, Hampel, Huber, Optimal, Welsh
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
    SearchWarning,
)
from pyrobcens.models.censored.truncreg import truncreg
from pyrobcens.models.glm.glm import glm
from pyrobcens.models.glm.robust_glm import robust_glm
from pyrobcens.models.high_breakdown.s import s
from pyrobcens.models.m.gm import gm
from pyrobcens.models.m.rreg import rreg
from pyrobcens.models.multivariate.robust_covariance import robust_covariance
from pyrobcens.models.quantile.clad import clad
from pyrobcens.models.quantile.lav import lav
from pyrobcens.models.robust_tobit.robust_tobit import robust_tobit
from pyrobcens.models.selection.heckman import heckman
from pyrobcens.models.selection.hurdle import hurdle
from pyrobcens.models.trimmed.lms import lms
from pyrobcens.models.trimmed.lts import lts

if TYPE_CHECKING:
    from pyrobcens import plots as plots
    from pyrobcens.auditing import audit
    from pyrobcens.results.bootstrap import bootstrap
    from pyrobcens.results.compare import compare
    from pyrobcens.results.rendering import Raw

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
    "Raw",
    "SearchWarning",
    "Welsh",
    "audit",
    "bootstrap",
    "clad",
    "compare",
    "datasets",
    "glm",
    "gm",
    "heckman",
    "hurdle",
    "intreg",
    "lav",
    "lms",
    "lts",
    "m",
    "mm",
    "ols",
    "robust_covariance",
    "robust_glm",
    "robust_tobit",
    "rreg",
    "s",
    "tobit",
    "truncreg",
]

# Names whose modules load on first use, to keep the import quick.
_LAZY = {
    "Raw": "pyrobcens.results.rendering",
    "bootstrap": "pyrobcens.results.bootstrap",
    "compare": "pyrobcens.results.compare",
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
