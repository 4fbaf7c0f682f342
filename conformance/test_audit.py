"""`rc.audit` as a user meets it: each verdict, doctored results, odd names and the R script."""

import pickle
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import pyrobcens as rc
from conformance.cases import Case, Data
from conformance.forgery import with_params
from pyrobcens.auditing import RProcessError
from pyrobcens.auditing.judgement import Judge
from pyrobcens.auditing.reference import reference_for
from reference_r.bridge import R
from tests.recorded import FITS
from tests.test_docs import PAGES_THAT_NEED_R, name, run

CASES = Path(__file__).parents[1] / "tests" / "cases"


def all_columns(file):
    data = pd.read_csv(CASES / file)
    return "y ~ " + " + ".join(data.columns.drop("y")), data


def beyond_r(estimator, **options):
    """A fit with so many bad leverage points that none of R's random subsets is free of them."""
    rng = np.random.default_rng(0)
    X, bad = rng.normal(size=(120, 21)), np.arange(120) < 42
    y = X.sum(axis=1) + rng.normal(size=120) + 110 * bad
    X[bad, 0] += 10
    return getattr(rc, estimator)(X=X, y=y, **options)


def tied_median():
    return rc.lav("y ~ 1", pd.DataFrame({"y": [1.0, 2, 3, 10, 12, 13]}), small_sample=False)


def test_agreement_on_the_data_as_given():
    report = rc.audit(FITS["tobit"]())
    assert (report.verdict, report.passed, report.notes) == ("agrees", True, ())
    assert set(report.table["verdict"]) == {"agrees"}
    assert report.r_calls[0].startswith("AER::tobit(")
    assert {"R", "AER", "survival", "pyrobcens"} <= report.versions.keys()


def test_r_is_rerun_when_it_fails_through_units():
    report = rc.audit(rc.tobit(*all_columns("tobit_large_units.csv"), left=0))
    assert (report.verdict, report.passed) == ("agrees", True)
    assert re.search("missing coefficients.*rescaled", report.notes[0])


@pytest.mark.parametrize("estimator", ["s", "mm", "lts"])
def test_a_worse_optimum_of_rs_is_proved_by_the_objective(estimator):
    report = rc.audit(beyond_r(estimator))
    assert (report.verdict, report.passed) == ("R found a worse optimum", True)
    proof = report.table.loc["objective at each answer"]
    assert proof["ours"] < 0.9 * proof["r"]
    assert set(report.table["verdict"]) == {"agrees", report.verdict}


def test_a_failure_of_rs_is_proved_and_our_answer_checked():
    report = rc.audit(rc.tobit(*all_columns("tobit_tail_underflow.csv"), left=0))
    assert (report.verdict, report.passed) == ("R failed", True)
    loglik = report.table.loc["log-likelihood"]
    assert loglik["restart"] == pytest.approx(loglik["ours"], rel=1e-10) != loglik["r"]
    assert report.r_warnings


def test_another_point_of_a_flat_optimum_is_equally_good():
    report = rc.audit(with_params(tied_median(), [5.0], scale=5 / ndtri(0.75)))
    assert (report.verdict, report.passed) == ("equally good", True)


def test_lmrobs_stale_residuals_are_corrected_and_reported():
    data = Data(4, 174, 4, "discrete", 5, interaction=True, outliers=0.3, leverage=True, gaps=True)
    report = rc.audit(Case("s", data).fit())
    assert report.verdict == "agrees"
    assert any("residuals corrected" in warning for warning in report.r_warnings)


@pytest.mark.parametrize(
    ("estimator", "file"),
    [("m", "m_sentinel_999999.csv"), ("mm", "mm_large_offset.csv"), ("lts", "lts_tiny_units.csv")],
)
def test_inputs_that_mislead_r(estimator, file):
    rc.audit(getattr(rc, estimator)(*all_columns(file))).assert_passed()


@pytest.mark.parametrize("key", ["tobit", "mm", "lav"])
def test_bootstrap_errors_are_left_out(key):
    report = rc.audit(rc.bootstrap(FITS[key](), draws=20))
    assert report.passed
    assert report.table.loc["standard errors", "verdict"] == "no reference"


def test_an_unpickled_fit_has_the_same_audit():
    fit = FITS["mm"]()
    assert rc.audit(pickle.loads(pickle.dumps(fit))).to_json() == rc.audit(fit).to_json()


def test_a_time_out_is_an_error_and_the_next_audit_works():
    fit = beyond_r("mm")
    with pytest.raises(RProcessError, match="did not answer"):
        rc.audit(fit, timeout=0.01)
    assert R.pid is None
    assert rc.audit(FITS["ols"]()).passed


def test_a_missing_r_package_is_no_verdict():
    reference = replace(reference_for(FITS["ols"]()), fit="absent::fit")
    with pytest.raises(rc.RUnavailableError, match="absent"):
        Judge(reference, timeout=60).decide()


def rscript(script, cwd):
    command = [sys.executable, "-m", "reference_r", "rscript", str(script)]
    return subprocess.run(
        command, cwd=cwd, capture_output=True, encoding="utf-8", check=True
    ).stdout


@pytest.mark.parametrize("key", ["tobit, logistic, strata", "mm", "lts beyond R", "lav"])
def test_the_script_repeats_the_audit_without_python(key, tmp_path):
    fit = FITS[key]() if key in FITS else beyond_r("lts", reweight=True)
    output = rscript(rc.audit(fit).write_folder(tmp_path / "for the reviewer"), Path.cwd())
    assert "R stopped" not in output
    assert bool(re.search(r"pyrobcens +restart\n", output)) == (key not in FITS)
    for quantity, values in (("coef", fit.params), ("corrected_p", fit.pvalues)):
        printed = re.findall(rf"(?m)^ *{quantity} +\S+ +(\S+) +(\S+)$", output)[-len(values) :]
        np.testing.assert_allclose(np.array(printed, float).T, [values] * 2, rtol=1e-7)


def test_any_name_stays_data(tmp_path):
    names = ['"); file.create("ran"); ("', "a`b\\", "<b>NA|é≤</b>"]
    data = rc.datasets.stackloss()
    report = rc.audit(rc.mm(X=data.iloc[:, :3].set_axis(names, axis=1), y=data["stack_loss"]))
    assert report.verdict == "agrees"
    assert [f"coefficient: {name}" for name in names] == list(report.table.index[1:4])
    script = report.write_folder(tmp_path / "audit")
    assert "file.create" not in script.read_text(encoding="utf-8")
    assert "file.create" in rscript(script, Path.cwd())
    assert not Path("ran").exists()


def test_no_exported_cell_is_a_formula_and_the_script_shows_the_names(tmp_path):
    names = ["=1+1", "+x", "-x", "@x", "'quoted"]
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, len(names))), columns=names)
    script = rc.audit(rc.ols(X=X, y=rng.normal(size=30))).write_folder(tmp_path)
    cells = pd.read_csv(tmp_path / "ours.csv").query("quantity == 'coef'")["term"]
    assert cells.tolist() == ["Intercept", *(f"'{name}" for name in names)]
    printed = re.findall(r"(?m)^ *coef +(\S+)", rscript(script, Path.cwd()))
    assert printed == ["Intercept", *names]


@pytest.mark.parametrize("page", PAGES_THAT_NEED_R, ids=name)
def test_the_manuals_audits_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(page, with_r=True)
