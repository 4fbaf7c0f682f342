"""The comparison of fits with instruments with R."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrobcens.auditing.reference import (
    Reference,
    common_answer,
    common_data,
    common_options,
    written_out,
)
from pyrobcens.data.design import censoring_of
from pyrobcens.errors import muted
from pyrobcens.models.absorbed.reference import least_squares as within
from pyrobcens.models.high_breakdown.reference import high_breakdown
from pyrobcens.models.instruments.absorbed import AbsorbedTwoStageResults
from pyrobcens.models.instruments.designs import on_instruments, second_stage_design
from pyrobcens.models.instruments.least_squares import TwoStageResults
from pyrobcens.models.instruments.robust import RobustInstrumentedResults, RobustStages
from pyrobcens.models.instruments.tobit import InstrumentedTobitResults
from pyrobcens.models.linear.reference import least_squares
from pyrobcens.models.m.reference import m


def two_stages(fit: TwoStageResults | AbsorbedTwoStageResults) -> Reference:
    is_absorbed = isinstance(fit, AbsorbedTwoStageResults)
    plain = within(fit) if isinstance(fit, AbsorbedTwoStageResults) else least_squares(fit)
    return replace(
        plain,
        title="AER::ivreg" + " within levels" * is_absorbed,
        fit="fit_absorbed_ivreg" if is_absorbed else "fit_ivreg",
        data={**plain.data, "Z": on_instruments(fit.design).X},
        ours=_without_r2(plain),
    )


def tobit(fit: InstrumentedTobitResults) -> Reference:
    design, censoring = fit.design, censoring_of(fit.design)
    data = {
        "lower": censoring.lower,
        "upper": censoring.upper,
        "S": np.ones((len(design.y), 1)),
        "Z": on_instruments(design).X,
        "x": design.X[:, design.endogenous],
    }
    model = {"law": "gaussian", "log": fit.family.log, "scale_formula": False, "truncated": False}
    ours = {
        "scale": fit.scale,
        "scale_se": fit.tidy_scale()["std_error"].to_numpy() / fit.scale,
        "cov": fit.cov_params(full=True).to_numpy(),
        "loglik": fit.llf,
    }
    return Reference(
        title="the joint likelihood maximised in R",
        fit="fit_joint_likelihood",
        restart="fit_joint_likelihood",
        data=common_data(fit) | data,
        options=common_options(fit) | model,
        ours=common_answer(fit) | ours,
        names=design.names,
        scale_names=("sigma",),
    )


def robust(fit: RobustInstrumentedResults) -> Reference:
    """R fits ``y - v'b`` to (w, h), which gives our coefficients back only if they are a root."""
    stages = fit._stages
    assert isinstance(stages, RobustStages)
    design = second_stage_design(stages.design, stages.fitted)
    with muted():
        second = stages.regress(
            replace(design, y=design.y - stages.residuals @ fit._endogenous_coef)
        )
    shown: Any = replace(
        second,
        _coef=fit._coef,
        scale=fit.scale,
        objective=fit.objective,
        _covariance=fit.covariance,
    )
    pooled = high_breakdown(shown) if stages.is_mm else m(shown)
    data, _ = written_out(second, common_data(second) | {"v": stages.residuals}, {})
    options = {
        "constants": stages.options["loss"].constants,
        "endogenous": [j + 1 for j in fit.design.endogenous],
    }
    reason = "R is given ours. Each fit in first_stage has an audit of its own."
    return replace(
        pooled,
        title=f"{pooled.title} at our root",
        fit=f"instrumented({pooled.fit})",
        restart=f"instrumented({pooled.restart})",
        data={**pooled.data, "v": data["v"], "second": data["X"]},
        options={**pooled.options, **options},
        ours=_without_r2(pooled),
        unchecked={**pooled.unchecked, "first stages and rows set aside": reason},
    )


def _without_r2(reference: Reference) -> dict[str, Any]:
    return {key: value for key, value in reference.ours.items() if key != "rsquared"}


REFERENCES = {"ols": two_stages, "tobit": tobit, "m": robust, "mm": robust}
