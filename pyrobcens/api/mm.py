"""MM-estimation."""

from typing import Any, Literal

from pyrobcens.api.dask import builder_for, takes_dask
from pyrobcens.core.losses.families import BoundedLoss
from pyrobcens.core.losses.options import Tuning, mm_loss, s_loss
from pyrobcens.core.messages import checked_seed, one_of
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, DataWarning, warn
from pyrobcens.models.absorbed.robust import fit_absorbed_mm
from pyrobcens.models.high_breakdown.design_scale import TAU_CONSTANTS
from pyrobcens.models.high_breakdown.mm import fit_mm
from pyrobcens.models.high_breakdown.results import HighBreakdownResults
from pyrobcens.models.instruments.robust import fit_robust
from pyrobcens.results.exact_fit import binary_advice


@one_blas_thread
@takes_dask(setting=None)
def mm(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    psi: str | BoundedLoss | None = None,
    efficiency: float | None = None,
    breakdown: float | None = None,
    tuning: Tuning | None = None,
    s_tuning: Tuning | None = None,
    setting: Literal["KS2014"] | None = None,
    seed: int = 0,
    cov: Literal["robust", "classical"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> HighBreakdownResults:
    """MM-regression (Yohai 1987): as resistant as `s`, and nearly as efficient as least squares.

    An S fit, kept as ``initial``, gives a start and a scale. An M step with a wider loss follows.
    The estimate is that of ``robustbase::lmrob``, and with ``small_sample=False`` so is the rest.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, small_sample, offset, weights, weight_type
        As in `ols`.
    psi : {"bisquare", "optimal", "hampel", "lqq", "welsh"} or BoundedLoss, optional
        The family of both losses: bisquare by default, or lqq with `setting`. A loss object is
        the M step's loss.
    efficiency : float, optional
        The Gaussian efficiency, 0.95 by default. Less, such as robreg's 0.85, gives less bias.
    breakdown : float, optional
        The share of outliers to withstand: 0.5 by default, and at most.
    tuning, s_tuning : float or three floats, optional
        The constants of the M step instead of an efficiency, and of S instead of a breakdown point.
    setting : {"KS2014"}, optional
        Re-estimate the scale with allowance for each row's leverage, and repeat the M step (Koller
        and Stahel 2011). It keeps tests honest when there are few rows for each coefficient.
    seed : int
        Seeds the search's random starts.
    cov : {"robust", "classical"}, optional
        By default ``lmrob``'s: the sandwich or, with `setting`, the classical form.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.mm("light ~ temperature", rc.datasets.stars())
    >>> fit.params.round(4).to_dict()
    {'Intercept': -4.9694, 'temperature': 2.2532}
    >>> fit.outliers().tolist()
    [10, 19, 29, 33]
    """
    one_of("setting", setting, (None, "KS2014"))
    if psi is None:
        psi = "lqq" if setting else "bisquare"
    loss = mm_loss(psi, efficiency, tuning)
    initial_loss, b = s_loss(loss.name, breakdown, s_tuning)
    if setting and loss not in TAU_CONSTANTS:
        raise DataError(
            "setting='KS2014' is calibrated for psi='lqq' or 'bisquare' at 95% efficiency only. "
            "Leave out either the setting, or the options that change the loss."
        )
    seed = checked_seed(seed)
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
        forms=("absorbed", "instruments"),
    )
    design = builder_for(data, build_design)(
        formula, data, X, y, intercept=intercept, options=options, robust=True
    )
    choices = ("classical", "robust") if setting else ("robust", "classical")
    fit: Any = fit_absorbed_mm if design.absorbed else fit_robust if design.instruments else fit_mm
    result = fit(
        design,
        loss=loss,
        initial_loss=initial_loss,
        breakdown=b,
        setting=setting,
        seed=seed,
        cov=cov if design.absorbed else choose_covariance(cov, design.sampling, choices),
    )
    # An exact fit has given this advice. Outcomes that lie one apart have a unit of one.
    if result.scale and design.basis.y_unit == 1 and (advice := binary_advice(design)):
        warn(advice, DataWarning)
    return result
