"""A generalised linear model by maximum likelihood, from its design."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pyrobcens.core.conditioning import rounding_error
from pyrobcens.core.linalg import total
from pyrobcens.data.design import Design
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.separation import Separation
from pyrobcens.models.glm.covariance import likelihood_covariance
from pyrobcens.models.glm.equations import arguments, glm_rows
from pyrobcens.models.glm.existence import check_estimable, maximum
from pyrobcens.models.glm.families import Gamma, choose_family
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.separated import fit_separated


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LikelihoodGLMResults(GLMResults):
    """The result of `glm`."""

    @cached_property
    def llf(self) -> float:
        fit = self._remainder or self
        return total(fit.family.log_density(*fit._arguments), fit.design.sampling.weights)


def on_link_scale(design: Design) -> Design:
    """The design with a basis that leaves the linear predictor alone, since it has no units."""
    return replace(design, basis=replace(design.basis, y_centre=0.0, y_unit=1.0))


def title(family: str, link: str) -> str:
    return f"{family.replace('_', ' ').capitalize()} regression ({link} link)"


def fit_glm(
    design: Design,
    *,
    family: str,
    link: str | None = None,
    cov: str = "classical",
    dispersion: float | None = None,
) -> LikelihoodGLMResults:
    """Fit a design whose `y` suits the family."""
    design, law = on_link_scale(design), choose_family(family, link, dispersion)
    options: dict[str, Any] = {
        "family": family,
        "link": law.link,
        "cov": cov,
        "dispersion": dispersion,
    }
    is_free = dispersion is None and family in ("gamma", "negative_binomial")
    check_estimable(design, law, free_dispersion=is_free)
    root = maximum(design, law, free_dispersion=is_free)
    if isinstance(root, Separation):
        return fit_separated(design, root, partial(fit_glm, **options))

    equations, scale, covariance = root.equations, 1.0, None
    if isinstance(law, Gamma):
        scale = _pearson_scale(design, law, root.coef) if is_free else law.dispersion**0.5
        equations = equations.with_dispersion(scale**2)
        if scale == 0:
            covariance = report_exact_fit(design, np.ones(len(design.y), bool))
    return LikelihoodGLMResults(
        estimator="glm",
        title=title(family, law.link),
        design=design,
        options=options,
        _fitter=fit_glm,
        _coef=root.coef,
        scale=scale,
        _covariance=covariance or _covariance,
        _equations=equations,
    )


def _pearson_scale(design: Design, family: Gamma, coef: Any) -> float:
    """The root of Pearson's statistic over its degrees of freedom; 0 if it is rounding error."""
    squares = glm_rows(design).sum(lambda b: b.total(family.pearson(*arguments(b, coef)).r ** 2))
    scale = float(np.sqrt(squares / (design.sampling.nobs - len(coef))))
    return scale if scale > rounding_error(coef) else 0.0


def _covariance(fit: LikelihoodGLMResults) -> Covariance:
    df = fit.df_resid if fit._is_gamma and fit.options["dispersion"] is None else np.inf
    return likelihood_covariance(fit.design, fit._equations, fit._coef, fit.options["cov"], df)
