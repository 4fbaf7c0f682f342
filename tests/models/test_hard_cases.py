"""A few cases of each kind in the battery, and evidence that its judges have teeth."""

from dataclasses import replace

import numpy as np
import pytest

import pyrobcens as rc
from studies.hard_cases.case import Answer
from studies.hard_cases.contestants import ours
from studies.hard_cases.kinds import ROBUST, TOBIT
from studies.hard_cases.marking import Mark, contest
from tests.every_estimator import simulate


@pytest.mark.parametrize(
    ("family", "kind"), [*(("tobit", k) for k in TOBIT), *(("robust", k) for k in ROBUST)]
)
def test_the_right_answer_or_an_error_that_names_the_cause(family, kind):
    for _, name, mark, error in contest(family, kind, 3 if family == "tobit" else 1, ours):
        assert mark is Mark.REFUSED or (mark is Mark.RIGHT and error < 0.01), (name, mark, error)


@pytest.mark.parametrize("family", ["tobit", "robust"])
def test_the_judges_notice_a_wrong_slope(family):
    def doctored(name, case):
        answer = ours(name, case)
        return replace(answer, coef=answer.coef + 0.5 * np.eye(len(answer.coef))[1])

    assert {mark for _, _, mark, _ in contest(family, "Plain", 1, doctored)} == {Mark.SILENT}


@pytest.mark.parametrize("kind", ["Perfect fit", "Dummy whose rows are all censored"])
def test_the_judge_notices_a_finite_estimate_that_does_not_exist(kind):
    def credulous(name, case):
        return Answer(np.ones(case.X.shape[1] + 1), 1.0)

    assert {mark for _, _, mark, _ in contest("tobit", kind, 3, credulous)} == {Mark.SILENT}


def test_a_t_likelihood_that_collapses_onto_most_of_the_rows_has_no_estimate():
    frame = simulate(0).assign(y=lambda d: d.y.where(d.index < 5, 1 + d.a))
    with pytest.raises(rc.NoEstimateError, match="so many rows fit exactly"):
        rc.tobit("y ~ a", frame, left=-0.5, dist="t")


def test_a_record_of_missing_value_codes_is_fitted_or_named():
    def coded(code):
        frame = simulate(0)
        frame.loc[:2, ["a", "b", "y"]] = code
        return rc.tobit("y ~ a + b", frame, left=0).params

    np.testing.assert_allclose(coded(1e12), coded(1e7), atol=1e-3)
    with pytest.raises(rc.DataError, match=r"'a', 'b' are over 1e\+19 times .* rows 0, 1, 2"):
        coded(9.97e36)


@pytest.mark.parametrize("code", [1e4, 999999])
def test_t_errors_reach_the_higher_peak_that_ignores_a_leverage_point(code):
    frame = simulate(1, 300).assign(y=lambda d: d.y + 2 * d.a)
    frame.loc[0, ["a", "y"]] = code, 1
    clean, fit = (rc.tobit("y ~ a + b", rows, left=0, dist="t") for rows in (frame[1:], frame))
    assert (abs(fit.params - clean.params) < clean.bse).all()
