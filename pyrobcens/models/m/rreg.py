"""Stata's rreg."""

from functools import partial
from typing import Any, Literal

import numpy as np

from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.losses.families import Bisquare
from pyrobcens.core.messages import between
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.inference.identification import check_levels
from pyrobcens.models.m.covariance import (
    MEstimate,
    pseudo_value_covariance,
)
from pyrobcens.models.m.fitting import covariance_of, describe
from pyrobcens.models.m.results import RregResults
from pyrobcens.models.m.rreg_solver import fit_rreg
from pyrobcens.models.m.solver import objective
from pyrobcens.results.exact_fit import report_exact_fit


@one_blas_thread
def rreg(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    tune: float = 7,
    tolerance: float = 0.01,
    cov: Literal["classical", "robust"] | None = None,
    cluster: PerRow = None,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "precision"] | None = None,
) -> RregResults:
    """Stata's ``rreg``: drop rows with Cook's distance above 1, then reweight twice over.

    Huber weights come first, and biweights follow. Leverage points that mask each other pass the
    screen, so use it to reproduce Stata's results, and `mm` for new work.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, offset, weights, weight_type
        As in `ols`.
    tune : float
        The biweight rejects residuals beyond about this many median absolute deviations.
    tolerance : float
        Stop once no weight changes by more. The answer depends on it, as Stata's does.
    cov : {"classical", "robust"}, optional
        By default Stata's classical errors, from pseudo-values.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.rreg("stack_loss ~ air_flow + water_temp + acid_conc", rc.datasets.stackloss())
    >>> fit.params.round(4).tolist()
    [-41.6703, 0.8527, 0.8734, -0.1224]
    """
    tune, tolerance = between("tune", tune, 0, np.inf), between("tolerance", tolerance, 0, 1)
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        weight_types=("frequency", "precision"),
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options, robust=True)
    kind = choose_covariance(cov, design.sampling, ("classical", "robust"))
    return fit_rreg_design(design, tune=tune, tolerance=tolerance, cov=kind)


def fit_rreg_design(design: Design, *, tune: float, tolerance: float, cov: str) -> RregResults:
    loss, problem = Bisquare(4.685 * tune / 7), design.rows()
    found = fit_rreg(problem, loss, tolerance)
    fit, kept, sampling = found.fit, found.kept, design.sampling
    if not kept.all():
        sampling = sampling.take(np.flatnonzero(kept))
        if sampling.n_clusters == 1:
            raise DataError("Cook's distance leaves rows of only one cluster. Leave cluster out.")
    notes: tuple[str, ...] = ()
    if fit.scale == 0:
        errors, value = report_exact_fit(design, fitted_exactly(problem, fit.coef)), np.nan
    else:
        estimate = MEstimate(
            found.problem.with_columns(**sampling.columns), loss, fit.residuals, fit.scale
        )
        classical = partial(pseudo_value_covariance, weights=fit.weights)
        errors = covariance_of(estimate, design, cov, classical, sampling)
        value = objective(found.problem, loss, fit.residuals, fit.scale)
        notes = check_levels(design, problem.y - problem.X @ fit.coef, fit.scale)
    row_weights = np.zeros(len(kept))
    row_weights[kept] = fit.weights
    screened = f"{(~kept).sum():,} of those rows left out for a Cook's distance above 1"
    passes = f"{len(found.huber_changes)} Huber, {len(found.biweight_changes)} biweight"
    return RregResults(
        estimator="rreg",
        title="Robust regression (rreg)",
        design=design,
        options={"tune": tune, "tolerance": tolerance, "cov": cov},
        _fitter=fit_rreg_design,
        _coef=fit.coef,
        scale=fit.scale * design.residual_unit,
        _covariance=errors,
        objective=value,
        loss=loss,
        _row_weights=row_weights,
        _kept_nobs=sampling.nobs,
        huber_changes=found.huber_changes,
        biweight_changes=found.biweight_changes,
        _details=(("Screen", screened), ("Loss", describe(loss)), ("Passes", passes)),
        _remarks=notes,
    )
