"""Powell's objective for a design, and whether a fit to it determines the coefficients."""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import total
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.errors import DataError, DataWarning, NoEstimateError, warn
from pyrobcens.inference.identification import undetermined
from pyrobcens.models.quantile.clad_objective import PowellObjective


def objective_of(design: Design, quantile: float) -> PowellObjective:
    censoring, limits = censoring_of(design), {}
    offset = np.zeros(len(design.y)) if design.offset is None else design.offset
    for side, limit in (("left", censoring.left), ("right", censoring.right)):
        if limit.values is None:
            raise DataError(
                f"clad needs the {side} limit of every row, and here only the censored rows show "
                f"theirs. Pass {side}= with every row's own limit, which no measured value may "
                "pass; or give the response as plain numbers, without flags, and the strictest "
                f"limit as {side}=; or use tobit or robust_tobit, which need only the censored "
                "rows' limits."
            )
        limits[side] = design.basis.response(limit.values - offset)
    return PowellObjective(design.rows().with_columns(**limits), quantile)


def check_identified(design: Design, objective: PowellObjective, coef: Floats) -> None:
    """Rows fitted at or beyond a limit say only that the quantile is out there somewhere."""
    rows, q, inside = objective.rows, objective.quantile, objective.informative(coef)
    count = total(inside, design.sampling.frequencies)
    mostly_left = rows.total(objective.at_left) >= rows.total(objective.at_right)
    advice = f"Try a {'higher' if mostly_left else 'lower'} quantile"
    if count <= len(coef):
        raise NoEstimateError(
            f"The {q:g} quantile lies between the limits for only {count:,.10g} rows, too few for "
            f"{len(coef)} coefficients. {advice}, or use tobit."
        )
    if names := undetermined(design, rows.X, objective.weights * inside):
        raise NoEstimateError(
            f"The {q:g} quantile is censored in all the rows that could determine {names}. "
            f"{advice}, merge that level with another, or drop the term."
        )
    if objective.rests_on_few(coef):
        warn(
            f"The fit rests on only {count:,.10g} rows, whose {q:g} quantile it puts between the "
            f"limits, and may be far off. {advice}, or use tobit.",
            DataWarning,
        )
