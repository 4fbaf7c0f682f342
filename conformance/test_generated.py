"""Every estimator with a reference, audited on cases that Hypothesis draws."""

import pytest

from conformance import suite
from conformance.strategies import STRATEGIES
from tests.every_estimator import DEFAULTS


@pytest.mark.parametrize("estimator", STRATEGIES)
def test_conforms(estimator):
    print(dict(suite.run(estimator).outcomes))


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
