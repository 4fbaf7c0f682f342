"""Every estimator, and every form of formula, on one model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

import pyrobcens as rc
from studies.sweep.models import FEWEST_VALUES, Model

LOSSES = ("huber", "bisquare", "hampel", "optimal", "lqq", "welsh")
# CLAD's errors are a bootstrap, which at its default would take most of the sweep's time.
CLAD_DRAWS = 10
# A data set that has no column of units is cut into runs of so many rows.
ROWS_PER_UNIT = 4


@dataclass(frozen=True)
class Call:
    """One estimator on one model. Without a formula, it takes the whole frame."""

    estimator: str
    formula: str | None
    frame: pd.DataFrame = field(repr=False)
    options: dict[str, Any]
    form: str = ""

    @property
    def label(self) -> str:
        return f"{self.estimator}, {self.form}" if self.form else self.estimator

    def __call__(self) -> Any:
        given = [self.formula, self.frame] if self.formula else [self.frame]
        return getattr(rc, self.estimator)(*given, **self.options)

    def __str__(self) -> str:
        return f"{self.formula or list(self.frame)}, {self.options}"


def calls_on(model: Model) -> Iterator[Call]:
    side, share = str(model.rng.choice(["left", "right"])), model.rng.uniform(0.1, 0.5)
    limit = {side: float(model.y.quantile(share if side == "left" else 1 - share, "nearest"))}
    yield from _linear(model)
    yield from _censored(model, limit)
    yield from _panels(model, limit)
    yield from _instruments(model, limit)
    yield from _two_parts(model)
    yield from _glms(model)
    yield from _covariances(model)


def _linear(model: Model) -> Iterator[Call]:
    rng = model.rng
    yield from (_call(model, e) for e in ("ols", "m", "gm", "rreg", "s", "mm", "lav", "lts", "lms"))
    psi, scale_rule = str(rng.choice(LOSSES[1:])), str(rng.choice(["updated", "fixed"]))
    yield _call(model, "m", psi=psi, scale_rule=scale_rule)
    yield _call(model, "mm", setting="KS2014")
    yield _call(model, "lav", quantile=float(rng.choice([0.1, 0.25, 0.75, 0.9])))
    yield _call(model, "lts", reweight=True)


def _censored(model: Model, limit: dict[str, Any]) -> Iterator[Call]:
    frame, y, rng = model.frame, model.y, model.rng
    logs = ["lognormal", "weibull", "loglogistic"] if y.min() > 0 else []
    dist = str(rng.choice(["logistic", "t", "extreme", *logs]))
    scale_formula = "~ " + _sum(model.predictors[:1])
    yield _call(model, "tobit", **limit)
    yield _call(model, "tobit", dist=dist, **limit)
    yield _call(model, "tobit", scale_formula=scale_formula, **limit)
    yield _call(model, "robust_tobit", **limit)
    yield _call(model, "clad", draws=CLAD_DRAWS, **limit)
    seen = replace(model, frame=frame[y > limit["left"] if "left" in limit else y < limit["right"]])
    yield _call(seen, "truncreg", **limit)
    yield _call(seen, "truncreg", dist=dist, **limit)
    yield _call(seen, "truncreg", scale_formula=scale_formula, **limit)
    yield _banded(model)
    entry = rng.choice(y[y <= y.median()], len(y))
    entered = replace(model, frame=frame.assign(entered_at=entry)[y > entry])
    last = float(y.quantile(0.8, "nearest"))
    yield _call(entered, "tobit", "entry", dist=dist, right=last, entry="entered_at")


def _panels(model: Model, limit: dict[str, Any]) -> Iterator[Call]:
    n = len(model.frame)
    groups = [c for c in model.spare if FEWEST_VALUES <= model.frame[c].nunique() <= n // 2]
    runs = model.frame.assign(run_of_rows=np.arange(n) // ROWS_PER_UNIT)
    model = replace(model, frame=runs)
    factors = model.rng.permutation(groups)[: model.rng.integers(1, 3)].tolist() or ["run_of_rows"]
    absorbed = [_call(model, estimator) for estimator in ("ols", "m", "mm")]
    censored = [_call(model, "tobit", **limit), _banded(model)]
    for call in absorbed + censored:
        yield replace(call, formula=f"{call.formula} | {_sum(factors)}", form="absorbed")
    for call in censored:
        yield replace(call, formula=f"{call.formula} + (1 | `{factors[0]}`)", form="random")


def _instruments(model: Model, limit: dict[str, Any]) -> Iterator[Call]:
    """The first predictor is endogenous, and columns outside the model stand as instruments."""
    candidates = model.rng.permutation(model.measurements(model.spare)).tolist()
    if excluded := candidates[: model.rng.integers(1, 4)]:
        x, *exogenous = (f"`{c}`" for c in model.predictors)
        terms = " + ".join([*exogenous, f"[{x} ~ {_sum(excluded)}]"])
        for estimator, options in {"ols": {}, "m": {}, "mm": {}, "tobit": limit}.items():
            formula = f"`{model.response}` ~ {terms}"
            yield Call(estimator, formula, model.frame, options, "instruments")


def _two_parts(model: Model) -> Iterator[Call]:
    """A hurdle at a quantile of the response, and selection on another column, if there is one."""
    left = float(model.y.quantile(model.rng.uniform(0.2, 0.6), "nearest"))
    above = _with_response(model, model.y - left)
    yield from (_call(above, "hurdle", dist=dist) for dist in ("gaussian", "lognormal"))
    if spare := model.rng.permutation(model.measurements(model.spare)).tolist():
        chooser = model.frame[spare[0]]
        rows = replace(model, frame=model.frame.assign(is_selected=chooser > chooser.median()))
        selection = "is_selected ~ " + _sum(model.predictors + spare[1:3])
        for method in ("ml", "two-step"):
            yield _call(rows, "heckman", selection=selection, method=method)


def _glms(model: Model) -> Iterator[Call]:
    """Whether the response is high, and the response itself if it is a count or positive."""
    y, rng = model.y.dropna(), model.rng
    is_high = (y > y.quantile(rng.uniform(0.3, 0.8))).astype(float)
    binary = _with_response(model, is_high)
    link = str(rng.choice(["logit", "probit", "cloglog"]))
    families = ["poisson", "negative_binomial"] * bool(y.min() >= 0 and (y % 1 == 0).all())
    for estimator in ("glm", "robust_glm"):
        yield _call(binary, estimator, "binomial", family="binomial", link=link)
        for family in families + ["gamma"] * bool(y.min() > 0):
            yield _call(model, estimator, family, family=family)


def _covariances(model: Model) -> Iterator[Call]:
    columns = model.measurements([model.response, *model.predictors])
    for method in ("mcd", "mm"):
        yield Call("robust_covariance", None, model.frame[columns], {"method": method})


def _banded(model: Model) -> Call:
    """Interval regression on the fifths of the response."""
    y = model.y
    cuts = np.unique(y.quantile([0.2, 0.4, 0.6, 0.8]))
    ends, band = np.r_[-np.inf, cuts, np.inf], np.searchsorted(cuts, y.fillna(0))
    banded = model.frame.assign(low_end=ends[band], high_end=ends[band + 1])[y.notna()]
    return Call("intreg", f"low_end + high_end ~ {_sum(model.predictors)}", banded, {})


def _call(model: Model, estimator: str, form: str = "", **options: Any) -> Call:
    formula = f"`{model.response}` ~ {_sum(model.predictors)}"
    return Call(estimator, formula, model.frame, options, form)


def _with_response(model: Model, y: pd.Series) -> Model:
    frame = model.frame.copy()
    frame[model.response] = y
    return replace(model, frame=frame)


def _sum(columns: Sequence[str]) -> str:
    return " + ".join(f"`{c}`" for c in columns)
