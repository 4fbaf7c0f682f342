"""Two-stage least squares with absorbed effects is the fit with dummies."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyrobcens as rc
from studies.robust_instruments import FORMULA, simulate

ABSORBED, DUMMIES = f"{FORMULA} | firm + year", f"{FORMULA} + C(firm) + C(year)"


@pytest.fixture
def d():
    rng = np.random.default_rng(0)
    d = simulate(150, rng).assign(firm=np.arange(150) // 6, year=rng.integers(4, size=150))
    level = rng.normal(size=25)[d["firm"]]
    moved = {name: d[name] + level + 0.3 * d["year"] for name in ("y", "x", "z1")}
    return d.assign(**moved, size=level, share=rng.integers(1, 4, 150), shift=rng.normal(size=150))


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "classical"},
        {"cov": "robust", "offset": "shift"},
        {"cluster": "firm"},
        {"cov": "classical", "weights": "share", "weight_type": "precision"},
        {"cov": "robust", "weights": "share", "weight_type": "frequency"},
        {"cov": "robust", "weights": "share", "weight_type": "sampling"},
    ],
    ids=str,
)
def test_it_is_the_fit_with_dummies(options, d):
    fit = pickle.loads(pickle.dumps(rc.ols(ABSORBED, d, **options)))
    plain = rc.ols(DUMMIES, d, **options)
    assert_allclose(fit.tidy().iloc[:, :3], plain.tidy().loc[["w", "x"]].iloc[:, :3], rtol=1e-7)
    assert_allclose([fit.scale, fit.rsquared], [plain.scale, plain.rsquared])
    assert_allclose(fit.predict(d[:20]), plain.predict(d[:20]), atol=1e-8)
    assert_allclose(fit.resid, plain.resid, atol=1e-8)
    assert_allclose(fit.instrument_strength()["F"], plain.instrument_strength()["F"], rtol=0.01)
    assert_allclose(fit.endogeneity_test().statistic, plain.endogeneity_test().statistic, rtol=1e-6)
    assert_allclose(
        fit.overidentification_test().pvalue, plain.overidentification_test().pvalue, atol=0.01
    )
    assert_allclose(fit.weak_instrument_interval(), plain.weak_instrument_interval(), rtol=0.01)


def test_singletons_leave_both_stages_and_errors_are_clustered(d):
    d.loc[0, "firm"] = 99
    fit, without = rc.ols(ABSORBED, d), rc.ols(ABSORBED, d[1:], cluster="firm")
    assert fit.left_out["singletons"] == 1
    assert_allclose(fit.tidy(), without.tidy())
    assert_allclose(fit.instrument_strength()["F"], without.instrument_strength()["F"])
    assert fit.first_stage["x"].cov_type == "cluster"
    assert_allclose(fit.marginal_effects()["std_error"], fit.bse)
    assert_allclose(fit.average_predictions()["estimate"], d["y"][1:].mean())
    assert_allclose(rc.bootstrap(fit, draws=40).bse, fit.bse, rtol=0.4)


def test_an_instrument_that_the_effects_span_is_no_instrument(d):
    with pytest.warns(rc.CollinearityWarning, match="'size' .constant within firm"):
        spare = rc.ols("y ~ w + [x ~ size + z1] | firm", d)
    assert_allclose(spare.tidy(), rc.ols("y ~ w + [x ~ z1] | firm", d).tidy())
    with pytest.warns(rc.CollinearityWarning), pytest.raises(rc.DataError, match="Too few instr"):
        rc.ols("y ~ w + [x ~ size] | firm", d)
