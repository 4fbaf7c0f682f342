"""Fits with instruments, audited on cases that Hypothesis draws, and their tests against AER's."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyrobcens as rc
from conformance.cases import Case, Censoring, Data
from conformance.strategies import OFFSET, censoring, data, each, inference, one_of, options
from conformance.suite import CI, Tally
from reference_r.bridge import R


@dataclass(frozen=True)
class Instrumented(Case):
    """The response gains `endogenous` regressors that share its error, with `spare` instruments."""

    endogenous: int = 1
    spare: int = 0
    binary: bool = False
    effects: str = ""
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def instruments(self):
        return " + ".join(f"z{j}" for j in range(self.endogenous + self.spare))

    @property
    def regressors(self):
        return " + ".join(f"e{j}" for j in range(self.endogenous))

    def arguments(self):
        frame, rng = self.data.frame(), np.random.default_rng([self.data.seed, 1])
        n, k = len(frame), self.endogenous
        Z, shared = rng.normal(size=(n, k + self.spare)), rng.normal(size=(n, 1))
        x = 2 * Z[:, :k] + 0.5 * Z.sum(axis=1, keepdims=True) + shared + rng.normal(size=(n, k))
        if self.binary:
            x[:, 0] = x[:, 0] > 0
        frame["latent"] += 0.2 * x.sum(axis=1) + 0.5 * shared[:, 0]
        frame[self.regressors.split(" + ")] = x
        frame[self.instruments.split(" + ")] = Z * np.geomspace(0.01, 100, Z.shape[1])
        frame["y"] = self._in_units(frame["latent"])
        return self._censor(frame) if self.censoring else (frame, "y", {})

    def fit(self):
        frame, response, limits = self.arguments()
        formula = f"{response} ~ [{self.regressors} ~ {self.instruments}] + {self.data.terms}"
        formula += self.effects
        with warnings.catch_warnings(action="ignore", category=rc.PyrobcensWarning):
            fit = getattr(rc, self.estimator)(formula, frame, **limits, **self.options)
        if not self.effects:  # which bring an offset and clusters of their own
            self._check_rows(fit.design, frame.dropna(subset=frame.columns.intersection(["x0"])))
        return fit


@st.composite
def cases(draw, estimator, *choices):
    is_tobit = estimator == "tobit"
    recipe = draw(data(outliers=(0,) if is_tobit else (0, 0.05, 0.15), most_rows=150, large=500))
    recipe, chosen = replace(recipe, rows=recipe.rows + 60), draw(options(*choices, OFFSET))
    if chosen.get("dist"):
        recipe = replace(recipe, origin=0.0, unit=1.0)
    limits = censoring("number", "column", "flags", "text", rates=(0.1, 0.3, 0.5))
    return Instrumented(
        estimator,
        recipe,
        chosen,
        draw(limits) if is_tobit else None,
        endogenous=draw(one_of(1, 1, 2)),
        spare=draw(one_of(0, 1, 2)),
        effects=draw(one_of("", "", " | site", " | site + year")) * (estimator == "ols"),
        binary=not is_tobit and draw(one_of(False, False, True)),
    )


EVERY_WEIGHT = inference("frequency", "sampling", "precision")
STRATEGIES = {
    "ols": (40, cases("ols", EVERY_WEIGHT)),
    "tobit": (15, cases("tobit", inference("frequency", "sampling"), [{}, {"dist": "lognormal"}])),
    "m": (20, cases("m", EVERY_WEIGHT, [{}, {}, {"psi": "bisquare"}, {"scale_rule": "fixed"}])),
    "mm": (
        20,
        cases(
            "mm",
            inference("frequency", "precision"),
            [{}, {}, {"setting": "KS2014"}, *each("efficiency", 0.85)],
        ),
    ),
}


@pytest.mark.parametrize("estimator", STRATEGIES)
def test_conforms(estimator):
    tally, (count, strategy) = Tally(estimator), STRATEGIES[estimator]
    settings(CI, max_examples=count)(given(strategy)(lambda case: tally.audit(case)))()
    print(dict(tally.outcomes))
    tally.assert_enough_compared()


@settings(CI, max_examples=15)
@given(cases("ols", [{"small_sample": False}]).filter(lambda case: case.data.intercept))
def test_the_diagnostics_are_those_of_ivreg(case):
    fit = replace(case, data=replace(case.data, origin=0.0), effects="").fit()
    design, at = fit.design, list(fit.design.endogenous)
    values = {
        "y": design.y - (0 if design.offset is None else design.offset),
        "x": design.X[:, at],
        "w": np.delete(design.X, at, axis=1),
        "z": design.instruments.X[:, -case.endogenous - case.spare :],
    }
    code = """
        found <- summary(AER::ivreg(y ~ 0 + w + x | 0 + w + z), diagnostics = TRUE)$diagnostics
        list(statistic = unname(found[, "statistic"]), p = unname(found[, "p-value"]))
    """
    theirs, excluded = R.run(code, values).value, case.instruments.split(" + ")
    tests = [stage.wald_test(excluded) for stage in fit.first_stage.values()]
    tests += [fit.endogeneity_test(), *([fit.overidentification_test()] if case.spare else [])]
    for j, test in enumerate(tests):
        assert test.statistic == pytest.approx(theirs["statistic"][j], rel=1e-7)
        assert test.pvalue == pytest.approx(theirs["p"][j], abs=1e-8)


@pytest.mark.parametrize("spare", [0, 2])
def test_the_ends_of_the_interval_have_the_critical_f_in_r(spare):
    case = Instrumented("ols", Data(3), spare=spare)
    fit, frame = case.fit(), case.arguments()[0]
    values = {
        "y": frame["y"].to_numpy(),
        "x": frame["e0"].to_numpy(),
        "w": frame[["x0", "x1"]].to_numpy(),
        "z": frame[case.instruments.split(" + ")].to_numpy(),
        "ends": fit.weak_instrument_interval().to_numpy()[0],
    }
    code = "sapply(ends, function(b) anova(lm(y - b * x ~ w), lm(y - b * x ~ w + z))[2, 6])"
    np.testing.assert_allclose(R.run(code, values).value, [0.05, 0.05], atol=1e-9)


@pytest.mark.parametrize("estimator", STRATEGIES)
def test_the_audit_notices_a_wrong_coefficient(estimator):
    limits = Censoring() if estimator == "tobit" else None
    fit = Instrumented(estimator, Data(5, rows=150), censoring=limits, spare=1).fit()
    assert not rc.audit(replace(fit, _coef=fit._coef * (1 + 1e-4))).passed
