"""References for `tobit` and `intreg` with a random intercept."""

from dataclasses import replace

import numpy as np

from pyrobcens.auditing.reference import Reference
from pyrobcens.models.censored.reference import censored
from pyrobcens.models.random_intercept.results import RandomInterceptResults
from pyrobcens.models.random_intercept.units import group_of


def random_intercept(fit: RandomInterceptResults) -> Reference:
    pooled = censored(fit)
    ours = {**pooled.ours, "intraclass": fit.intraclass_correlation}
    ours["scale_se"] = np.sqrt(np.diag(ours["cov"]))[len(pooled.names) :]
    return replace(
        pooled,
        title="the likelihood integrated and maximised in R",
        fit="fit_random_intercept",
        restart="restart_random_intercept",
        objective="objective_random_intercept",
        data={**pooled.data, "unit": group_of(fit.design).codes.astype(float)},
        ours=ours,
        scale_names=("sigma", "total")[fit.family.scale is not None :],
    )


REFERENCES = dict.fromkeys(("tobit", "intreg"), random_intercept)
