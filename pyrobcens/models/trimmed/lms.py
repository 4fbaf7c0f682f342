"""Least median of squares."""

from functools import partial
from typing import Any

from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.messages import checked_seed
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.trimmed.corrections import central_quantile
from pyrobcens.models.trimmed.coverage import (
    WEIGHT_TYPES,
    checked_h,
    counted_rows,
    refuse_covariance,
    rescaled_h,
    written_out,
)
from pyrobcens.models.trimmed.lms_solver import fit_lms
from pyrobcens.models.trimmed.results import LmsResults
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.summary import number

_NO_ERRORS = (
    "LMS has no standard errors: it converges at the cube root of n to a non-Gaussian limit, "
    "and the bootstrap fails too. Use `mm`, which resists outliers as well and has valid ones."
)


@one_blas_thread
def lms(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    h: int | None = None,
    seed: int = 0,
    cov: None = None,
    cluster: None = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> LmsResults:
    """Least median of squares (Rousseeuw 1984): the narrowest strip that holds half of the rows.

    It finds outliers, but is too imprecise to report: use `mm` for estimates and tests.

    Parameters
    ----------
    formula, data, X, y, intercept, offset
        As in `ols`.
    h : int, optional
        The fit minimises the h-th smallest squared residual; ``(n + 1) // 2`` by default.
    seed : int
        Seeds the search's random starts.
    small_sample : bool
        It changes nothing, since LMS has no inference to correct.
    cov, cluster
        Refused, since LMS has no standard errors.
    weights, weight_type
        As in `ols`: whole frequency weights, or precision weights.

    Notes
    -----
    The scale is ``(1 + 5 / (n - p)) sqrt(objective) / qnorm((n + h) / 2n)``, as in Rousseeuw and
    Leroy (1987).

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.lms("light ~ temperature", rc.datasets.stars())
    >>> fit.params.round(2).to_dict(), round(fit.objective, 4)
    ({'Intercept': -12.76, 'temperature': 4.0}, 0.0676)
    """
    seed = checked_seed(seed)
    refuse_covariance(cov, cluster, _NO_ERRORS)
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        small_sample=small_sample,
        weight_types=WEIGHT_TYPES,
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options, robust=True)
    n, p = counted_rows(design), len(design.names)
    if h is None and p < n <= 2 * p:
        raise DataError(
            f"LMS fits half of the rows, and with {p} coefficients any half of {n} can be fitted "
            f"exactly. Give h from {p + 1} to {n}, or use `lts` or `mm`."
        )
    return fit_lms_design(design, h=(n + 1) // 2 if h is None else h, seed=seed)


def fit_lms_design(
    design: Design, *, h: int, seed: int, chosen_for: int | None = None
) -> LmsResults:
    rows, n, p = design.rows(), counted_rows(design), len(design.names)
    h = checked_h(rescaled_h(h, chosen_for, n, p), n, p)
    found = fit_lms(written_out(rows), h, seed)
    size = found.objective * design.residual_unit
    objective = size * size
    scale = (1 + 5 / (n - p)) * size / central_quantile(min(h, n - 0.5) / n)
    return LmsResults(
        estimator="lms",
        title="Least median of squares",
        design=design,
        options={"h": h, "seed": seed},
        _fitter=partial(fit_lms_design, chosen_for=n),
        _coef=found.coef,
        scale=scale,
        _covariance=Covariance.none(_NO_ERRORS)
        if scale
        else report_exact_fit(design, fitted_exactly(rows, found.coef)),
        objective=objective,
        _details=(("h", f"{h:,} of {n:,}"), ("Objective", number(objective))),
        _remarks=found.notes,
    )
