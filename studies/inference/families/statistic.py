"""The bootstrap of a statistic of the fit."""

from collections.abc import Iterator

import numpy as np

import pyrobcens as rc
from pyrobcens.core.arrays import Floats
from studies.inference import scenarios as s
from studies.inference.checks import Record, Subject, covers
from studies.inference.families.quantile import draws_for


def functions(coefficients: Floats, scale: float) -> dict[str, float]:
    return {
        "exponential of a slope": np.exp(coefficients[1]),
        "slope over the scale": coefficients[1] / scale,
        "logarithm of the scale": np.log(scale),
        "scale": scale,
    }


def records(_: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    table = rc.bootstrap(
        rc.ols(f"y ~ {sample.terms}", sample.frame, **sample.options),
        statistic=lambda fit: functions(fit.params.to_numpy(), fit.scale),
        **draws_for(sample),
    )
    for name, truth in functions(sample.truth, 1.0).items():
        yield from covers(name, table.loc[[name]], truth)


SUBJECTS = (Subject("bootstrap of a statistic", (s.Scenario(20, 3), s.Scenario(100, 4)), records),)
