"""What any estimator says when its scale is zero."""

from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.linalg import total
from pyrobcens.data.design import Design
from pyrobcens.errors import ExactFitWarning, NoEstimateError, warn
from pyrobcens.inference.covariance import Covariance


def report_exact_fit(
    design: Design, exact: Bools, among: Bools | None = None, which: str = "observations"
) -> Covariance:
    """Warn that the `exact` rows make the scale zero, and say why there are no standard errors.

    `among` marks the rows that the scale rests on, if not all do, and `which` names them. Any p
    rows can be fitted exactly, so a scale that is zero through no more than those is refused.
    """
    return _report(design, _Tally.of(design, exact, among), which)


def report_exact_fit_at(design: Design, coef: Floats | None) -> Covariance:
    """As `report_exact_fit`, for the rows that `coef` fits exactly or, without it, for all."""

    def tally(part: Design) -> _Tally:
        exact = np.ones(len(part.y), bool) if coef is None else fitted_exactly(part.rows(), coef)
        return _Tally.of(part, exact)

    return _report(design, design.sum(tally), "observations")


def binary_advice(design: Design) -> str:
    """Where to turn if the response has only two values, and otherwise nothing."""
    values = set(design.sum(lambda part: np.unique(part.y)[:3].tolist()))
    if len(values) != 2:
        return ""
    return (
        f"{design.response!r} has only two values, and a robust line takes the rarer for outliers. "
        "For a binary response, use `robust_glm` with family='binomial'."
    )


class _Tally(NamedTuple):
    """The observations, those fitted exactly, and the extreme responses of both."""

    n: float
    exact: float
    extremes: list[float]
    exact_extremes: list[float]

    @classmethod
    def of(cls, design: Design, exact: Bools, among: Bools | None = None) -> "_Tally":
        among = np.ones(len(exact), bool) if among is None else among
        exact, repeats = exact & among, design.sampling.frequencies
        ends = (
            [y.min().item(), y.max().item()] if len(y) else [] for y in (design.y, design.y[exact])
        )
        return cls(total(among, repeats), total(exact, repeats), *ends)


def _report(design: Design, tally: _Tally, which: str) -> Covariance:
    n, count, p = tally.n, tally.exact, len(design.names)
    if count <= p:
        raise NoEstimateError(
            f"With {p} coefficients and {n:,.10g} {which}, this estimator's scale collapses to "
            f"zero on the {count:g} that any fit can pass through. Use fewer terms, or `mm`, whose "
            "scale allows for the number of coefficients."
        )
    message = (
        f"Exact fit: {count:,.10g} of {n:,.10g} {which} are fitted exactly, so the scale is zero "
        "and there are no standard errors."
    )
    message += _advice(design, tally) if count < n else ""
    warn(message, ExactFitWarning)
    return Covariance.none(message)


def _advice(design: Design, tally: _Tally) -> str:
    if design.censoring is not None:
        return " If the response is rounded, use intreg; if the tied value is a limit, state it."
    if advice := binary_advice(design):
        return f" {advice}"
    value, lowest = min(tally.exact_extremes), min(tally.extremes)
    if value < max(tally.exact_extremes) or value not in (lowest, max(tally.extremes)):
        return ""
    side = "left" if value == lowest else "right"
    return (
        f" They all have {design.response} = {value:g}. If that is a limit, the response is "
        f"censored: use `tobit` or `robust_tobit` with {side}={value!r}."
    )
