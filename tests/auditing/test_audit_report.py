"""An audit's report, and the audits that need no R."""

import json

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc
from pyrobcens.auditing import AuditReport, Verdict
from pyrobcens.auditing.reference import reference_for
from pyrobcens.auditing.runs import Run
from pyrobcens.auditing.verdicts import Check

ODD = "<script>|*x*\n"


@pytest.fixture
def stars():
    return rc.datasets.stars()


@pytest.fixture
def report(stars):
    return AuditReport(
        estimator="ols",
        verdict=Verdict.AGREES,
        checks=(Check(ODD, 1.5, np.inf, 0.0, 1e-8, Verdict.AGREES), Check("scale", note="Why.")),
        runs=(Run("fit_lm(d, o)", False, {"call": ["lm(y ~ x)"]}, warnings=(ODD,)),),
        versions={"R": "4.5.3"},
        data_hash="abc123",
        reference=reference_for(rc.ols("light ~ temperature", stars)),
    )


def test_every_form_holds_the_headline_and_the_provenance(report):
    assert report.headline.endswith("same answer; the scale could not be checked.")
    for text in (str(report), report.to_html(), report.to_markdown(), report.to_json()):
        for part in ("passed (agrees)", "stats::lm", "lm(y", "4.5.3", "abc123", "Why."):
            assert part in text


def test_names_stay_text(report):
    assert "<script>" not in report.to_html() + report.to_markdown()
    assert r"| &lt;script&gt;\|\*x\*" in report.to_markdown()
    first = json.loads(report.to_json())["table"][0]
    assert (first["quantity"], first["ours"], first["r"]) == (ODD, 1.5, None)


def test_a_folder_holds_the_exact_data_and_is_never_overwritten(report, stars, tmp_path):
    script = report.write_folder(tmp_path / "new")
    written = pd.read_csv(script.with_name("data.csv"))
    np.testing.assert_array_equal(written[["X.2", "y"]], stars)
    with pytest.raises(rc.DataError, match="new or empty"):
        report.write_folder(tmp_path / "new")


@pytest.mark.parametrize(
    ("estimator", "options", "reason"),
    [
        (rc.rreg, {}, "Stata"),
        (rc.robust_tobit, {"left": 4.2}, "project's own"),
        (rc.mm, {"weights": "temperature", "weight_type": "sampling"}, "sampling weights"),
    ],
)
def test_without_a_reference_an_audit_does_not_pass(stars, estimator, options, reason, tmp_path):
    report = rc.audit(estimator("light ~ temperature", stars, **options))
    assert (report.verdict, report.passed, bool(report)) == ("no reference", False, False)
    with pytest.raises(AssertionError, match=reason):
        report.assert_passed()
    with pytest.raises(rc.DataError, match=reason):
        report.write_folder(tmp_path)


def test_the_hash_follows_the_numbers_and_not_the_names(stars):
    def hash_of(formula, data):
        return rc.audit(rc.rreg(formula, data)).data_hash

    base = hash_of("light ~ temperature", stars)
    assert hash_of("y ~ x", stars.set_axis(["x", "y"], axis=1)) == base
    stars.loc[3, "light"] += 1e-12
    assert hash_of("light ~ temperature", stars) != base


def test_bad_arguments_are_refused(stars):
    with pytest.raises(rc.DataError, match="not a DataFrame"):
        rc.audit(stars)
    with pytest.raises(rc.DataError, match="timeout"):
        rc.audit(rc.ols("light ~ temperature", stars), timeout=-1)
