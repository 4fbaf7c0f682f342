"""Which columns of a matrix are combinations of earlier ones."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pyrobcens.core.arrays import Bools, Floats

# Sines of the angle between a column and the span of the earlier ones. The first allows for
# numbers saved to twelve digits. A cubic in the calendar year lies above the second, and a
# year's square, which makes a pair with the year, far above the third.
_EXACT = 1e-11
_NEAR = 2e-7
_NEAR_PAIR = 1e-5
# What is left of a column is nothing within this many times its rounding error, and has five
# digits beyond the second number of times.
_WITHIN_ROUNDING, _RESOLVED = 4.0, 1e5
# An earlier column is named as part of a dependence if it makes up this share of the length.
_PART = 1e-4


@dataclass(frozen=True)
class Dependence:
    """A column that is, exactly or very nearly, a combination of the columns `on`.

    It is `resolved` if what sets it apart from them still has five digits above rounding error.
    """

    column: int
    on: tuple[int, ...]
    exact: bool
    resolved: bool


def find_dependences(R: Floats, noise: Floats, first: Bools) -> tuple[Dependence, ...]:
    """Orthogonalise the columns of R in turn, and note each that has (almost) nothing left.

    `noise` is the length of each column's rounding error. What is left of a column is nothing if
    the errors of the columns that make it up account for it. The columns marked `first` take
    their turn before the others, and so are kept in preference.
    """
    p = R.shape[1]
    length = np.linalg.norm(R, axis=0)
    order = np.argsort(~first, kind="stable")
    # In these coordinates, the leading columns are orthogonalised already.
    filled = order[length[order] > 0]
    leading, R = np.asarray(np.linalg.qr(R[:, filled], mode="r")), np.zeros((p, p))
    R[: len(leading), filled] = leading
    clear = _clearly_independent(leading, length[filled], noise[filled])
    Q, U, kept = np.eye(p), np.zeros((p, p)), filled[:clear].tolist()
    U[:clear, :clear] = leading[:clear, :clear]
    found = []
    for j in order[~np.isin(order, kept)].tolist():
        if not length[j]:
            found.append(Dependence(j, (), True, False))
            continue
        k, rest = len(kept), R[:, j].copy()
        U[:, k] = 0
        for _ in range(2):  # the second pass removes the rounding error of the first
            projection = Q[:k] @ rest
            rest -= projection @ Q[:k]
            U[:k, k] += projection
        left = np.linalg.norm(rest)
        share = np.abs(solve_triangular(U[:k, :k], U[:k, k])) if k else np.zeros(0)
        rounding = noise[j] + share @ noise[kept]
        exact = left <= _EXACT * length[j] + _WITHIN_ROUNDING * rounding
        on = [i for i, t in zip(kept, share, strict=True) if t * length[i] > _PART * length[j]]
        if exact or left < (_NEAR_PAIR if len(on) == 1 else _NEAR) * length[j]:
            found.append(Dependence(j, tuple(on), bool(exact), bool(left > _RESOLVED * rounding)))
        if not exact:
            Q[k], U[k, k] = rest / left, left
            kept.append(j)
    return tuple(found)


def _clearly_independent(U: Floats, length: Floats, noise: Floats) -> int:
    """How many leading columns of a triangular factor are far from any dependence."""
    left = np.abs(U.diagonal())
    count = int(np.append(left > _NEAR_PAIR * length[: len(left)], False).argmin())
    if not count:
        return 0
    rounding_share = noise[:count] @ np.abs(lapack.dtrtri(U[:count, :count])[0])
    return int(np.append(2 * _WITHIN_ROUNDING * rounding_share < 1, False).argmin())
