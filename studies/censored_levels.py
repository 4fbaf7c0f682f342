"""Simulated analytes in small groups: do all fit, and do the one-sided bounds cover?"""

import warnings

import numpy as np
from tabulate import tabulate

import pyrobcens as rc

ANALYTES, GROUPS = 300, 5


def study(size: int) -> list:
    """Lognormal concentrations, half of them under the detection limit."""
    rng, group = np.random.default_rng(size), np.repeat(np.arange(GROUPS), size)
    refused, affected, intervals, missed, bounds, missed_bounds = 0, 0, 0, 0, 0, 0
    for _ in range(ANALYTES):
        means = rng.normal(size=GROUPS)
        y = np.exp(means[group] + rng.normal(size=len(group)))
        try:
            fit = rc.tobit("y ~ C(g)", {"y": y, "g": group}, left=np.median(y), dist="lognormal")
        except rc.PyrobcensError:
            refused += 1
            continue
        truth, table = np.append(means[0], means[1:] - means[0]), fit.tidy()
        misses = ~((table.conf_low <= truth) & (truth <= table.conf_high))
        finite, infinite = np.isfinite(table.estimate), np.isinf(table.estimate)
        affected += infinite.any()
        intervals, missed = intervals + finite.sum(), missed + misses[finite].sum()
        bounds, missed_bounds = bounds + infinite.sum(), missed_bounds + misses[infinite].sum()
    return [size, refused, affected, bounds, 1 - missed_bounds / bounds, 1 - missed / intervals]


if __name__ == "__main__":
    warnings.simplefilter("ignore", rc.DataWarning)
    header = ["rows a group", "refused", "with a censored group", "bounds", "bounds cover"]
    print(
        tabulate(map(study, (4, 10)), [*header, "finite intervals cover"], "github", floatfmt=".3f")
    )
