"""A seeded slice of the sweep: real data sets through every estimator, with no fault."""

import pytest

from studies import sweep

# Sets with heavily tied responses, on which scales collapse.
TIED = ["HistData/Quarrels", "stevedata/aluminum_premiums", "MASS/Skye", "openintro/penny_ages"]


@pytest.mark.parametrize("names", [TIED, sweep.data_sets(1)[:20]], ids=["tied", "any"])
def test_no_fault(names):
    outcomes = list(sweep.sweep(names, seed=0, audited=0))
    assert [outcome for outcome in outcomes if outcome.result == sweep.FAULT] == []
    assert sum(outcome.result == sweep.FITTED for outcome in outcomes) > 12 * len(names)
