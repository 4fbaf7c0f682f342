"""M-estimation."""

from typing import Any, Literal

from pyrobcens.api.dask import builder_for, takes_dask
from pyrobcens.core.losses.families import Loss
from pyrobcens.core.losses.options import Tuning, m_loss
from pyrobcens.core.messages import one_of
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.absorbed.robust import fit_absorbed_m
from pyrobcens.models.instruments.robust import fit_robust
from pyrobcens.models.m.m import SCALE_RULES, fit_m_design
from pyrobcens.models.m.results import MResults


@one_blas_thread
@takes_dask(scale_rule="updated")
def m(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    psi: str | Loss = "huber",
    efficiency: float | None = None,
    tuning: Tuning | None = None,
    scale_rule: Literal["updated", "fixed"] | None = None,
    cov: Literal["robust", "classical"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> MResults:
    """M-regression (Huber 1973). It resists outliers in the response, but not leverage points.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, small_sample, offset, weights, weight_type
        As in `ols`.
    psi : {"huber", "bisquare", "hampel", "optimal", "lqq", "welsh"} or Loss
        The loss.
    efficiency : float, optional
        The Gaussian efficiency, 0.95 by default. Hampel's loss defaults instead to the corners
        (2, 4, 8) of ``MASS::rlm``, which give 0.99.
    tuning : float or three floats, optional
        The loss's constants, instead of an efficiency.
    scale_rule : {"updated", "fixed"}, optional
        The default, "updated", starts from least squares and takes the scale from the median
        absolute residual at every step, as ``rlm`` does. "fixed" takes start and scale from `lav`,
        as robreg does. With absorbed effects both come from differences within units.
    cov : {"robust", "classical"}, optional
        The sandwich by default. The classical errors are ``rlm``'s.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.m("stack_loss ~ air_flow + water_temp", rc.datasets.stackloss())
    >>> fit.outliers().tolist()
    [3, 20]
    """
    loss = m_loss(psi, efficiency, tuning)
    one_of("scale_rule", scale_rule, (None, *SCALE_RULES))
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
        forms=("absorbed", "instruments"),
    )
    design = builder_for(data, build_design)(
        formula, data, X, y, intercept=intercept, options=options
    )
    fit: Any = (
        fit_absorbed_m if design.absorbed else fit_robust if design.instruments else fit_m_design
    )
    if design.absorbed:
        return fit(design, loss=loss, scale_rule=scale_rule, cov=cov)
    kind = choose_covariance(cov, design.sampling, ("robust", "classical"))
    return fit(design, loss=loss, scale_rule=scale_rule or "updated", cov=kind)
