"""A fit with infinite estimates, from the fit of the rows that are not separated."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy.linalg import block_diag

from pyrobcens.core.messages import quoted
from pyrobcens.data.design import Design
from pyrobcens.errors import DataWarning, NoEstimateError, TooFewRowsError, warn
from pyrobcens.inference.separation import Separation, conditioned_changes
from pyrobcens.results.base import Results
from pyrobcens.results.censored import CensoredResults

Fit = TypeVar("Fit", bound=Results)


def fit_separated(
    design: Design, separation: Separation, fit: Callable[[Design], Fit], advice: str = ""
) -> Fit:
    """`fit` the remaining rows, restate that as a fit of all rows and columns, and warn."""
    cause = separation.describe(design)
    try:
        rest = fit(separation.remainder)
    except (NoEstimateError, TooFewRowsError) as error:
        raise NoEstimateError(
            f"No finite estimate exists. {cause}, and the other rows have no estimate. {error}"
        ) from None
    values, jacobians = [], []
    scale_coef = rest._scale_coef if isinstance(rest, CensoredResults) else None
    for whole, part, free, coef in zip(
        design.predictors,
        rest.design.predictors,
        separation.free,
        (rest._coef, scale_coef),
        strict=False,
    ):
        assert coef is not None
        placed = np.eye(len(whole.names))[:, free.kept]
        jacobians.append(conditioned_changes(whole.basis, placed @ part.basis.jacobian))
        # The two bases may put the centre of y on different columns.
        shift = placed @ part.basis.coefficients(0 * coef) - whole.basis.coefficients(
            0 * placed[:, 0]
        )
        values.append(jacobians[-1] @ coef + conditioned_changes(whole.basis, shift[:, None])[:, 0])
    covariance = rest.covariance
    if covariance.conditioned is not None:
        others = np.eye(len(covariance.conditioned) - sum(J.shape[1] for J in jacobians))
        covariance = covariance.carried(jacobians[0], block_diag(*jacobians, others))
    note = (
        f"{cause}, so the estimate is {_not_finite(design, separation)}. The other estimates are "
        f"those of the remaining rows. {advice}"
    ).strip()
    warn(note, DataWarning)
    scale: dict[str, Any] = {} if scale_coef is None else {"_scale_coef": values[1]}
    return replace(
        rest,
        design=design,
        _coef=values[0],
        _covariance=covariance,
        _separation=separation,
        _remainder=rest,
        _remarks=(note, *rest._remarks),
        **scale,
    )


def _not_finite(design: Design, separation: Separation) -> str:
    limits, names = separation.free[0].limits(np.eye(len(design.names))), np.array(design.names)
    kinds = {"-inf": limits < 0, "+inf": limits > 0, "undetermined": np.isnan(limits)}
    parts = [f"{kind} for {quoted(names[at].tolist())}" for kind, at in kinds.items() if at.any()]
    return ", and ".join(parts)
