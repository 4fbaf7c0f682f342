"""What the M, GM, S, MM and rreg estimators share between solving and wrapping."""

from collections.abc import Callable, Iterator

import numpy as np

from pyrobcens.design.core import Design
from pyrobcens.design.messages import listed, quoted
from pyrobcens.errors import DataError, DataWarning, NoEstimateError, warn
from pyrobcens.inference.m_covariance import MEstimate, UndeterminedError, robust_covariance
from pyrobcens.inference.sandwich import Covariance, Sampling
from pyrobcens.maths.arrays import Floats, Ints
from pyrobcens.maths.losses import Loss

# Beyond this many scales a row is rejected by the default bisquare, and by any stricter loss.
_REJECTED = 4.685
# A sandwich needs a few residuals in a level to say anything about that level's variance.
_FEW_ROWS = 3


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


def check_levels(design: Design, residuals: Floats, scale: float) -> tuple[str, ...]:
    """Warn of each level that has broken down on its own, and return a note on thin ones.

    A level's coefficient rests on that level's rows alone, so half of those, however few, are
    enough to carry it away (Koller and Stahel 2017).
    """
    weights = design.sampling.weights if design.sampling.weight_type == "frequency" else None
    broken, thin = list[str](), list[str]()
    rejected = None
    for name, labels, codes in _groupings(design):
        if rejected is None:
            rejected = np.flatnonzero(np.abs(residuals) > _REJECTED * scale)
        sizes = np.bincount(codes, weights, len(labels))
        lost = np.bincount(
            codes[rejected], None if weights is None else weights[rejected], len(labels)
        )
        for k in np.flatnonzero((sizes > 0) & (2 * lost >= sizes)):
            broken.append(f"{name} = {labels[k]!r} ({lost[k]:,.10g} of {sizes[k]:,.10g})")
        for k in np.flatnonzero((sizes > 0) & (sizes - lost < _FEW_ROWS)):
            thin.append(f"{name} = {labels[k]!r}")
    notes = []
    if broken:
        notes.append(
            f"Half or more of the rows are outliers where {listed(broken)}. The fit cannot tell "
            "which rows of such a level are the good ones, so its coefficient may be wrong."
        )
        warn(notes[0], DataWarning)
    if thin:
        notes.append(
            f"Fewer than {_FEW_ROWS} rows carry the fit where {listed(thin)}. Such a level's "
            "coefficient is not robust, and a sandwich understates its error."
        )
    return tuple(notes)


def _groupings(design: Design) -> Iterator[tuple[str, tuple[object, ...], Ints]]:
    """Each factor and each 0/1 variable: its name, its levels and every row's level."""
    for name, column in design.variables.items():
        values = column.values
        if column.kind == "factor":
            yield name, column.levels, values
        elif values.ndim == 1 and set(values[:16].tolist()) <= {0, 1}:
            ones = values == 1
            if (ones | (values == 0)).all():
                yield name, (0, 1), ones.astype(np.intp)


def checked_seed(seed: int) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise DataError(f"seed must be a whole number, zero or more, not {seed!r}.")
    return int(seed)
