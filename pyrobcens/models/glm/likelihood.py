"""A generalised linear model by maximum likelihood, from its design."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.basis import rounding_error
from pyrobcens.core.linalg import total
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.separation import Separation
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.glm.covariance import classical, likelihood_equations, sandwich
from pyrobcens.models.glm.equations import arguments, glm_rows, on_link_scale
from pyrobcens.models.glm.existence import check_estimable, maximum
from pyrobcens.models.glm.families import Gamma, GLMFamily, choose_family
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.models.glm.solver import Root
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.likelihood import BoundaryTest, MaximumLikelihood, separation_advice
from pyrobcens.results.separated import fit_separated
from pyrobcens.results.summary import Facts, number


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LikelihoodGLMResults(GLMResults, MaximumLikelihood):
    """The result of `glm`."""

    @property
    def n_params(self) -> int:
        """The number of coefficients, and of any dispersion that was estimated."""
        return len(self._coef) + self._law.is_free

    @property
    def df_resid(self) -> float:
        """Observations less coefficients."""
        return self.nobs - len(self._coef)

    @property
    def deviance(self) -> float:
        """The weighted sum of the squared deviance residuals."""
        return total(self.residuals("deviance").to_numpy() ** 2, self.design.sampling.weights)

    @property
    def _law(self) -> GLMFamily:
        """The family as it was asked for."""
        return choose_family(*(self.options[name] for name in ("family", "link", "dispersion")))

    def _supremum(self, design: Design, enough: float = np.inf) -> float:
        rows = glm_rows(design)
        found = maximum(design, rows, self._law)
        if isinstance(found, Separation):
            return self._supremum(found.remainder)
        return _log_likelihood(design, rows, found)

    def _ratio_test(
        self, null: str, statistic: float, q: int, smaller: Any = None
    ) -> HypothesisTest:
        name, fit = "Likelihood-ratio test", self._remainder or self
        if smaller is not None and smaller.family.name != self.family.name:
            return BoundaryTest(name, null, statistic, q)
        if not self.design.sampling.small_sample or self.family.name == "poisson":
            return HypothesisTest(name, null, statistic, q)
        if not self._law.is_free:  # which overfits about half as much as with a free scale
            trials = np.broadcast_to(fit._trials, len(fit.design.y))
            N = 2 * total(trials, fit.design.sampling.frequencies)
            df = max(N - len(fit._coef), 1)
            return HypothesisTest(name, null, statistic, q, df, statistic * df / N / q)
        # As the Gaussian's is exactly, whose scale too shrinks with each coefficient.
        with np.errstate(over="ignore"):
            f = np.expm1(statistic / fit.nobs) * fit.df_resid / q
        return HypothesisTest(name, null, statistic, q, fit.df_resid, float(f))

    def _design_effects(self, design: Design) -> Floats:
        fit = fit_glm(design, **{**self.options, "cov": "robust"})
        fit.covariance.require()
        information = np.linalg.inv(fit._estimating_equations().bread)
        return information @ fit.covariance.leading(len(information))

    @property
    def _responses(self) -> tuple[Any, ...]:
        return self.design.y, self.design.trials

    def _contains(self, smaller: LikelihoodGLMResults) -> bool:
        own, other = self._law, smaller._law
        return own == other or (own.is_free and type(own) is type(other))

    def _estimating_equations(self) -> EstimatingEquations:
        return likelihood_equations(self.design, self._equations, self._coef)

    def _facts(self) -> Facts:
        deviance = f"{number(self.deviance, 7)} on {self.df_resid:,.10g} degrees of freedom"
        likelihood = self._likelihood_facts() if self.scale else []
        return [*super()._facts(), ("Deviance", deviance), *likelihood]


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
    check_estimable(design, law)
    rows = glm_rows(design)
    root = maximum(design, rows, law)
    if isinstance(root, Separation):
        return fit_separated(design, root, partial(fit_glm, **options), separation_advice(design))

    equations, scale, covariance = root.equations, 1.0, None
    if isinstance(law, Gamma):
        scale = _pearson_scale(rows, root) if law.is_free else law.dispersion**0.5
        equations = equations.with_dispersion(scale**2)
        if scale == 0:
            covariance = report_exact_fit(design, np.ones(len(design.y), bool))
    return LikelihoodGLMResults(
        estimator="glm",
        title=law.title[0].upper() + law.title[1:],
        design=design,
        options=options,
        _fitter=fit_glm,
        _coef=root.coef,
        scale=scale,
        _covariance=covariance or _covariance,
        _equations=equations,
        llf=_log_likelihood(design, rows, root) if scale else np.inf,
    )


def _log_likelihood(design: Design, rows: ArrayRows, root: Root) -> float:
    """With the weights as given. A free Gamma's phi is the mean deviance, as in R."""
    family, weights = root.equations.family, design.sampling.weights
    if isinstance(family, Gamma) and family.is_free:
        deviance = rows.sum(
            lambda block: block.total(family.deviance(*arguments(block, root.coef)))
        )
        if not deviance > 0:
            return np.inf
        family = replace(family, dispersion=deviance / rows.count)
    return total(rows.each(lambda block: family.log_density(*arguments(block, root.coef))), weights)


def _pearson_scale(rows: ArrayRows, root: Root) -> float:
    """The root of Pearson's statistic over its degrees of freedom; 0 if it is rounding error."""
    family, coef = root.equations.family, root.coef
    squares = rows.sum(lambda block: block.total(family.pearson(*arguments(block, coef)).r ** 2))
    scale = float(np.sqrt(squares / (rows.count - len(coef))))
    return scale if scale > rounding_error(coef) else 0.0


def _covariance(fit: LikelihoodGLMResults) -> Covariance:
    found = fit._estimating_equations()
    if fit.options["cov"] == "classical":
        return classical(fit.design, fit.family, found.bread, bounded=False)
    return sandwich(fit.design, found)
