"""What tests and bounds from the profile of a censored likelihood need of it."""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family
from pyrobcens.data.design import Design
from pyrobcens.inference.separation import Separation
from pyrobcens.models.censored.maximum import in_user_units, maximum, sandwich
from pyrobcens.models.censored.solver import ScaleDrift, Unconverged


def supremum(design: Design, family: Family, enough: float = np.inf) -> float:
    """The least upper bound of the log-likelihood, in the user's units.

    Where the likelihood is too flat to converge, any value that it reaches above `enough` will do.
    """
    try:
        found = maximum(design, family)
    except ScaleDrift as drift:
        return in_user_units(drift.loglik, design, family)
    except Unconverged as error:
        if (reached := in_user_units(error.loglik, design, family)) > enough:
            return reached
        raise
    if isinstance(found, Separation):
        return supremum(found.remainder, family, enough)
    return in_user_units(found.loglik, design, family)


def design_effects(design: Design, family: Family) -> Floats:
    """The sandwich covariance of the coefficients, relative to the classical one."""
    fit, p = maximum(design, family), len(design.names)
    assert not isinstance(fit, Separation)
    covariance = sandwich(design, family, fit)
    covariance.require()
    return np.asarray(
        np.linalg.solve(fit.inverse_information[:p, :p], covariance.leading(p)), float
    )
