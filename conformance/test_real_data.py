"""A seeded slice of the sweep's audits."""

from studies import sweep


def test_no_audit_of_real_data_contradicts_a_fit():
    outcomes = list(sweep.sweep(sweep.data_sets(2)[:5], seed=0, audited=5))
    assert [outcome for outcome in outcomes if outcome.result == sweep.FAULT] == []
    assert sum(outcome.detail == "agrees" for outcome in outcomes) > 60
