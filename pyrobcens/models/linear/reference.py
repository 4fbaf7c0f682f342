"""The comparison of least squares with R."""

from pyrobcens.auditing.reference import (
    Reference,
    common_answer,
    common_data,
    common_options,
    r_sees_the_constant,
)
from pyrobcens.models.linear.results import LeastSquaresResults


def least_squares(fit: LeastSquaresResults) -> Reference:
    data, ours = common_data(fit), common_answer(fit) | {"scale": fit.scale}
    if fit.design.sampling.weight_type == "sampling":
        data["w"] = data["w"] / data["w"].mean()
    if fit.scale and r_sees_the_constant(fit):
        ours["rsquared"] = fit.rsquared
    return Reference(
        title="stats::lm",
        fit="fit_lm",
        data=data,
        options=common_options(fit),
        ours=ours,
        names=fit.design.names,
    )


REFERENCES = {"ols": least_squares}
