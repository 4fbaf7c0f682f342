"""Least trimmed squares, raw and reweighted."""

from dataclasses import replace
from functools import partial
from math import sqrt
from typing import Any, Literal

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.messages import checked_seed, one_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.information import Information
from pyrobcens.inference.leverage import Leverages
from pyrobcens.models.m.anchor import anchored_covariance, is_ample
from pyrobcens.models.m.covariance import UndeterminedError
from pyrobcens.models.trimmed.corrections import (
    central_quantile,
    consistency_factor,
    inherited_influence,
    small_sample_factor,
)
from pyrobcens.models.trimmed.coverage import (
    WEIGHT_TYPES,
    checked_h,
    counted_rows,
    refuse_covariance,
    rescaled_h,
    written_out,
)
from pyrobcens.models.trimmed.lts_solver import fit_lts
from pyrobcens.models.trimmed.results import TrimmedResults
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.summary import number
from pyrobcens.search.batch import Batch

_CUTOFF = central_quantile(0.975)
_TOO_FEW_INLIERS = "The rows that are not outliers cannot give standard errors."
_NO_ERRORS = (
    "Raw LTS has no usable standard errors: they hang on the density of the errors at the point of "
    "trimming, and its Gaussian efficiency is as low as 7%. Use reweight=True, or `mm`."
)


@one_blas_thread
def lts(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    h: int | None = None,
    reweight: bool = False,
    seed: int = 0,
    cov: Literal["robust", "classical"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> TrimmedResults:
    """Least trimmed squares (Rousseeuw 1984): least squares on the h rows that fit best.

    Parameters
    ----------
    formula, data, X, y, intercept, small_sample, offset
        As in `ols`.
    h : int, optional
        The number of rows to fit. The default, ``(n + p + 1) // 2``, resists the most outliers.
    reweight : bool
        Refit by least squares to every row within 2.24 scales of the raw fit, as ``ltsReg`` does.
        The raw fit is then `initial`, and `objective` is still its objective.
    seed : int
        Seeds the search's random starts.
    cov : {"robust", "classical"}, optional
        For the reweighted fit only. The default errors allow for the rows having been chosen by
        the raw fit. The classical errors, those of ``summary(ltsReg)``, do not and are too small.
    cluster : str or array, optional
        For the reweighted fit only, as in `ols`.
    weights, weight_type
        As in `ols`: whole frequency weights, or precision weights.

    Notes
    -----
    Both scales carry the consistency and small-sample factors of Pison, Van Aelst and Willems
    (2002). `robustness_weights` is 1 for the rows that the least-squares fit uses and else 0.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.lts("light ~ temperature", rc.datasets.stars())
    >>> fit.params.round(3).to_dict(), round(fit.objective, 4)
    ({'Intercept': -13.624, 'temperature': 4.219}, 0.8369)
    """
    seed = checked_seed(seed)
    if not one_of("reweight", reweight, (False, True)):
        refuse_covariance(cov, cluster, _NO_ERRORS)
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
        weight_types=WEIGHT_TYPES,
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options, robust=True)
    kind = choose_covariance(cov, design.sampling, ("robust", "classical")) if reweight else None
    if h is None:
        h = (counted_rows(design) + len(design.names) + 1) // 2
    return fit_lts_design(design, h=h, reweight=reweight, seed=seed, cov=kind)


def fit_lts_design(
    design: Design,
    *,
    h: int,
    reweight: bool,
    seed: int,
    cov: str | None,
    chosen_for: int | None = None,
) -> TrimmedResults:
    rows, n, p = design.rows(), counted_rows(design), len(design.names)
    h = checked_h(rescaled_h(h, chosen_for, n, p), n, p)
    found = fit_lts(written_out(rows), h, seed)
    size = found.objective * design.residual_unit
    objective = h * size * size
    raw = TrimmedResults(
        estimator="lts",
        title="Least trimmed squares",
        design=design,
        options={"h": h, "reweight": False, "seed": seed, "cov": None},
        _fitter=partial(fit_lts_design, chosen_for=n),
        _coef=found.coef,
        scale=size * _correction(design, h, h, reweighted=False),
        _covariance=Covariance.none(_NO_ERRORS)
        if size
        else report_exact_fit(design, fitted_exactly(rows, found.coef)),
        objective=objective,
        _row_weights=_closest(rows, found.coef, h).astype(float) if size else None,
        _details=(("h", f"{h:,} of {n:,}"), ("Objective", number(objective))),
        _remarks=found.notes,
    )
    if not reweight:
        return raw
    fit = replace(
        raw,
        title="Reweighted least trimmed squares",
        options={**raw.options, "reweight": True, "cov": cov},
        initial=raw,
    )
    return _reweighted(fit, rows) if size else fit


def _correction(design: Design, h: int, kept: float, *, reweighted: bool) -> float:
    """What turns the root mean square of the `kept` smallest residuals into a scale."""
    n, p, intercept = counted_rows(design), len(design.names), design.basis.constant is not None
    if kept == n:
        return 1.0
    factor = small_sample_factor(n, p, h, intercept=intercept, reweighted=reweighted)
    return consistency_factor(kept / n) * factor


def _closest(rows: ArrayRows, coef: Floats, h: int) -> Bools:
    """The h rows that are closest to the fit, and any that tie with the last."""
    sizes = np.abs(rows.residuals(coef))
    return sizes <= Batch(rows).quantile(sizes[None], h / rows.count)


def _reweighted(raw: TrimmedResults, rows: ArrayRows) -> TrimmedResults:
    """Least squares on the rows that the raw fit does not flag."""
    design, h, p = raw.design, raw.options["h"], len(raw._coef)
    cut, closest = _CUTOFF * raw.scale / design.residual_unit, _closest(rows, raw._coef, h)
    unflagged = np.abs(rows.residuals(raw._coef)) <= cut
    # Rounded data can leave only rows that are fitted exactly, though too few for a zero scale.
    for kept in (unflagged, unflagged | closest):
        inliers = rows.with_columns(weights=rows.weighted(1.0 * kept))
        coef, root = _least_squares(inliers, raw._coef)
        residuals, count = rows.residuals(coef), inliers.count
        squares = float(rows.total(np.square(residuals * kept)))
        if count > p and squares > count * rows.rounding(coef) ** 2:
            break
    scale = sqrt(squares / (count - 1)) * _correction(design, h, count, reweighted=True)
    if raw.options["cov"] == "classical":
        covariance = _classical_covariance(rows, coef, scale)
    else:
        inherited = inherited_influence(cut, squares / (count - p), h / count)
        scored = rows.with_columns(kept=kept, score=(kept + inherited * closest) * residuals)
        sampling = design.sampling
        information = Information(scored, lambda b: b["kept"].astype(float), sampling.is_sampled)
        known = Leverages(information, lambda b: (b.X.T * b["score"]).T)
        equations = EstimatingEquations(
            scored, root @ root.T, known.scores, count, hc1=True, known=known
        )
        if sampling.small_sample and not is_ample(equations, sampling):
            covariance = _anchored_covariance(raw, rows, coef)
        else:
            covariance = equations.covariance(sampling)
    return replace(
        raw,
        _coef=coef,
        scale=scale * design.residual_unit,
        _covariance=covariance,
        _row_weights=kept.astype(float),
        _details=(*raw._details, ("Refitted to", f"{count:,.0f} observations")),
    )


def _least_squares(rows: ArrayRows, coef: Floats) -> tuple[Floats, Floats]:
    """The fit, and a root of the inverse Gram matrix. A level without weight stays at `coef`."""
    root = whitener(rows)
    # The second pass removes the rounding error of the normal equations.
    for _ in range(2):
        coef = coef + root @ (rows.cross(rows.residuals(coef)) @ root)
    return coef, root


def _anchored_covariance(raw: TrimmedResults, rows: ArrayRows, coef: Floats) -> Covariance:
    try:
        return anchored_covariance(coef, raw._anchor(rows), raw.design.sampling)
    except UndeterminedError:
        return Covariance.none(_TOO_FEW_INLIERS)


def _classical_covariance(rows: ArrayRows, coef: Floats, scale: float) -> Covariance:
    """The least-squares formula on the rows that the reweighted fit does not flag."""
    residuals = rows.residuals(coef)
    kept = np.abs(residuals) <= _CUTOFF * scale
    inliers = rows.with_columns(weights=rows.weighted(1.0 * kept))
    root, df = whitener(inliers), inliers.count - len(coef)
    if df <= 0 or root.shape[1] < len(root):
        return Covariance.none(_TOO_FEW_INLIERS)
    variance = rows.total(np.square(residuals * kept)) / df
    return Covariance(
        "classical", "classical, ignoring the choice of rows", variance * root @ root.T, df
    )
