"""What the M, GM, S, MM and rreg estimators share between solving and wrapping."""

from collections.abc import Callable

import numpy as np

from pyrobcens.core.losses.families import Loss
from pyrobcens.core.messages import quoted
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.design import Design
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.m.covariance import MEstimate, UndeterminedError, robust_covariance


def name_and_constants(loss: Loss) -> str:
    return f"{loss.name} ({', '.join(f'{constant:.7g}' for constant in loss.constants)})"


def describe(loss: Loss) -> str:
    return f"{name_and_constants(loss)}, {loss.efficiency:.1%} Gaussian efficiency"


def covariance_of(
    estimate: MEstimate,
    design: Design,
    cov: str,
    classical: Callable[[MEstimate], Covariance],
    sampling: Sampling | None = None,
) -> Covariance:
    """The covariance that `cov` asks for. It also finds coefficients that the fit left free."""
    try:
        if cov == "classical":
            return classical(estimate)
        return robust_covariance(estimate, sampling or design.sampling)
    except UndeterminedError as error:
        J = design.basis.jacobian
        moved = np.linalg.norm(J @ error.directions, axis=1) > 1e-6 * np.linalg.norm(J, axis=1)
        names = quoted(design.names[j] for j in np.flatnonzero(moved))
        raise NoEstimateError(
            f"The rows that could determine {names} were all rejected as outliers. Merge rare "
            "levels, drop those terms, or raise the efficiency."
        ) from None
