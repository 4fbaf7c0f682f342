"""What any estimator says when its scale is zero."""

import numpy as np

from pyrobcens.core.arrays import Bools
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
    among = np.ones(len(exact), bool) if among is None else among
    repeats, p = design.sampling.frequencies, len(design.names)
    count, n = total(exact & among, repeats), total(among, repeats)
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
    message += _advice(design, exact & among) if count < n else ""
    warn(message, ExactFitWarning)
    return Covariance.none(message)


def _advice(design: Design, exact: Bools) -> str:
    if design.censoring is not None:
        return " If the response is rounded, use intreg; if the tied value is a limit, state it."
    values, y = design.y[exact], design.y
    if values.min() < values.max() or values[0] not in (y.min(), y.max()):
        return ""
    side = "left" if values[0] == y.min() else "right"
    return (
        f" They all have {design.response} = {values[0]:g}. If that is a limit, the response is "
        f"censored: use `tobit` or `robust_tobit` with {side}={values[0].item()!r}."
    )
