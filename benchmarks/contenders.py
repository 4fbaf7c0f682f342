"""Each estimator as we, R and the Python peers call it: from formula and frame, at the defaults."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

import pyrobcens as rc
from benchmarks.data import Case
from pyrobcens.core.scales import m_scale

Peer = Callable[[str, pd.DataFrame], pd.Series]


@dataclass(frozen=True)
class Contest:
    """`r` holds code in `f` and `d` that ends in the coefficients; its fastest entry counts.

    A search or a linear programme is judged by the `objective` of the residuals, and anything else
    by its coefficients. If those differ, `is_worse` judges them with one more number from R.
    """

    ours: Callable[[str, pd.DataFrame], Any]
    r: tuple[str, ...]
    response: str = "contaminated"
    with_errors: bool = True
    objective: Callable[[Any, np.ndarray], float] | None = None
    is_worse: Callable[[Any, np.ndarray, float], bool] | None = None
    peers: dict[str, Peer] = field(default_factory=dict)

    def run(self, case: Case) -> Any:
        fit = self.ours(case.formula(self.response), case.frame)
        _ = fit.bse if self.with_errors else fit.params
        return fit


def _with_errors(call: str, more: str = "NULL") -> str:
    return f"fit <- {call}; try(sqrt(diag(vcov(fit))), silent = TRUE); c(coef(fit), {more})"


def _peer(module: str, call: Callable[[Any, str, pd.DataFrame], Any], errors: str = "") -> Peer:
    def run(formula: str, data: pd.DataFrame) -> pd.Series:
        fit = call(import_module(module), formula, data)
        if errors:
            getattr(fit, errors)
        names = getattr(fit, "term_names_", None)
        params = fit.params if names is None else pd.Series(np.asarray(fit.params), names)
        return params.rename({"const": "Intercept", "(Intercept)": "Intercept"})

    return run


def _statsmodels(model: str) -> Peer:
    return _peer("statsmodels.formula.api", lambda m, f, d: getattr(m, model)(f, d).fit(), "bse")


def _is_less_likely(fit: Any, coef: np.ndarray, scale: float) -> bool:
    y = fit.design.y
    z = (y - fit.design.X @ coef) / scale
    return np.where(y > 0, norm.logpdf(z) - np.log(scale), norm.logcdf(z)).sum() < fit.llf


def _s_scale(fit: Any, r: np.ndarray) -> float:
    return float(m_scale(r, fit.loss, 0.5 * fit.df_resid / fit.nobs))


def _smallest(fit: Any, r: np.ndarray) -> np.ndarray:
    return np.sort(r**2)[: fit.options["h"]]


CONTESTS = {
    "tobit": Contest(
        lambda f, d: rc.tobit(f, d, left=0),
        (_with_errors("AER::tobit(f, data = d)", "fit$scale"),),
        is_worse=_is_less_likely,
        response="censored",
        peers={"statspai": _peer("statspai", lambda m, f, d: m.tobit(d, formula=f, ll=0))},
    ),
    "s": Contest(
        rc.s, (_with_errors("robustbase::lmrob(f, d, method = 'S')"),), objective=_s_scale
    ),
    "mm": Contest(
        rc.mm,
        (_with_errors("robustbase::lmrob(f, d)", "fit$scale"),),
        is_worse=lambda fit, coef, scale: scale > fit.scale,
        peers={
            "pylmrob": _peer("pylmrob", lambda m, f, d: m.lmrob(f, d), "bse"),
            "statspai": _peer("statspai", lambda m, f, d: m.robreg(f, d, efficiency=95)),
        },
    ),
    "m": Contest(
        rc.m,
        (_with_errors("MASS::rlm(f, d)", "fit$converged"),),
        is_worse=lambda fit, coef, converged: not converged,
        peers={"statsmodels": _statsmodels("rlm")},
    ),
    "lav": Contest(
        rc.lav,
        (
            "if (nrow(d) > 5000) stop('too slow'); coef(quantreg::rq(f, data = d))",
            "coef(quantreg::rq(f, data = d, method = 'fn'))",
            "if (nrow(d) < 2000) stop('too few'); coef(quantreg::rq(f, data = d, method = 'pfn'))",
        ),
        with_errors=False,
        objective=lambda fit, r: float(np.abs(r).sum()),
        peers={"statsmodels": _statsmodels("quantreg")},
    ),
    "lts": Contest(
        rc.lts,
        ("robustbase::ltsReg(f, d)$raw.coefficients",),
        with_errors=False,
        objective=lambda fit, r: float(_smallest(fit, r).sum()),
    ),
    "lms": Contest(
        rc.lms,
        ("coef(MASS::lqs(f, d, method = 'lms'))",),
        with_errors=False,
        objective=lambda fit, r: float(_smallest(fit, r)[-1]),
    ),
    "ols": Contest(rc.ols, (_with_errors("lm(f, d)"),), peers={"statsmodels": _statsmodels("ols")}),
}
