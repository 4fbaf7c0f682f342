"""GM-estimation."""

from dataclasses import replace
from typing import Any, Literal

from pyrobcens.core.losses.families import Loss
from pyrobcens.core.losses.options import Tuning, m_loss
from pyrobcens.core.messages import one_of
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.m.covariance import huber_covariance
from pyrobcens.models.m.estimate import MALLOWS, in_memory
from pyrobcens.models.m.fitting import describe, fitted
from pyrobcens.models.m.m import SCALE_RULES, m_estimate
from pyrobcens.models.m.results import GMResults
from pyrobcens.search.distances import robust_distances


@one_blas_thread
def gm(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    psi: str | Loss = "huber",
    efficiency: float | None = None,
    tuning: Tuning | None = None,
    scale_rule: Literal["updated", "fixed"] = "updated",
    cov: Literal["robust", "classical"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> GMResults:
    """Mallows-type GM-regression: `m` with less weight for rows whose predictors are unusual.

    A row's ``leverage_weights`` is ``min(1, c / d**2)``, where d is its robust distance in the
    continuous columns and c the 95% point of chi-square. So no single row has unbounded influence,
    at some cost in efficiency. Against many leverage points, `mm` is safer.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, small_sample, offset, weights, weight_type
        As in `ols`.
    psi, efficiency, tuning, scale_rule
        As in `m`. The efficiency is that of the loss, before the leverage weights.
    cov : {"robust", "classical"}, optional
        The sandwich by default.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.gm("light ~ temperature", rc.datasets.stars())
    >>> fit.leverage_weights.nsmallest(4).index.sort_values().tolist()
    [10, 19, 29, 33]
    """
    loss = m_loss(psi, efficiency, tuning)
    one_of("scale_rule", scale_rule, tuple(SCALE_RULES))
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options, robust=True)
    kind = choose_covariance(cov, design.sampling, ("robust", "classical"))
    return fit_gm(design, loss=loss, scale_rule=scale_rule, cov=kind)


def fit_gm(design: Design, *, loss: Loss, scale_rule: str, cov: str) -> GMResults:
    mallows = robust_distances(design.X, design.sampling.case_weights).mallows_weights()
    mallows.flags.writeable = False
    rows = design.rows().with_columns(**{MALLOWS: mallows})
    # The solver takes the Mallows weights as case weights, but they count no observations.
    solved = m_estimate(
        rows.assign(weights=lambda b: b.weighted(b[MALLOWS])), loss, scale_rule, rows.count
    )
    residuals = rows.with_columns(y=in_memory(solved.rows).y)
    estimate = replace(solved, rows=residuals, has_mallows_weights=True)
    return GMResults(
        estimator="gm",
        title="GM regression",
        options={"loss": loss, "scale_rule": scale_rule, "cov": cov},
        _fitter=fit_gm,
        _mallows_weights=mallows,
        _details=(
            ("Loss", describe(loss)),
            ("Scale rule", SCALE_RULES[scale_rule]),
            ("Leverage", f"{(mallows < 1).sum():,} rows have a Mallows weight below 1"),
        ),
        **fitted(design, estimate, cov, huber_covariance),
    )
