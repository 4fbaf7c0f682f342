"""Stata's rreg."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pyrobcens.core.losses.families import Bisquare
from pyrobcens.core.messages import between
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.models.m.estimate import in_memory
from pyrobcens.models.m.fitting import describe, fitted
from pyrobcens.models.m.results import RregResults
from pyrobcens.models.m.rreg_solver import KEPT, WEIGHT, fit_rreg, pseudo_value_covariance

# Stata's biweight has this tuning constant when its `tune` has the default value.
_TUNING, _DEFAULT_TUNE = 4.685, 7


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
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "precision"] | None = None,
) -> RregResults:
    """Stata's ``rreg``: drop rows with Cook's distance above 1, then reweight twice over.

    Huber weights come first, and biweights follow. Leverage points that mask each other pass the
    screen, so use it to reproduce Stata's results, and `mm` for new work.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, small_sample, offset, weights, weight_type
        As in `ols`.
    tune : float
        The biweight rejects residuals beyond about this many median absolute deviations.
    tolerance : float
        Stop once no weight changes by more. The answer depends on it, as Stata's does.
    cov : {"classical", "robust"}, optional
        By default Stata's classical errors, from pseudo-values. Its p-values and intervals need
        ``small_sample=False`` too.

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
        small_sample=small_sample,
        weight_types=("frequency", "precision"),
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options, robust=True)
    kind = choose_covariance(cov, design.sampling, ("classical", "robust"))
    return fit_rreg_design(design, tune=tune, tolerance=tolerance, cov=kind)


def fit_rreg_design(design: Design, *, tune: float, tolerance: float, cov: str) -> RregResults:
    loss = Bisquare(_TUNING * tune / _DEFAULT_TUNE)
    found = fit_rreg(design.rows(), loss, tolerance)
    estimate, rows, sampling = found.estimate, in_memory(found.estimate.rows), design.sampling
    if screened := np.count_nonzero(~rows[KEPT]):
        kept = np.flatnonzero(rows[KEPT])
        sampling = sampling.take(kept)
        if sampling.n_clusters == 1:
            raise DataError("Cook's distance leaves rows of only one cluster. Leave cluster out.")
        # A cluster that has lost all its rows is not counted, so the others are numbered anew.
        codes = {name: np.zeros(len(rows.y), np.intp) for name in sampling.columns}
        for name, values in sampling.columns.items():
            codes[name][kept] = values
        estimate = replace(estimate, rows=rows.with_columns(**codes))
    passes = f"{len(found.huber_changes)} Huber, {len(found.biweight_changes)} biweight"
    return RregResults(
        estimator="rreg",
        title="Robust regression (rreg)",
        options={"tune": tune, "tolerance": tolerance, "cov": cov},
        _fitter=fit_rreg_design,
        _row_weights=rows[WEIGHT] if estimate.scale else None,
        _kept=rows[KEPT],
        huber_changes=found.huber_changes,
        biweight_changes=found.biweight_changes,
        _details=(
            ("Screen", f"{screened:,} of those rows left out for a Cook's distance above 1"),
            ("Loss", describe(loss)),
            ("Passes", passes),
        ),
        **fitted(design, estimate, cov, pseudo_value_covariance, sampling),
    )
