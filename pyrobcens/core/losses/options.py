"""From an estimator's options (a name, an efficiency, a breakdown point, constants) to a loss.

At the usual 95% efficiency and 50% breakdown the constants are R's rounded ones, so that default
fits agree with R to rounding error. Any other target is solved exactly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

from pyrobcens.core.losses.base import AnyLoss
from pyrobcens.core.losses.families import (
    LQQ,
    Bisquare,
    BoundedLoss,
    Hampel,
    Huber,
    Loss,
    Optimal,
    Welsh,
)
from pyrobcens.errors import DataError

Tuning = float | Sequence[float]

_MM: dict[str, BoundedLoss] = {
    loss.name: loss for loss in (Bisquare(), Optimal(), Hampel(), LQQ(), Welsh())
}
_S: dict[str, BoundedLoss] = {
    "bisquare": Bisquare(1.54764),
    "optimal": Optimal(0.4047),
    "hampel": Hampel(0.2119163),
    "lqq": LQQ.from_constants(0.4015457, 0.2676971, 1.5),
    "welsh": Welsh(0.5773502),
}
_M: dict[str, Loss] = {
    "huber": Huber(),
    **_MM,
    "bisquare": Bisquare(4.685),
    "hampel": Hampel.from_constants(2, 4, 8),
}


def m_loss(psi: str | Loss, efficiency: float | None = None, tuning: Tuning | None = None) -> Loss:
    """The loss of an M-estimator, by default with the constants of ``MASS::rlm``."""
    loss = _chosen(_M, psi, tuning, "efficiency", efficiency)
    # rlm's Hampel corners give 99% efficiency, so they cannot stand for a request for 95%.
    if efficiency is None or (efficiency == 0.95 and loss.name != "hampel"):
        return loss
    return loss.with_efficiency(efficiency)


def mm_loss(
    psi: str | Loss, efficiency: float | None = None, tuning: Tuning | None = None
) -> BoundedLoss:
    """The loss of an MM-estimator's M step, by default with the constants of ``lmrob``."""
    loss = _chosen(_MM, psi, tuning, "efficiency", efficiency)
    return loss if efficiency is None or efficiency == 0.95 else loss.with_efficiency(efficiency)


def s_loss(
    psi: str | Loss = "bisquare", breakdown: float | None = None, tuning: Tuning | None = None
) -> tuple[BoundedLoss, float]:
    """The loss of an S-estimator, and the b of its scale equation ``sum chi = b (n - p)``."""
    loss = _chosen(_S, psi, tuning, "breakdown", breakdown)
    if breakdown is not None and breakdown != 0.5:
        return loss.with_breakdown(breakdown), float(breakdown)
    # A constant that is a rounding of the 50% one, such as 1.5476 or 1.548, means 50%.
    if abs(loss.mean_chi - 0.5) < 1e-3:
        return loss, 0.5
    if loss.mean_chi > 0.5:
        raise DataError(
            f"With constants {loss.constants} the S-estimator loses both efficiency and "
            f"breakdown point. The smallest useful ones are {_S[loss.name].constants}."
        )
    return loss, loss.mean_chi


def _chosen(
    defaults: Mapping[str, AnyLoss],
    psi: str | Loss,
    tuning: Tuning | None,
    target_name: str,
    target: float | None,
) -> AnyLoss:
    kind = Loss if "huber" in defaults else BoundedLoss
    if not (target is None or isinstance(target, Real)):
        raise DataError(f"{target_name} must be a number, not {target!r}.")
    if tuning is not None and target is not None:
        raise DataError(f"Give either tuning or {target_name}: each one determines the other.")
    if isinstance(psi, kind):
        if tuning is not None or target is not None:
            raise DataError(f"{psi!r} is already tuned: leave out tuning and {target_name}.")
        return psi  # type: ignore[return-value]
    if not (isinstance(psi, str) and psi in defaults):
        need = " This estimator needs a bounded loss." if kind is BoundedLoss else ""
        raise DataError(f"psi must be one of {', '.join(map(repr, defaults))}, not {psi!r}.{need}")
    return defaults[psi] if tuning is None else _tuned(defaults[psi], tuning)


def _tuned(loss: AnyLoss, tuning: Tuning) -> AnyLoss:
    if isinstance(loss, Hampel | LQQ) and isinstance(tuning, tuple | list):
        if len(tuning) != 3 or not all(isinstance(constant, Real) for constant in tuning):
            raise DataError(f"The {loss.name} loss takes three constants, not {tuning!r}.")
        return loss.from_constants(*tuning)  # type: ignore[return-value]
    return replace(loss, tuning=tuning)  # type: ignore[arg-type]
