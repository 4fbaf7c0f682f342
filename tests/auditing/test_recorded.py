"""Our fits against the answers recorded from R, by the audit's own comparison."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pyrobcens.auditing.comparison import AnswerComparison
from pyrobcens.auditing.reference import reference_for
from tests.recorded import ANSWERS, FITS

RECORDED = json.loads(ANSWERS.read_text(encoding="utf-8"))
# R samples for these, and need not reach the optimum.
SAMPLED = ("lms", "clad")


def beside_r(fit, name):
    theirs = {key: np.array(values) for key, values in RECORDED[name].items()}
    return AnswerComparison(reference_for(fit), theirs)


@pytest.mark.parametrize("name", [name for name in FITS if name not in SAMPLED])
def test_every_quantity_agrees(name):
    fit = FITS[name]()
    assert [check for check in beside_r(fit, name).checks() if check.verdict != "agrees"] == []
    assert not beside_r(replace(fit, _coef=fit._coef + 1e-6), name).agrees_on("coef")


@pytest.mark.parametrize("name", SAMPLED)
def test_the_objective_is_no_worse(name):
    assert FITS[name]().objective <= RECORDED[name]["objective"][0] * (1 + 1e-10)
