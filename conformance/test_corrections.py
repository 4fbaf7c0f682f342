"""Audits of the small-sample corrections, on designs that the generated cases do not reach."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc
from conformance.forgery import with_covariance
from reference_r.bridge import R

DF = "corrected degrees of freedom (worst)"
SAMPLED = {"weights": "share", "weight_type": "sampling"}

pytestmark = pytest.mark.filterwarnings("ignore::pyrobcens.PyrobcensWarning")


def panel(n=60, sites=9):
    """A skewed regressor, unequal sites, and a dummy that singles out one row."""
    rng = np.random.default_rng(0)
    x, site = np.exp(rng.normal(size=n)), (sites * rng.random(n) ** 2).astype(int)
    columns = {"x": x, "z": rng.normal(size=n), "site": site, "year": np.arange(n) % 8}
    y = 5 + x + rng.normal(size=sites)[site] + rng.normal(size=n)
    return pd.DataFrame(columns).assign(y=y, lone=np.arange(n) == 3, share=rng.uniform(0.3, 3, n))


@pytest.mark.parametrize(
    ("options", "function"),
    [({"cov": "robust"}, "vcovHC"), (SAMPLED, "vcovHC"), ({"cluster": "site"}, "vcovCL")],
)
def test_least_squares_is_checked_by_the_sandwich_package(options, function):
    report = rc.audit(rc.ols("y ~ x + z", panel(), **options))
    assert set(report.table["verdict"]) == {"agrees"}
    assert report.r_calls[-1].startswith(f"sandwich::{function}(")
    errors = report.table.loc[["asymptotic standard error: x", "corrected standard error: x"], "r"]
    assert errors.iloc[0] < errors.iloc[1]


@pytest.mark.parametrize("cluster", [None, "site"])
def test_degrees_of_freedom_are_those_of_the_whole_hat_matrix(cluster):
    """Bell and McCaffrey (2002, theorem 4), with none of the adapters' algebra."""
    code = """
        M <- diag(nrow(X)) - X %*% solve(crossprod(X), t(X))
        apply(solve(crossprod(X), t(X)), 1, function(a) {
          G <- sapply(split(seq_along(unit), unit), function(i) with(eigen(M[i, i, drop = FALSE]),
            M[, i, drop = FALSE] %*% vectors %*% (crossprod(vectors, a[i]) / sqrt(values))))
          sum(G^2)^2 / sum(crossprod(G)^2)
        })
    """
    data = panel(40)
    fit = rc.ols("y ~ x + z", data, cov="robust", cluster=cluster)
    theirs = R.run(code, {"X": fit.design.X, "unit": data.get(cluster, data.index)}).value
    audited = rc.audit(fit).runs[0].answer["corrected_df"]
    np.testing.assert_allclose(audited, theirs, rtol=1e-10)


@pytest.mark.parametrize("estimator", ["ols", "tobit", "m", "s", "lav"])
@pytest.mark.parametrize(
    ("terms", "size", "options"),
    [
        pytest.param("x + lone", (), {"cov": "robust"}, id="a saturated row"),
        pytest.param("x + C(site)", (90,), {"cluster": "site"}, id="saturated clusters"),
        pytest.param("x + z", (900, 150), {"cluster": "site"}, id="pooled clusters"),
        pytest.param("x + z", (900, 150), {"cluster": ["site", "year"]}, id="two ways"),
        pytest.param("z", (2100,), {"cov": "robust"}, id="ample rows"),
    ],
)
def test_each_rule_is_recomputed(estimator, terms, size, options):
    limits = {"left": 4} if estimator == "tobit" else {}
    report = rc.audit(getattr(rc, estimator)(f"y ~ {terms}", panel(*size), **options, **limits))
    report.assert_passed()
    assert DF in report.table.index


def test_a_level_on_which_hubers_loss_is_flat():
    data = panel().assign(pair=lambda data: data.index < 2)
    data.loc[:1, "y"] += [-20, 20]
    rc.audit(rc.m("y ~ x + pair", data)).assert_passed()


def test_the_bound_for_wide_designs():
    report = rc.audit(rc.ols("y ~ x + C(site)", panel(500, 60), **SAMPLED))
    assert report.verdict == report.table.loc[DF, "verdict"] == "agrees"


def test_an_error_that_is_only_rounding_may_be_withheld_and_no_other():
    data = panel()
    fit = rc.ols("y ~ C(site)", data, cluster="site", small_sample=False)
    assert fit.bse.isna().all()
    report = rc.audit(fit)
    assert report.passed
    assert "only rounding error" in report.table.loc["standard error: Intercept", "note"]
    forged = with_covariance(rc.ols("y ~ x", data, cluster="site"), 1e-40)
    assert forged.bse.isna().all()
    assert rc.audit(forged).verdict == "differs"


def test_errors_that_are_withheld_for_a_reason_are_no_failure():
    fit = rc.lav("y ~ x", panel(), quantile=0.03)
    report = rc.audit(fit)
    assert report.passed
    assert not fit.covariance.exists
    assert fit.covariance.description in report.notes


def test_the_refit_does_not_stand_in_for_the_fit():
    fit = rc.mm("y ~ x", panel())
    table = rc.audit(replace(fit, scale=2 * fit.scale)).table
    assert table.loc["scale", ["ours", "verdict"]].tolist() == [2 * fit.scale, "differs"]


@pytest.mark.parametrize("rows", [600, 6000])
def test_many_clusters_are_pooled_by_their_norm_rather_than_their_trace(rows):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(rows, 7)), columns=list("yabcdef"))
    d = d.assign(site=np.arange(rows) % 120, treated=np.arange(rows) % 120 < 6)
    rc.audit(rc.m("y ~ .", d, cluster="site")).assert_passed()
