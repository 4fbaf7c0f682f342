"""`robust_covariance` against robustbase's covMcd, and rrcov's CovMMest and PcaCov."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pyrobcens as rc
from conformance.cases import Data
from conformance.strategies import each, one_of, options, weights
from conformance.suite import CI
from pyrobcens.auditing import Verdict
from pyrobcens.models.multivariate import estimate, mm
from reference_r.bridge import SUITE_R, R
from tests.models.multivariate.test_covariance import cluster_on_a_minor_axis

# Discrete and bimodal columns rightly draw the library's warnings.
pytestmark = pytest.mark.filterwarnings("ignore::pyrobcens.PyrobcensWarning")


@st.composite
def tables(draw, shapes=("normal", "correlated", "skewed", "discrete"), outliers=(0, 0.1, 0.3)):
    """A regression's predictors and its response, of which the last has odd units."""
    columns = draw(st.integers(0, 6))
    unit, origin = draw(one_of(*[(1.0, 0.0)] * 4, (1e-7, 0.0), (1e8, 0.0), (1.0, 1e6)))
    return Data(
        seed=draw(st.integers(0, 2**32 - 1)),
        rows=draw(one_of(2 * columns + 8, 21, 30, 45, 80, 150, 150, 700)),
        columns=columns,
        shape=draw(one_of(*shapes)),
        noise=draw(one_of("normal", "heavy", "small")),
        outliers=draw(one_of(*outliers)),
        leverage=draw(st.booleans()),
        gaps=draw(one_of(False, False, True)),
        unit=unit,
        origin=origin,
    )


def columns_of(recipe, *others):
    frame = recipe.frame().eval(f"y = latent * {recipe.unit} + {recipe.origin}")
    return frame[[*(f"x{j}" for j in range(recipe.columns)), "y", *others]]


OPTIONS = options(
    [{}, {}, {"method": "mm"}, {"method": "mm", "efficiency": 0.85}],
    [{}, {}, *each("breakdown", 0.25, 0.1)],
    [{}, {}, {"small_sample": False}],
    [{}, *weights("frequency")],
)


def test_the_audit_passes():
    verdicts = Counter()

    @settings(CI, max_examples=150)
    @given(tables(), OPTIONS)
    def audit(recipe, chosen):
        fit = rc.robust_covariance(columns_of(recipe, *["count"] * ("weights" in chosen)), **chosen)
        report = rc.audit(fit)
        assert report.passed or fit.hyperplanes, report
        verdicts[report.verdict] += 1

    audit()
    print(dict(verdicts))
    assert verdicts[Verdict.AGREES] > 0.5 * verdicts.total()
    assert verdicts[Verdict.NO_REFERENCE] < 0.1 * verdicts.total()


def test_mm_is_rrcovs():
    """rrcov stops its S steps at a fixed tolerance, which leaves six digits."""
    same_optimum = []

    @settings(CI, max_examples=40)
    @given(tables(("normal", "correlated"), (0, 0.1)))
    def compare(recipe):
        recipe = replace(
            recipe, rows=min(max(recipe.rows, 60), 150), columns=max(recipe.columns, 1)
        )
        X = columns_of(replace(recipe, unit=1.0, origin=0.0)).dropna().to_numpy()
        code = """
            set.seed(1)
            fit <- rrcov::CovMMest(X, maxiter = 5000, tolSolve = 0)
            list(s = fit@crit, center = fit@center, cov = fit@cov)
        """
        fit, theirs = rc.robust_covariance(X, "mm"), SUITE_R.run(code, {"X": X}).value
        same_optimum.append(abs(fit.objective / theirs["s"][0] - 1) < 1e-6)
        if same_optimum[-1]:
            sd = np.sqrt(theirs["cov"].diagonal())
            assert_allclose((fit.location - theirs["center"]) / sd, 0, atol=1e-6)
            assert_allclose((fit.covariance - theirs["cov"]) / np.outer(sd, sd), 0, atol=1e-6)

    compare()
    print(sum(same_optimum), "of", len(same_optimum))
    assert np.mean(same_optimum) > 0.9


@pytest.mark.parametrize("k", [1, 2, 3])
def test_components_are_rrcovs(k):
    X = rc.datasets.stackloss().to_numpy(float)
    code = """
        set.seed(1)
        fit <- rrcov::PcaCov(X, k = k, cov.control = rrcov::CovControlMcd(nsamp = 5000))
        list(loadings = unclass(fit@loadings), variances = fit@eigenvalues, scores = fit@scores,
             score_distances = fit@sd, orthogonal_distances = fit@od,
             score_cutoff = fit@cutoff.sd, orthogonal_cutoff = fit@cutoff.od)
    """
    ours = rc.robust_covariance(X).pca(k)
    for name, values in SUITE_R.run(code, {"X": X, "k": k}).value.items():
        assert_allclose(getattr(ours, name), values, rtol=1e-8, atol=1e-10, err_msg=name)


NORMAL = np.random.default_rng(0).normal(size=(40, 3))
WHERE_R_FAILS = {
    "a far row": np.vstack([NORMAL, np.full(3, 1e9)]),
    "a large offset": NORMAL + 1e9,
    "large units": NORMAL * [1e8, 1, 1],
    "few rows": np.random.default_rng(0).normal(size=(15, 10)),
}


@pytest.mark.parametrize("case", WHERE_R_FAILS)
def test_where_r_fails_it_confirms_our_answer(case):
    code = """
        fit <- tryCatch(robustbase::covMcd(X), error = function(e) NULL)
        is.null(fit) || !is.null(fit$singularity) || any(diag(fit$cov) < 0)
    """
    assert R.run(code, {"X": WHERE_R_FAILS[case]}).value[0]
    rc.audit(rc.robust_covariance(WHERE_R_FAILS[case])).assert_passed()


def test_the_hyperplane_is_rs():
    X = NORMAL.copy()
    X[10:, 2] = 2 * X[10:, 0] - X[10:, 1]
    normal = R.run("robustbase::covMcd(X)$singularity$coeff", {"X": X}).value
    fit = rc.robust_covariance(X)
    assert np.isfinite(fit.distances).sum() == 30
    assert_allclose(fit.covariance @ normal, 0, atol=1e-10)
    assert rc.audit(fit).verdict == Verdict.NO_REFERENCE


def test_an_mm_estimate_that_skips_the_s_steps_is_confirmed():
    rc.audit(
        rc.robust_covariance(cluster_on_a_minor_axis(100, 10, 0.35, seed=4), "mm")
    ).assert_passed()


@pytest.mark.parametrize(
    ("method", "module", "name", "spoil"),
    [
        ("mcd", estimate, "consistency_factor", lambda factor: factor * 1.0001),
        ("mm", mm, "_constants", lambda both: (both[0], both[1] * 1.0001)),
        ("mcd", estimate, "best_subset", lambda found: (np.roll(found[0], 1), ())),
        ("mm", estimate, "best_subset", lambda found: (np.roll(found[0], 1), ())),
    ],
)
def test_a_planted_fault_fails_the_audit(monkeypatch, method, module, name, spoil):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: spoil(right(*arguments)))
    assert rc.audit(rc.robust_covariance(rc.datasets.stars(), method)).verdict == Verdict.DIFFERS
