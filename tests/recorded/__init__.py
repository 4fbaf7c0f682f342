"""Fits whose answers from R are kept in answers.json, so that the tests need no R.

`nox -s record` (or `python -m tests.recorded`) asks R again and rewrites the file.
"""

from pathlib import Path

import numpy as np

import pyrobcens as rc

ANSWERS = Path(__file__).with_name("answers.json")
STACK = "stack_loss ~ air_flow + water_temp + acid_conc"
AFFAIRS = "affairs ~ age + yearsmarried + religiousness + occupation + rating"


def stackloss(estimator, **options):
    return lambda: estimator(STACK, rc.datasets.stackloss(), **options)


def stars(estimator, **options):
    return lambda: estimator("light ~ temperature", rc.datasets.stars(), **options)


def affairs(**options):
    return lambda: rc.tobit(AFFAIRS, rc.datasets.affairs(), left=0, **options)


def banded_stackloss():
    data = rc.datasets.stackloss()
    low = 4 * np.floor(data["stack_loss"] / 4)
    return rc.intreg("low + high ~ air_flow", data.assign(low=low, high=low + 4), cov="robust")


FITS = {
    "tobit": affairs(),
    "tobit, two limits, clusters": affairs(right=12, cluster="education"),
    "tobit, logistic, strata": affairs(dist="logistic", scale_formula="~ gender"),
    "tobit, t, frequencies": affairs(dist="t", weights="rating", weight_type="frequency"),
    "tobit, Weibull": stackloss(rc.tobit, left=10, dist="weibull"),
    "intreg": banded_stackloss,
    "truncreg": stackloss(rc.truncreg, left=6),
    "ols": stackloss(rc.ols, cov="robust"),
    "m": stackloss(rc.m, cov="classical"),
    "m, bisquare, fixed scale": stackloss(rc.m, psi="bisquare", scale_rule="fixed"),
    "gm": stars(rc.gm),
    "s": stars(rc.s),
    "mm": stackloss(rc.mm),
    "mm, 85%": stars(rc.mm, efficiency=0.85),
    "mm, KS2014": stackloss(rc.mm, setting="KS2014"),
    "lav": stackloss(rc.lav, cov="kernel"),
    "lts": stackloss(rc.lts),
    "lts, reweighted": stars(rc.lts, reweight=True, cov="classical"),
    "lms": stars(rc.lms),
    "clad": stackloss(rc.clad, left=10),
}
