"""A fit to a Dask frame is the fit to the same rows in memory."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import pyrobcens as rc
from pyrobcens.core import partitioned_rows
from pyrobcens.data.partitioned import passes, sketch

ROWS = 2400
CALLS = {
    "ols": ("y", {}),
    "m": ("y", {}),
    "mm": ("y", {}),
    "tobit": ("clipped", {"left": 0}),
    "intreg": ("low + high", {}),
}
every_estimator = pytest.mark.parametrize("name", CALLS)


@pytest.fixture(autouse=True)
def _small_sketches(monkeypatch):
    """So that these few rows take the paths of very many."""
    monkeypatch.setattr(sketch, "_SAMPLE_ROWS", 400)
    monkeypatch.setattr(partitioned_rows, "_MOST_VALUES", 100)
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture
def d():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["x", "z", "noise"])
    d["g"], d["k"] = rng.choice(list("abc"), ROWS), rng.integers(0, 3, ROWS)
    d["firm"] = "f" + pd.Series(rng.integers(0, 40, ROWS)).astype(str)
    d["year"], d["w"] = rng.integers(1990, 2020, ROWS), rng.integers(0, 4, ROWS)
    d.loc[1000:1011, "g"] = "rare"
    d["y"] = 1 + d.x - d.z + rng.standard_t(4, ROWS)
    d.loc[rng.choice(ROWS, 60), "x"] = np.nan
    d.loc[rng.choice(ROWS, 30), "y"] = np.nan
    return d.assign(clipped=d.y.clip(0), low=np.floor(d.y), high=np.floor(d.y) + 1)


def spread(d):
    """Unequal partitions, of which some are empty."""
    ends = [0, 0, 3, len(d) // 3, len(d) // 3, len(d) // 2, len(d)]
    return dd.from_map(lambda a, b: d.iloc[a:b], ends[:-1], ends[1:], meta=d.iloc[:0])


def both(name, terms, d, response=None, **options):
    own, given = CALLS[name]
    formula, options = f"{response or own} ~ {terms}", (options if response else given | options)
    fits = [getattr(rc, name)(formula, data, **options) for data in (d, spread(d))]
    assert_frame_equal(fits[1].tidy(), fits[0].tidy(), rtol=1e-8, atol=1e-12)
    assert fits[1].scale == pytest.approx(fits[0].scale, rel=1e-8)
    assert (fits[1].nobs, fits[1].design.dropped) == (fits[0].nobs, fits[0].design.dropped)
    if hasattr(fits[0], "llf"):
        assert fits[1].llf == pytest.approx(fits[0].llf, rel=1e-10)
        assert fits[1].censored_counts == fits[0].censored_counts
    return fits


@every_estimator
@pytest.mark.parametrize("order", ["noise", "y", "g", "x"])
def test_partitions_may_be_sorted_by_any_column(d, name, order):
    both(name, "x + log(z + 9) + g + C(k)", d.sort_values(order))


@every_estimator
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "weight_type": "frequency"},
        {"weights": "w", "weight_type": "sampling", "cluster": "firm"},
        {"cluster": ["firm", "year"], "offset": "z"},
        {"cluster": "firm", "small_sample": False},
        {"cov": "classical"},
    ],
    ids=str,
)
def test_weights_clusters_and_offsets(d, name, options):
    both(name, "x + z + g", d.sort_values("firm"), **options)


@pytest.mark.parametrize("name", ["ols", "m", "mm"])
def test_precision_weights(d, name):
    here, there = both(name, "x + z", d, weights="w", weight_type="precision")
    assert there.rsquared == pytest.approx(here.rsquared, rel=1e-9)


@pytest.mark.parametrize("dist", ["logistic", "t", "weibull"])
def test_other_distributions(d, dist):
    both("tobit", "x + g", d.assign(t=np.exp(d.y / 3).clip(upper=3)), "t", right=3, dist=dist)


def test_cells_and_bins_that_the_sketch_lacks_are_found(d):
    d["h"] = np.where((d.g == "b") | d.index.isin([7, 1003, 1500, 1501, 1502]), "u", "v")
    d.loc[d.index[d.g == "b"][5:8], "h"] = "v"
    d.loc[d.index[d.g == "a"][50:53], "h"] = d.loc[d.index[d.g == "c"][50:53], "h"] = "u"
    both("ols", "g * h + cut(noise, c(-9, 0, 0.003, 9))", d)


def test_a_collinear_column_is_named_once(d):
    with pytest.warns(rc.CollinearityWarning, match="twice") as caught:
        both("ols", "x + twice", d.assign(twice=2 * d.x))
    assert len(caught) == 2


def test_a_level_that_only_dropped_rows_have_is_no_level(d):
    d.loc[5, ["g", "y"]] = "lost", np.nan
    both("ols", "x + g", d)


def test_lab_text_means_the_same_in_a_partition_without_marks(d):
    d = d.dropna().sort_values("y")
    c = np.exp(d.y / 2).round(2)
    d["c"] = np.where(c < 0.7, "<0,7", c.astype(str).str.replace(".", ","))
    d.loc[d.index[:5], "c"], d.loc[d.index[-1], "c"] = "ND", "0,3"
    both("tobit", "x + g", d, "c", left=0.7, dist="lognormal")


def test_limits_by_row_and_flags(d):
    d = d.dropna().sort_values("k").assign(limit=lambda d: d.k - 1.0)
    d = d.assign(seen=np.maximum(d.y, d.limit), flag=np.where(d.y < d.limit, "U", ""))
    here, there = both("tobit", "x", d, "seen", left="limit")
    assert_series_equal(there.predict(kind="observed").compute(), here.predict(kind="observed"))
    both("tobit", "x", d, "seen", left_censored="flag")


def test_a_level_with_a_single_measured_row(d):
    d["lab"] = np.where(d.index % 4 == 0, "poor", "good")
    d.loc[1200, ["x", "y"]] = 0.0, 1.0
    d["below"] = (d.lab == "poor") & (d.index != 1200) | (d.y < -1)
    both("tobit", "x + lab", d.dropna(), "y", left_censored="below")


@pytest.mark.parametrize("level", ["rare", "a"])
@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}], ids=str)
def test_a_wholly_censored_level_has_an_infinite_estimate(d, level, options):
    d.loc[d.g == level, "clipped"] = 0.0
    with pytest.warns(rc.DataWarning, match=f"g = '{level}' is censored"):
        here, there = (rc.tobit("clipped ~ x + g", v, left=0, **options) for v in (d, spread(d)))
    finite = np.isfinite(here.params)
    assert_series_equal(there.params, here.params, rtol=1e-8)
    assert_frame_equal(there.tidy()[finite], here.tidy()[finite], rtol=1e-8)
    assert_frame_equal(there.tidy_scale(), here.tidy_scale(), rtol=1e-8)
    lazy, eager = (fit.predict(kind="observed", interval="confidence") for fit in (there, here))
    assert_allclose(lazy.compute(), eager, rtol=1e-7)
    assert "is censored on one side" in str(there.summary())


@pytest.mark.parametrize("name", ["m", "mm"])
def test_an_exact_fit_is_counted_over_all_partitions(d, name):
    d = d.dropna().assign(y=lambda d: np.where(d.noise < 0.8, 0.0, np.abs(d.y)))
    with pytest.warns(rc.ExactFitWarning, match=f"{(d.y == 0).sum():,} of {len(d):,}"):
        assert getattr(rc, name)("y ~ x", spread(d)).scale == 0


def test_bad_leverage_points_in_one_partition_are_rejected(d):
    d.loc[:500, ["x", "y"]] = d.loc[:500, ["x", "y"]] / 5 + [8, -20]
    here, there = both("mm", "x + z", d)
    assert there.outliers().compute().equals(here.outliers())
    assert there._outlier_fact() == here._outlier_fact()


@pytest.mark.parametrize(("name", "most"), [("tobit", 6), ("mm", 12), ("ols", 4)])
def test_long_partitions_take_few_passes(name, most, monkeypatch):
    rng, counted = np.random.default_rng(0), []
    d = pd.DataFrame(rng.normal(size=(60_000, 3)), columns=["x", "z", "y"])
    d["clipped"] = d.y.clip(0)
    monkeypatch.setattr(sketch, "_SAMPLE_ROWS", 20_000)
    monkeypatch.setattr(passes, "advance_passes", lambda: counted.append(1))
    both(name, "x + z", d)
    assert len(counted) <= most


@every_estimator
def test_results_are_lazy_and_hold_no_rows(d, name, tmp_path):
    sizes = []
    for copies in (1, 4):
        folder = tmp_path / str(copies)
        dd.from_pandas(pd.concat([d] * copies, ignore_index=True), 3).to_parquet(folder)
        response, options = CALLS[name]
        fit = getattr(rc, name)(f"{response} ~ x + g", dd.read_parquet(folder), **options)
        sizes.append(len(stored := pickle.dumps(fit)))
    assert sizes[1] < 1.5 * sizes[0]
    assert len(pickle.loads(stored).resid) == fit.nobs

    here, there = both(name, "x + g", d)
    for lazy, eager in [(there.resid, here.resid), (there.predict(spread(d)), here.predict(d))]:
        assert isinstance(lazy, dd.Series)
        assert_series_equal(lazy.compute(), eager, rtol=1e-8, check_index_type=False)
    lazy, eager = (fit.predict(interval="prediction") for fit in (there, here))
    assert_allclose(lazy.compute(), eager, rtol=1e-7)
    assert_series_equal(there.predict(d[:5]), here.predict(d[:5]), rtol=1e-8)
    assert f"{here.nobs:,} used" in str(there.summary())


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda D: rc.lav("y ~ x", D), "Only tobit, intreg, ols, m and mm"),
        (lambda D: rc.ols("y ~ poly(x, 2)", D), r"'poly\(x, 2\)', whose value"),
        (lambda D: rc.ols("y ~ I(x - mean(x))", D), "depends on the other rows"),
        (lambda D: rc.ols("y ~ cut(x, 4)", D), "depends on the other rows"),
        (lambda D: rc.ols("y ~ x | firm", D), "absorbed effects"),
        (lambda D: rc.ols("y ~ x", D, cluster=np.arange(ROWS)), "cluster= as an array"),
        (lambda D: rc.ols("y ~ xx", D), "no column 'xx'"),
        (lambda D: rc.m("y ~ x", D, scale_rule="fixed"), "scale_rule='fixed'"),
        (lambda D: rc.mm("y ~ x", D, setting="KS2014"), "setting='KS2014'"),
        (lambda D: rc.tobit("y ~ x", D, left=0, scale_formula="~ g"), "scale_formula"),
        (lambda D: rc.tobit("y ~ x", D, left=0, cov="HC9"), "cov"),
    ],
)
def test_refusals_come_before_any_work(d, fit, cause, monkeypatch):
    monkeypatch.setattr(passes.Partitions, "fold", lambda *_: pytest.fail("a pass was made"))
    with pytest.raises(rc.DataError, match=cause):
        fit(spread(d))


@pytest.mark.parametrize(
    "use", [rc.bootstrap, rc.audit, lambda fit: fit.plot(), lambda fit: fit.lr_test()]
)
def test_what_needs_the_rows_says_so(d, use):
    with pytest.raises(rc.DataError, match="needs the rows in memory"):
        use(rc.tobit("clipped ~ x", spread(d), left=0))


def test_a_bad_cell_is_named_by_its_label(d):
    d = d.dropna().assign(w=1.0).set_axis(labels := [f"r{k}" for k in d.dropna().index])
    d.loc[labels[900], "w"] = -1
    with pytest.raises(rc.DataError, match=labels[900]):
        rc.ols("y ~ x", spread(d), weights="w", weight_type="frequency")


def test_a_fit_in_memory_says_how_to_predict_a_dask_frame(d):
    fit = rc.ols("y ~ z + g", d)
    with pytest.raises(rc.DataError, match="map_partitions"):
        fit.predict(spread(d))
    lazy = spread(d).map_partitions(fit.predict, meta=("fit", float))
    assert_allclose(lazy.compute(), fit.predict(d))
