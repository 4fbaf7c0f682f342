"""Regression of a response whose reaching a limit has an equation of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.linalg import block_diag

from pyrobcens.core.distributions import FAMILIES
from pyrobcens.core.messages import one_of
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, choose_covariance
from pyrobcens.data.censoring.build import WEIGHT_TYPES
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.censored.covariance import classical, for_truncation
from pyrobcens.models.censored.fitting import COVARIANCES
from pyrobcens.models.censored.maximum import in_user_units, maximum, score_equations
from pyrobcens.models.censored.solver import CensoredFit
from pyrobcens.models.selection.build import build_hurdle_design
from pyrobcens.models.selection.design import TwoPartDesign
from pyrobcens.models.selection.hurdle_results import HurdleResults
from pyrobcens.models.selection.probit import Probit, stacked_sandwich, weight_ratio


@one_blas_thread
def hurdle(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    left: PerRow = 0,
    participation: str | None = None,
    dist: Literal["gaussian", "lognormal"] = "gaussian",
    cov: Literal["classical", "robust"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
) -> HurdleResults:
    """Cragg's (1971) two parts: a probit for exceeding a limit, and the amount if a row does.

    Tobit makes one equation decide both. Here a variable can make a purchase likelier and yet
    smaller. The coefficients are those of the amount; `participation` has the probit's.

    Parameters
    ----------
    formula, data, X, y, intercept
        The amount's equation, as in `ols`.
    left : float, str or array
        The limit. A row at or below it does not participate.
    participation : str, optional
        The probit's terms, as in ``"~ age + kids"``. By default they are the amount's.
    dist : {"gaussian", "lognormal"}
        The amount is Gaussian, or its logarithm is, truncated at the limit.
    cov, cluster, small_sample, offset, weights, weight_type
        As in `tobit`. The offset is the amount's.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.hurdle("affairs ~ age + rating", rc.datasets.affairs(), dist="lognormal")
    >>> fit.params.round(2).rating.item(), fit.participation.params.round(2).rating.item()
    (-0.19, -0.3)
    """
    family = FAMILIES[one_of("dist", dist, ("gaussian", "lognormal"))]
    design = build_hurdle_design(
        formula,
        data,
        X,
        y,
        intercept=intercept,
        participation=participation,
        left=left,
        log=family.log,
        options=RowOptions(
            offset=offset,
            weights=weights,
            weight_type=weight_type,
            cluster=cluster,
            small_sample=small_sample,
            weight_types=WEIGHT_TYPES,
        ),
    )
    return fit_hurdle(design, dist=dist, cov=choose_covariance(cov, design.sampling, COVARIANCES))


def fit_hurdle(design: TwoPartDesign, *, dist: str, cov: str) -> HurdleResults:
    """The likelihood is a product, so each part is maximised alone."""
    family, probit = FAMILIES[dist], Probit.of(design, cov)
    amount = maximum(design.outcome, family)
    assert isinstance(amount, CensoredFit)  # exact rows are never separated
    return HurdleResults(
        estimator="hurdle",
        title=f"Hurdle model ({dist})",
        design=design,
        options={"dist": dist, "cov": cov},
        _fitter=fit_hurdle,
        _coef=amount.params[:-1],
        scale=design.basis.y_unit * np.exp(amount.params[-1]),
        _covariance=_covariance(design, dist, cov, probit, amount),
        _separation=probit.separation(len(design.names)),
        _probit=probit.fit,
        _loglik=probit.fit.llf + in_user_units(amount.loglik, design.outcome, family),
        family=family,
    )


def _covariance(
    design: TwoPartDesign, dist: str, cov: str, probit: Probit, amount: CensoredFit
) -> Covariance:
    """The parts are independent under the model, but the scores of a cluster's rows are not."""
    outcome, family, p = design.outcome, FAMILIES[dist], len(design.names)
    bread = block_diag(amount.inverse_information * weight_ratio(design, outcome), probit.bread)
    order = np.r_[:p, p + 1 : len(bread), p]
    if cov == "classical":
        matrix = probit.in_whole(probit.in_whole(bread[np.ix_(order, order)], p).T, p)
        return replace(classical(outcome, family, amount), conditioned=matrix)
    own = score_equations(outcome, family, amount)
    rows: Any = own.rows
    scores = np.hstack([design.spread(own.scores(rows)), probit.scores])
    working = own.working_weights(rows)
    stacked = stacked_sandwich(design, probit.in_whole(bread[order], p), scores, working)
    return for_truncation(outcome, family, amount, stacked)
