"""Generalised linear models, audited against R on cases that Hypothesis draws."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import pyrobcens as rc
from conformance.cases import Data
from conformance.strategies import OFFSET, data, each, inference, options
from conformance.suite import CI, LEAST_COMPARED
from pyrobcens.auditing import Verdict
from pyrobcens.auditing.judgement import Judge
from pyrobcens.auditing.reference import reference_for
from reference_r.bridge import R

CASES, LEAST_AGREEING = 80, 0.75
FAMILIES = [
    *(
        {"family": "binomial", "link": link} | trials
        for link in ("logit", "probit", "cloglog")
        for trials in ({}, {"trials": "trials"})
    ),
    *[{"family": "poisson"}] * 3,
    *(
        {"family": family} | fixed
        for family in ("negative_binomial", "gamma")
        for fixed in ({}, {}, {"dispersion": 0.4})
    ),
]
BOUNDS = ([{}, {}, *each("x_weights", None, None, "hat")], [{}, {}, *each("tuning", 1.0, 2.5)])


@dataclass(frozen=True)
class Case:
    """Its repr rebuilds it. The recipe's unit scales the first predictor."""

    estimator: str
    recipe: Data
    options: dict

    def frame(self):
        frame, rng = replace(self.recipe, unit=1.0).frame(), np.random.default_rng(self.recipe.seed)
        latent, family = frame["latent"].fillna(0), self.options["family"]
        eta = np.clip((latent - latent.median()) / 2, -3, 3) + frame["shift"] * (
            "offset" in self.options
        )
        frame["trials"] = rng.integers(1, rng.choice([5, 30, 600]), len(frame))
        mean = np.exp(eta + rng.choice([0, 1, 5]) * self.recipe.intercept)
        if family == "binomial":
            y = rng.binomial(frame["trials"] if "trials" in self.options else 1, special.expit(eta))
        elif family == "gamma":
            y = mean * rng.gamma(3, 1 / 3, len(frame))
        else:
            y = rng.poisson(mean)
        if self.recipe.columns:
            frame["x0"] = (
                frame["x0"] * self.recipe.unit + self.recipe.origin / 1e3 * self.recipe.unit
            )
        return frame.assign(y=y)

    def fit(self):
        with warnings.catch_warnings(action="ignore", category=rc.PyrobcensWarning):
            function = getattr(rc, self.estimator)
            return function(f"y ~ {self.recipe.terms}", self.frame(), **self.options)


def draw_cases(estimator, count):
    shared = (FAMILIES, inference("frequency", "sampling"), OFFSET)
    chosen = options(*shared, *(BOUNDS if estimator == "robust_glm" else ()))
    cases = {}

    @settings(CI, max_examples=3 * count)
    @given(st.builds(Case, st.just(estimator), data(large=600), chosen))
    def draw(case):
        cases[repr(case)] = case

    draw()
    return Random(0).sample(list(cases.values()), count)


@pytest.mark.parametrize("estimator", ["glm", "robust_glm"])
def test_conforms(estimator):
    outcomes = Counter()
    for case in draw_cases(estimator, CASES):
        try:
            report = rc.audit(case.fit(), timeout=120)
        except rc.NoEstimateError:
            outcomes["no estimate"] += 1
            continue
        assert report.verdict != Verdict.DIFFERS, f"{case!r}\n{report}"
        outcomes[report.verdict] += 1
    print(dict(outcomes))
    assert sum(outcomes[verdict] for verdict in Verdict if verdict.passes) >= LEAST_COMPARED * CASES
    assert outcomes[Verdict.AGREES] >= LEAST_AGREEING * CASES


def simulated(**options):
    return Case("robust_glm", Data(seed=1, rows=150, levels=3, outliers=0.05), options)


GLMROB = """
fit <- robustbase::glmrob(y ~ x0 + x1 + g, %s, list2DF(frame), weights.on.x = "%s",
                          acc = 1e-14, maxit = 300)
list(coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), phi = fit$dispersion)
"""


@pytest.mark.parametrize(
    ("family", "in_r", "x_weights"),
    [
        ("poisson", "poisson", "hat"),
        ("binomial", "binomial", "hat"),
        ("gamma", "Gamma('log')", None),
    ],
)
def test_glmrob_called_directly(family, in_r, x_weights):
    """R computes its own hat weights. Its root for phi is loose, so ours is fixed at that."""
    frame = simulated(family=family).frame()[["y", "x0", "x1", "g"]]
    columns = {name: frame[name].tolist() if name == "g" else frame[name] * 1.0 for name in frame}
    theirs = R.run(GLMROB % (in_r, x_weights or "none"), {"frame": columns}).value
    fixed = theirs["phi"][0] if family == "gamma" else None
    fit = rc.robust_glm(
        "y ~ x0 + x1 + g",
        frame,
        family=family,
        dispersion=fixed,
        x_weights=x_weights,
        cov="classical",
    )
    np.testing.assert_allclose([fit.params, fit.bse], [theirs["coef"], theirs["se"]], rtol=1e-8)


@pytest.mark.filterwarnings("ignore::pyrobcens.DataWarning")
@pytest.mark.parametrize("estimator", [rc.glm, rc.robust_glm])
@pytest.mark.parametrize("level", ["a", "c"])
def test_the_finite_estimates_of_a_separated_fit_are_checked(estimator, level):
    frame = simulated(family="poisson").frame()
    fit = estimator("y ~ x0 + g", frame.assign(y=frame.y * (frame.g != level)), family="poisson")
    report = rc.audit(fit)
    assert report.verdict == Verdict.AGREES
    assert "coefficients that are not finite" in report.headline


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
@pytest.mark.parametrize("estimator", ["glm", "robust_glm"])
@pytest.mark.parametrize("key", ["coef", "corrected_se"])
def test_a_wrong_figure_does_not_pass(estimator, family, key):
    reference = reference_for(replace(simulated(family=family), estimator=estimator).fit())
    wrong = replace(reference, ours={**reference.ours, key: reference.ours[key] * (1 + 1e-5)})
    assert not Judge(wrong, 60).decide()[0].passes
