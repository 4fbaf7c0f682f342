"""Least squares and likelihoods with absorbed effects, against the pooled fits with dummies."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pyrobcens as rc

MODEL, DUMMIES, SLOPES = "y ~ x + z | firm + year", "y ~ x + z + C(firm) + C(year)", ["x", "z"]


def panel(units=20, length=12, seed=0, errors=None):
    """Unsorted, and unbalanced in its years."""
    rng, n = np.random.default_rng(seed), units * length
    firm = rng.permutation(n) % units
    effect, (x, z, e) = rng.normal(size=units)[firm], rng.normal(size=(3, n))
    frame = pd.DataFrame(
        {"x": x + effect / 2, "z": z, "firm": firm, "year": rng.integers(4, size=n)}
    )
    y = frame.x + effect + (e if errors is None else errors(rng, n))
    return frame.assign(y=y, low=np.floor(y), high=np.floor(y) + 1, w=rng.integers(1, 4, n))


def tobit(model, frame, **options):
    return rc.tobit(model, frame, **{"left": -1.0} | options)


def intreg(model, frame, **options):
    return rc.intreg(model.replace("y ~", "low + high ~"), frame, **options)


every = pytest.mark.parametrize("estimator", [rc.ols, tobit, intreg])


@pytest.mark.parametrize("weight_type", [None, "frequency", "sampling", "precision"])
@pytest.mark.parametrize("errors", [{"cov": "robust"}, {"cluster": "firm"}, {"cluster": "year"}])
def test_least_squares_has_the_corrected_errors_of_the_dummies(weight_type, errors):
    d = panel()
    options = {
        "weights": weight_type and "w",
        "weight_type": weight_type,
        "offset": d.z**2,
    } | errors
    fit, dummies = rc.ols(MODEL, d, **options), rc.ols(DUMMIES, d, **options)
    assert_allclose(fit.params, dummies.params[SLOPES], rtol=1e-9)
    assert_allclose(fit.bse, dummies.bse[SLOPES], rtol=1e-9)
    assert_allclose(fit.resid, dummies.resid, atol=1e-9)
    for name in ("scale", "rsquared", "rsquared_adj", "df_resid"):
        assert getattr(fit, name) == pytest.approx(getattr(dummies, name), rel=1e-9)


@pytest.mark.parametrize("estimator", [tobit, intreg])
@pytest.mark.parametrize("dist", ["gaussian", "logistic", "t", "extreme", "lognormal"])
def test_a_likelihood_is_that_of_the_dummies(estimator, dist):
    d, options = panel(), {"dist": dist, "cov": "classical", "small_sample": False}
    if dist == "lognormal":
        d[["y", "low", "high"]] = np.exp(d[["y", "low", "high"]])
        options |= {"left": 0.3} if estimator is tobit else {}
    fit, dummies = estimator(MODEL, d, **options), estimator(DUMMIES, d, **options)
    assert_allclose(fit.tidy(), dummies.tidy().loc[SLOPES], rtol=1e-7)
    assert_allclose([fit.scale, fit.llf], [dummies.scale, dummies.llf], rtol=1e-9)
    assert_allclose(fit.predict(d, "linear"), dummies.predict(d, "linear"), atol=1e-8)
    assert_allclose(fit.residuals("deviance"), dummies.residuals("deviance"), atol=1e-7)


@pytest.mark.parametrize("estimator", [rc.ols, tobit])
def test_margins_allow_for_the_effects_as_the_dummies_do(estimator):
    d, options = panel(), {"cov": "classical", "small_sample": False}
    fit, dummies = estimator(MODEL, d, **options), estimator(DUMMIES, d, **options)
    for margins in (
        lambda f: f.marginal_effects(variables="x"),
        lambda f: f.marginal_effects(variables="x", at=d[:30]),
        lambda f: f.average_predictions(at={"x": [0, 1]}, by=d.year),
    ):
        assert_allclose(margins(fit).iloc[:, :2], margins(dummies).iloc[:, :2], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::pyrobcens.PyrobcensWarning")
@pytest.mark.parametrize("estimator", [rc.ols, tobit])
@pytest.mark.parametrize("factors", [["firm"], ["firm", "w"]])
def test_age_beside_years_and_effects_has_no_effect_but_other_variables_do(estimator, factors):
    d, terms = panel().eval("age = year + firm"), "y ~ x + age + C(year)"
    options = {"cov": "classical", "small_sample": False}
    fit = estimator(f"{terms} | {' + '.join(factors)}", d, **options)
    dummies = estimator(" + ".join([terms, *map("C({})".format, factors)]), d, **options)
    effects = fit.marginal_effects()
    assert effects.estimate.dropna().index.tolist() == ["x"]
    assert fit.contrasts("year").estimate.isna().all()
    assert_allclose(effects.iloc[:1, :2], dummies.marginal_effects(variables="x").iloc[:, :2])
    assert_allclose(*(f.average_predictions().iloc[:, :2] for f in (fit, dummies)))


@every
def test_the_order_origin_units_and_labels_do_not_matter(estimator):
    d = panel()
    other = d.assign(x=d.x * 1e-9, z=d.z + 1e6, firm=[f" no. {19 - k}" for k in d.firm])[::-1]
    fit, changed = estimator(MODEL, d), estimator(MODEL, other)
    assert_allclose(changed.tidy().iloc[:, :2].mul([1e-9, 1], axis=0), fit.tidy().iloc[:, :2], 1e-7)
    assert_allclose(changed.predict(other)[::-1], fit.predict(d), atol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(estimator(MODEL, d))).bse, fit.bse)


@every
def test_frequency_weights_are_repeated_rows(estimator):
    d = panel()
    d.loc[:1, ["firm", "w", "y"]] = [[98, 1, 0.5], [99, 3, 0.5]]
    weighted = estimator(MODEL, d, weights="w", weight_type="frequency")
    repeated = estimator(MODEL, d.loc[d.index.repeat(d.w)])
    assert_allclose(weighted.tidy(), repeated.tidy(), rtol=1e-7)
    assert weighted.scale == pytest.approx(repeated.scale)
    assert (weighted.nobs, weighted.left_out) == (repeated.nobs, repeated.left_out)


def test_singletons_are_left_out_until_none_is_left():
    d = panel()
    chain = d[:3].assign(firm=[50, 50, 51], year=[0, 9, 9])
    extended = pd.concat([d, chain, d[:1].assign(firm=None)], ignore_index=True)
    fit = rc.ols(MODEL, extended)
    assert_allclose(fit.tidy(), rc.ols(MODEL, d).tidy())
    assert fit.left_out == {"singletons": 3, "censored": 0}
    assert fit.predict(extended).isna().tolist() == [False] * len(d) + [True] * 4
    assert "3 alone in a level" in str(fit.summary())


def test_wholly_censored_units_are_left_out_but_count_in_averages():
    d = panel()
    extended = pd.concat([d, d[:6].assign(firm=[50, 50, 51, 51, 52, 52], y=[-5] * 4 + [9] * 2)])
    fit, rest = tobit(MODEL, extended, right=8), tobit(MODEL, d, right=8)
    assert_allclose(fit.tidy(), rest.tidy())
    assert fit.left_out == {"singletons": 0, "censored": 6}
    assert fit.predict(extended[-6:], "observed").tolist() == [-1] * 4 + [8] * 2
    shares = stats.norm.cdf(([[8], [-1]] - fit.fittedvalues.to_numpy()) / fit.ml_scale)
    expected = fit.params * np.sum(shares[0] - shares[1]) / len(extended)
    assert_allclose(fit.marginal_effects().estimate, expected)


def test_a_censored_row_that_alone_links_two_sets_of_levels_is_left_out():
    d = panel()
    d["year"] += 10 * (d.firm >= 10)
    linked = pd.concat([d, d[:1].assign(firm=0, year=10, y=-5)], ignore_index=True)
    fit = tobit(MODEL, linked)
    assert fit.left_out["censored"] == 1
    assert_allclose(fit.tidy(), tobit(MODEL, d).tidy())
    assert fit.fixed_effects()["year"][[0, 10]].tolist() == [0, 0]
    new = d[:4].assign(firm=[0, 0, 15, 77], year=[1, 11, 11, 1])
    assert fit.predict(new).isna().tolist() == [False, True, False, True]


@every
def test_the_effects_and_slopes_add_up_to_the_fit(estimator):
    d = panel()
    fit = estimator(MODEL, d, offset="z")
    effects = sum(d[name].map(values) for name, values in fit.fixed_effects().items())
    assert_allclose(d[SLOPES] @ fit.params + effects + d.z, fit.fittedvalues)
    assert_allclose(fit.predict(d), fit.fittedvalues)


@every
def test_spanned_columns_are_named(estimator):
    d = panel().eval("size = firm * 0.1").eval("age = year + size").eval("sum = x + age")
    causes = r"'size' \(constant within firm\), 'age' \(a combination of the effects\), 'sum'"
    with pytest.warns(rc.CollinearityWarning, match=causes):
        fit = estimator(
            "y ~ size + x + age + z + sum + I(z^2) | firm + year", d.eval("sum = sum + year**2")
        )
    assert_allclose(fit.params, estimator("y ~ x + z + I(z^2) | firm + year", d).params)


@pytest.mark.parametrize(
    ("fit", "errors"),
    [
        (lambda model, d: tobit(model, d, left=0), None),
        (intreg, None),
        (lambda model, d: tobit(model, d, dist="extreme"), lambda rng, n: -rng.gumbel(size=n)),
    ],
)
def test_sigma_is_corrected_with_two_rows_a_unit(fit, errors):
    found = fit("y ~ x | firm", panel(20_000, 2, errors=errors))
    assert found.ml_scale < 0.71
    assert found.scale == pytest.approx(1, abs=0.04)


def test_a_bootstrap_draws_whole_units_and_agrees_with_the_sandwich():
    d = panel(150, 3)
    fit = tobit("y ~ x | firm", d)
    drawn = rc.bootstrap(tobit("y ~ x | firm", d, cov="classical"), 150)
    assert "clusters" in drawn.covariance.description
    assert_allclose(drawn.bse, fit.bse, rtol=0.2)
    assert_allclose(drawn.tidy_scale().std_error, fit.tidy_scale().std_error, rtol=0.25)


def test_memory_is_linear_in_the_rows():
    d = panel(20_000, 3).assign(year=np.random.default_rng(1).integers(3000, size=60_000))
    tracemalloc.start()
    tobit(MODEL, d).tidy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 8 * len(d)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d: rc.ols("y ~ x + year | z + year", d), r"alone in a level.*\[x ~ z\]"),
        (lambda d: rc.ols("y ~ I(firm^2) | firm", d), "span every column"),
        (lambda d: tobit("y ~ x + low | firm", d.eval("low = y < -2")), "rows .*, all censored"),
        (lambda d: tobit("y ~ x | firm", d.eval("y = x + firm / 9")), "fit every row"),
        (lambda d: tobit(MODEL, d, scale_formula="~ z"), "scale_formula cannot be combined"),
        (lambda d: tobit(MODEL, d).lr_test("x"), "Use wald_test"),
        (lambda d: rc.ols(MODEL, d).predict(d, interval="confidence"), "average_predictions"),
    ],
)
def test_refusals_name_their_cause(call, cause):
    with pytest.raises(rc.PyrobcensError, match=cause):
        call(panel())


def test_a_variable_with_a_spanned_term_has_no_marginal_effect():
    d = panel().eval("age = year + firm")
    with pytest.warns(rc.CollinearityWarning):
        fit = rc.ols("y ~ x + age + I(age^2) | firm + year", d)
    assert fit.marginal_effects().index.tolist() == ["x"]
    with pytest.raises(rc.DataError, match="span one of its terms"):
        fit.marginal_effects(variables="age")
