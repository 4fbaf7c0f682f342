"""An audit of infinite coefficients: R finds the separated rows from a direction, and checks it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc
from conformance.test_audit import rscript
from pyrobcens.auditing.judgement import Judge
from pyrobcens.auditing.reference import reference_for

FAR = "log-likelihood, separated rows included"

pytestmark = pytest.mark.filterwarnings("ignore::pyrobcens.DataWarning")


def separated(formula="y ~ x + g", censored="c", **options):
    rng, n = np.random.default_rng(0), 96
    x, g = rng.normal(size=n), np.repeat(list("abcd"), n // 4)
    y = np.where(np.isin(g, list(censored)), 2.0, np.exp(1 + 0.3 * (x + rng.normal(size=n))))
    data = pd.DataFrame({"y": y.clip(2), "x": x, "g": g, "site": np.arange(n) % 11})
    return rc.tobit(formula, data, left=2, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"censored": "a"},
        {"censored": "ac", "formula": "y ~ x * g"},
        {"dist": "t", "df": 3},
        {"dist": "weibull", "cluster": "site"},
        {"scale_formula": "~ g"},
    ],
    ids=str,
)
def test_all_rows_reach_our_likelihood_in_the_limit(options):
    report = rc.audit(separated(**options))
    assert report.verdict == report.table.loc[FAR, "verdict"] == "agrees"
    assert "coefficients that are not finite could not be checked" in report.headline


def test_a_row_that_is_not_separated_cannot_be_left_out():
    reference = reference_for(separated())
    data = {name: values.copy() for name, values in reference.data.items()}
    row = np.flatnonzero(data["full"] @ reference.options["direction"])[0]
    data["y"][row] = data["lower"][row] = data["upper"][row] = 3.0
    verdict, checks = Judge(replace(reference, data=data), 60).decide()
    assert not verdict.passes
    assert [check.quantity for check in checks if check.verdict == verdict] == [FAR]


def test_the_script_verifies_it_too(tmp_path):
    fit = separated()
    output = rscript(rc.audit(fit).write_folder(tmp_path), Path.cwd())
    (line,) = (line for line in output.splitlines() if "far_loglik" in line)
    assert [float(word) for word in line.split()[1:]] == pytest.approx([fit.llf] * 2)
