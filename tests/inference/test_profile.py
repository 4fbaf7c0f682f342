"""Bounds from a profile likelihood."""

import numpy as np

import pyrobcens as rc
from pyrobcens.inference.profile import one_sided_bound


def test_a_profile_that_levels_off_above_the_cut_is_given_up_early():
    design, tried = rc.ols("light ~ temperature", rc.datasets.stars()).design, []

    def highest(fixed, enough):
        tried.append(fixed)
        return enough + 0.2

    assert np.isnan(one_sided_bound(design, highest, 0.0, 1, 0.0, 1.0, 0.05))
    assert len(tried) < 10
