"""The comparison of fits with absorbed effects with R's fits with dummies."""

from dataclasses import replace

from pyrobcens.auditing.reference import (
    Reference,
    common_answer,
    without_covariance,
)
from pyrobcens.models.absorbed.audited import absorbed_data, absorbed_options, has_exact_leverages
from pyrobcens.models.absorbed.censored_results import AbsorbedLikelihoodResults
from pyrobcens.models.absorbed.ols import AbsorbedLeastSquaresResults
from pyrobcens.models.absorbed.results import Absorbed
from pyrobcens.models.absorbed.robust import AbsorbedRobustResults
from pyrobcens.models.absorbed.robust_reference import m_equations
from pyrobcens.models.censored import reference as pooled

_APPROXIMATE = "With so many levels in two factors, their correction approximates the leverages."


def least_squares(fit: AbsorbedLeastSquaresResults) -> Reference:
    data, ours = absorbed_data(fit), common_answer(fit) | {"scale": fit.scale}
    if fit.design.sampling.is_sampled:
        data["w"] = data["w"] / data["w"].mean()
    reference = Reference(
        title="stats::lm with dummies",
        fit="fit_absorbed_lm",
        data=data,
        options=absorbed_options(fit),
        ours=ours | ({"rsquared": fit.rsquared} if fit.scale else {}),
        names=fit.design.names,
    )
    return _without_approximations(fit, reference, fit.covariance.kind == "robust")


def likelihood(fit: AbsorbedLikelihoodResults) -> Reference:
    given, is_corrected = pooled.censored(fit), fit.design.sampling.small_sample
    data = absorbed_data(fit) | {name: given.data[name] for name in ("lower", "upper", "S")}
    options, ours = {**given.options, **absorbed_options(fit)}, dict(given.ours)
    ours.pop("scale_coef", None)
    is_exact = is_corrected and has_exact_leverages(fit)
    reference = Reference(
        title="survival::survreg with dummies",
        fit="fit_absorbed_likelihood",
        data=data,
        options=options | ({"correct_scale": True} if is_exact else {}),
        ours=ours | {"scale": fit.scale if is_exact else fit.ml_scale},
        names=given.names,
        scale_names=given.scale_names,
    )
    if is_corrected and not is_exact:
        reference = replace(reference, unchecked={"corrected scale": _APPROXIMATE})
    return _without_approximations(fit, reference, fit.covariance.kind != "cluster")


def robust(fit: AbsorbedRobustResults) -> Reference:
    return _without_approximations(fit, m_equations(fit), fit.covariance.kind == "robust")


def _without_approximations(fit: Absorbed, reference: Reference, uses_leverages: bool) -> Reference:
    if uses_leverages and fit.design.sampling.small_sample and not has_exact_leverages(fit):
        return without_covariance(reference, _APPROXIMATE)
    return reference


REFERENCES = {
    "ols": least_squares,
    "tobit": likelihood,
    "intreg": likelihood,
    "m": robust,
    "mm": robust,
}
