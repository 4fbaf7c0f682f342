"""No path through the judge passes a wrong number, and each gives its true verdict."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc
from conformance.forgery import moved, with_covariance, with_small_sample
from conformance.test_audit import all_columns, beyond_r
from pyrobcens.auditing.comparison import QUANTITIES
from pyrobcens.auditing.judgement import Judge
from pyrobcens.auditing.reference import reference_for
from tests.recorded import FITS, stackloss

SLIP = 1e-6
UNCENSORED = (rc.ols, rc.m, rc.s, rc.mm, rc.lav, rc.lts, rc.lms)
SAMPLED = {"weights": "acid_conc", "weight_type": "sampling"}

pytestmark = pytest.mark.filterwarnings("ignore::pyrobcens.PyrobcensWarning")


def ratings(**options):
    """Ties everywhere, so that no quantile fit is unique."""
    rng = np.random.default_rng(1)
    g = np.arange(60) % 5
    data = pd.DataFrame({"g": g, "y": g + rng.integers(0, 40, 60)})
    return rc.lav("y ~ C(g)", data, **options)


def many_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_001, 1))
    return rc.lav(X=x, y=x[:, 0] + rng.normal(size=len(x)), small_sample=False)


def exact(estimator, **options):
    x = np.arange(1.0, 21)
    outliers = 40.0 * (x % 7 == 0) * (estimator is not rc.ols)
    return lambda: estimator(X=x[:, None], y=0.3 + 0.7 * x + outliers, **options)


PATHS = {
    **FITS,
    "mm beyond R": lambda: beyond_r("mm"),
    "lts beyond R": lambda: beyond_r("lts", reweight=True),
    "tobit beyond R": lambda: rc.tobit(*all_columns("tobit_tail_underflow.csv"), left=0),
    "lms beyond R": stackloss(rc.lms),
    "lts, small h": stackloss(rc.lts, h=9),
    "lts, location": lambda: rc.lts("light ~ 1", rc.datasets.stars(), reweight=True),
    "lts, clusters": stackloss(rc.lts, reweight=True, cluster="water_temp"),
    "gm, fixed scale, weights": stackloss(rc.gm, scale_rule="fixed", **SAMPLED),
    "lav, weights": stackloss(rc.lav, **SAMPLED),
    "lav, clusters": stackloss(rc.lav, cov="kernel", cluster="water_temp"),
    "lav, ties, nid": lambda: ratings(cov="nid"),
    "lav, ties, iid": lambda: ratings(cov="iid"),
    **{f"exact {e.__name__}": exact(e) for e in UNCENSORED},
    "exact clad": exact(rc.clad, left=2),
}


@cache
def genuine(path, small_sample=False):
    fit = with_small_sample(PATHS[path](), small_sample)
    rc.audit(fit).assert_passed()
    return fit


def slipped(value):
    return value * (1 + SLIP) + SLIP * (value == 0)


@pytest.mark.parametrize("small_sample", [False, True])
@pytest.mark.parametrize("path", PATHS)
def test_a_doctored_result_fails(path, small_sample):
    fit = genuine(path, small_sample)
    forgeries = {"coefficients": moved(fit, SLIP), "scale": replace(fit, scale=slipped(fit.scale))}
    if fit.scale and not hasattr(fit, "llf"):
        forgeries["a false exact fit"] = replace(fit, scale=0.0)
    if fit.estimator != "clad" and fit.covariance.exists:
        forgeries["covariance"] = with_covariance(fit, 1 + SLIP)
    if hasattr(fit, "llf"):
        forgeries["log-likelihood"] = replace(fit, llf=slipped(fit.llf))
    if hasattr(fit, "objective") and fit.scale:
        forgeries["objective"] = replace(fit, objective=slipped(fit.objective))
    passed = [name for name, forgery in forgeries.items() if rc.audit(forgery).passed]
    assert not passed
    with pytest.raises(AssertionError, match=r"FAILED \(differs\)"):
        rc.audit(forgeries["coefficients"]).assert_passed()


@pytest.mark.parametrize("path", ["ols", "mm", "lav, ties, nid", "lts, clusters", "tobit beyond R"])
def test_each_quantity_is_checked_on_its_own(path):
    reference = reference_for(genuine(path, small_sample=True))
    for key in reference.ours.keys() & QUANTITIES.keys():
        for wrong in (reference.ours[key] * 1.001 + 0.001, reference.ours[key] * np.nan):
            forged = replace(reference, ours={**reference.ours, key: wrong})
            assert not Judge(forged, timeout=60).decide()[0].passes, key


@pytest.mark.parametrize("path", ["lav", "lav, ties, nid", "mm", "exact lts", "exact m", "clad"])
def test_a_difference_of_rounding_error_does_not_fail(path):
    rc.audit(moved(genuine(path), 1e-14)).assert_passed()


def test_lav_is_checked_exactly_on_more_rows_than_the_simplex_method_takes():
    fit = many_rows()
    assert rc.audit(fit).verdict == "agrees"
    assert rc.audit(with_covariance(fit, 9.0)).verdict == "differs"
    # On so many rows this move changes the objective by less than its tolerance.
    assert rc.audit(moved(fit, SLIP)).verdict == "differs"


def test_a_quantity_that_r_fails_to_give_keeps_the_audit_from_passing():
    reference = reference_for(genuine("ols"))
    silent = "(function(d, o) modifyList(fit_lm(d, o), list(cov = NULL)))"
    assert Judge(replace(reference, fit=silent), 60).decide()[0] == "not confirmed"


@pytest.mark.parametrize(("first", "verdict"), [(0.999, "not confirmed"), (1.001, "differs")])
def test_errors_that_r_cannot_repeat_are_not_held_against_us(first, verdict):
    reference = reference_for(rc.tobit("affairs ~ age", rc.datasets.affairs(), left=0))
    noisy = "(function(...) within({}(...), cov <- cov * {}))".format
    runs = {"fit": noisy(reference.fit, first), "restart": noisy(reference.restart, 1.001)}
    assert Judge(replace(reference, **runs), 60).decide()[0] == verdict


def test_a_better_objective_does_not_vouch_for_what_the_restart_failed_to_check():
    reference = replace(reference_for(genuine("lms beyond R")), restart="stop")
    assert Judge(reference, 60).decide()[0] == "not confirmed"


def test_another_root_of_a_redescending_fit_does_not_pass():
    reference = reference_for(rc.m("light ~ temperature", rc.datasets.stars(), psi="bisquare"))
    assert Judge(reference, 60).decide()[0] == "agrees"
    # From the main sequence of the stars, rlm reaches a root that rejects the giants.
    start = "coef(robustbase::lmrob(d$y ~ d$X - 1))"
    elsewhere = replace(reference, fit=f"(function(d, o) fit_rlm(d, o, {start}))")
    verdict, checks = Judge(elsewhere, 60).decide()
    assert (verdict, verdict.passes) == ("another root", False)
    assert checks[1].r > 0 > checks[1].ours == pytest.approx(checks[1].restart)


def test_rs_column_holds_rs_own_answer_after_a_restart():
    fit = genuine("mm beyond R")
    report = rc.audit(fit)
    slope = report.table.loc[f"coefficient: {fit.params.index[1]}"]
    assert slope["r"] > 5 > slope["ours"]  # R follows the outliers
    assert slope["restart"] == pytest.approx(slope["ours"], rel=1e-8)
    assert slope["verdict"] == "R found a worse optimum"
    assert " restart " in str(report).splitlines()[3]


def test_a_fit_that_clad_passes_over_has_a_verdict_of_its_own():
    dose = [117.5, 117.5, 235, 235, 470, 470, 470, 705, 705, 940, 940, 940, 1410, 1410]
    alive = [44, 55, 16, 13, 4, 1.96, 6.12, 0.5, 0.32, 0.11, 0.015, 0.019, 0.7, 0.006]
    data = pd.DataFrame({"dose": dose, "alive": alive})
    fit = rc.clad("alive ~ dose", data, left=data["alive"].quantile(0.2))
    report = rc.audit(fit)
    assert (report.verdict, report.passed) == ("passed over", False)
    assert "leaves only 4 observations" in " ".join(report.notes)
    assert rc.audit(moved(fit, 1e-3)).verdict == "differs"


@pytest.mark.parametrize("noise", [1e-14, 1e-13, 1e-12, 1e-10])
@pytest.mark.parametrize("estimator", UNCENSORED, ids=lambda estimator: estimator.__name__)
def test_residuals_near_rounding_error_do_not_fail(estimator, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    fit = estimator(X=X, y=1 + X @ [0.3, 2, -1] + noise * rng.normal(size=40))
    rc.audit(fit).assert_passed()
    with np.errstate(invalid="ignore"):  # so far off, no row has any weight left for an R2
        assert not rc.audit(moved(fit, SLIP)).passed


@pytest.mark.parametrize("rows", [21, 22, 23])
@pytest.mark.parametrize("estimator", UNCENSORED, ids=lambda estimator: estimator.__name__)
def test_just_over_half_of_the_rows_fitted_exactly(estimator, rows):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(40, 3)), rng.normal(size=40)
    y = 1 + X @ [0.3, 2, -1] + noise * (np.arange(40) >= rows)
    rc.audit(estimator(X=X, y=y)).assert_passed()
