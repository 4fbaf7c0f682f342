"""Every estimator with a reference, audited on cases that Hypothesis draws."""

import pytest

import pyrobcens as rc
from conformance import suite
from conformance.cases import Case, Censoring, Data
from conformance.strategies import STRATEGIES
from tests.every_estimator import DEFAULTS


@pytest.mark.parametrize("estimator", STRATEGIES)
def test_conforms(estimator):
    print(dict(suite.run(estimator).outcomes))


HARD = {
    # The offset misleads the start, from which the scale heads for infinity.
    "truncreg": Case(
        "truncreg",
        Data(11, 151, 0, "normal", 0, False, True, "small", 0, False, False, 1.0, 0.0),
        {"offset": "shift"},
        Censoring("left", 0.2, "number"),
    ),
    # The two best optima differ only in the line of one level.
    "s": Case(
        "s",
        Data(72729, 109, 2, "discrete", 5, True, True, "small", 0.15, True, True, 1.0, 0.0),
        {"weights": "count", "weight_type": "frequency"},
        None,
    ),
}


@pytest.mark.parametrize("estimator", HARD)
def test_hard_cases_from_the_deep_run_agree(estimator):
    assert rc.audit(HARD[estimator].fit()).verdict == "agrees"


def test_no_estimator_with_a_reference_is_left_out():
    assert STRATEGIES.keys() == {e.name for e in DEFAULTS} - {"rreg", "robust_tobit"}


@pytest.mark.parametrize(
    "outcomes",
    [
        {},
        {"agrees": 80, suite.NO_ESTIMATE: 20},
        {"agrees": 80, "not confirmed": 20},
        {"agrees": 80, "another root": 20},
        {"R failed": 100},
    ],
)
def test_the_suite_cannot_pass_by_discarding(outcomes):
    tally = suite.Tally("tobit")
    tally.outcomes.update(outcomes)
    with pytest.raises(AssertionError, match="too few"):
        tally.assert_enough_compared()
