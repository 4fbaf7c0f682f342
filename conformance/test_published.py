"""Classic data sets, read from R's packages, and constants that R can confirm."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc
from pyrobcens.core.losses.options import m_loss, mm_loss, s_loss
from reference_r.bridge import R

BEST_KNOWN = json.loads(
    (Path(__file__).parents[1] / "tests" / "cases" / "best_known.json").read_text(encoding="utf-8")
)
SEEDS = range(20)
HOURS = "hours ~ nwifeinc + education + experience + I(experience**2) + age + youngkids + oldkids"
LOSSES = ["bisquare", "optimal", "hampel", "lqq", "welsh"]


def r_data(name, package):
    code = "e <- new.env(); data(list = name, package = package, envir = e); as.list(e[[name]])"
    return pd.DataFrame(R.run(code, {"name": name, "package": package}).value)


def classic(name):
    known = BEST_KNOWN[name]
    data = r_data(name, known["package"])
    response, terms = known["formula"].split(" ~ ")
    return known, {"X": data[terms.split(" + ")], "y": data[response]}


@pytest.fixture(scope="module")
def psid():
    data = r_data("PSID1976", "AER")
    return data.assign(nwifeinc=(data["fincome"] - data["hours"] * data["wage"]) / 1000)


@pytest.mark.parametrize("name", BEST_KNOWN)
def test_s_and_mm_reach_the_best_known_fit_from_every_seed(name):
    known, data = classic(name)
    for seed in SEEDS:
        fit = rc.mm(**data, seed=seed)
        assert fit.scale <= known["s_scale"] * (1 + 1e-6)
        np.testing.assert_allclose(fit.params, list(known["mm_coef"].values()), rtol=1e-6)


@pytest.mark.parametrize("name", BEST_KNOWN)
def test_lts_reaches_the_best_known_objective_from_95_percent_of_seeds(name):
    known, data = classic(name)
    objectives = np.array([rc.lts(**data, seed=seed).objective for seed in SEEDS])
    assert np.mean(objectives <= known["lts_objective"] * (1 + 1e-6)) >= 0.95


@pytest.mark.parametrize("name", BEST_KNOWN)
def test_every_estimator_passes_its_audit(name):
    for estimator in (rc.ols, rc.m, rc.gm, rc.s, rc.mm, rc.lav, rc.lts, rc.lms):
        rc.audit(estimator(**classic(name)[1])).assert_passed()


def test_tobit_of_hours_worked(psid):
    fit = rc.tobit(HOURS, psid, left=0, small_sample=False)
    assert rc.audit(fit).verdict == "agrees"
    found = [fit.params["education"], fit.scale, fit.llf]
    assert found == pytest.approx([80.64561, 1122.02167, -3819.094559], abs=6e-6)
    effects = fit.marginal_effects().loc[["education", "experience"]]
    assert effects["estimate"].tolist() == pytest.approx([47.4731, 48.7931], abs=6e-5)
    assert effects["std_error"].tolist() == pytest.approx([12.621, 3.587], abs=6e-4)


def test_mm_of_hours_worked_is_the_same_for_every_seed(psid):
    for seed in range(10):
        assert rc.mm(HOURS, psid, seed=seed).params["education"] == pytest.approx(
            33.35298, abs=6e-6
        )


@pytest.mark.parametrize("dist", ["gaussian", "logistic", "extreme", "lognormal", "weibull"])
def test_what_follows_a_censored_fit(dist):
    data = rc.datasets.stackloss()
    formula = "stack_loss ~ air_flow + water_temp"
    fit = rc.tobit(formula, data, left=10, dist=dist, small_sample=False)
    code = """
        library(AER)
        fit <- tobit(stack_loss ~ air_flow + water_temp, left = 10, dist = dist, data = list2DF(d),
                     control = survreg.control(rel.tolerance = 1e-13, maxiter = 200))
        quantile <- predict(fit, type = "quantile", p = 0.9, se.fit = TRUE)
        list(llnull = fit$loglik[1], aic = AIC(fit), bic = BIC(fit), wald = summary(fit)$wald,
             deviance = residuals(fit, "deviance"), response = residuals(fit, "response"),
             quantile = quantile$fit, quantile_error = quantile$se.fit)
    """
    quantile = fit.predict(kind="quantile", q=0.9, interval="confidence")
    ours = {
        "llnull": fit.llnull,
        "aic": fit.aic,
        "bic": fit.bic,
        "wald": fit.wald_test().statistic,
        "deviance": fit.residuals("deviance"),
        "response": fit.resid,
        "quantile": quantile["estimate"],
        "quantile_error": quantile["std_error"],
    }
    for key, theirs in R.run(code, {"d": data, "dist": dist}).value.items():
        np.testing.assert_allclose(ours[key], theirs, rtol=1e-8, err_msg=key)


def test_what_follows_an_mm_fit():
    data = rc.datasets.stackloss()
    fit = rc.mm("stack_loss ~ air_flow + water_temp + acid_conc", data, small_sample=False)
    code = """
        set.seed(1)
        control <- eval(lmrob_control(list(psi = "bisquare", robust = TRUE, s_only = FALSE)))
        fit <- robustbase::lmrob(stack_loss ~ ., list2DF(d), control = control)
        smaller <- stack_loss ~ air_flow
        list(wald = anova(fit, smaller, test = "Wald")[2, 2], intervals = confint(fit),
             deviance = anova(fit, smaller, test = "Deviance")[2, 2],
             prediction = predict(fit, list2DF(d), interval = "prediction"),
             adjusted = summary(fit)$adj.r.squared)
    """
    dropped, prediction = ["water_temp", "acid_conc"], fit.predict(interval="prediction")
    ours = {
        "wald": fit.wald_test(dropped).statistic,
        "intervals": fit.conf_int(),
        "deviance": fit.deviance_test(dropped).statistic,
        "prediction": prediction[["estimate", "conf_low", "conf_high"]],
        "adjusted": fit.rsquared_adj,
    }
    for key, theirs in R.run(code, {"d": data}).value.items():
        np.testing.assert_allclose(ours[key], theirs, rtol=1e-8, err_msg=key)


@pytest.mark.parametrize("psi", LOSSES)
@pytest.mark.parametrize("estimator", [rc.m, rc.s, rc.mm])
def test_every_default_constant_is_rs(estimator, psi):
    fit = estimator("light ~ temperature", rc.datasets.stars(), psi=psi)
    assert rc.audit(fit).verdict == "agrees"


@pytest.mark.parametrize("psi", ["huber", *LOSSES])
def test_solved_constants_meet_their_targets_by_rs_integration(psi):
    """An audit hands R any constants that are not its defaults, so they are checked here."""
    code = """
        mean_of <- function(f) sum(sapply(0:199 / 20, function(from) 2 * integrate(
          function(u) f(u) * dnorm(u), from, from + 0.05, rel.tol = 1e-12)$value))
        psi <- function(u) robustbase::Mpsi(u, constants, name)
        c(mean_of(function(u) u * psi(u))^2 / mean_of(function(u) psi(u)^2),
          if (name != "huber") mean_of(function(u) robustbase::Mchi(u, constants, name)))
    """

    def in_r(loss):
        return R.run(code, {"constants": loss.constants, "name": psi}).value

    assert in_r(m_loss(psi, 0.85))[0] == pytest.approx(0.85, abs=1e-8)
    if psi != "huber":
        assert in_r(mm_loss(psi, 0.85))[0] == pytest.approx(0.85, abs=1e-8)
        assert in_r(s_loss(psi, 0.3)[0])[1] == pytest.approx(0.3, abs=1e-8)
