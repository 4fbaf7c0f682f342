"""Rows that are recorded as censored at random, with probability pi, whatever their value.

A censored row is truly so with probability ``tau = (1 - pi) P / ((1 - pi) P + pi)``, where P is its
chance of censoring under the Tobit model. Its scores are multiplied by tau, and
``sum (1 - tau - pi) = 0`` joins the equations. Compare Deaton and Irish (1984), J. Public Econ. 23.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import solve_scale
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.robust_tobit.equations import (
    STATUS,
    Equations,
    Estimate,
    count_uncensored,
    is_uncensored,
)
from pyrobcens.models.robust_tobit.scores import ScoreTerms

# Zero is always a root, so the share starts at a small positive value.
_FIRST_SHARE = 0.05
# The alternation converges linearly, and slowly where the share is poorly determined.
_MAX_ROUNDS, _SHARE_TOLERANCE = 2000, 1e-11
# The rounds repeat, so each may leave this error, in scales or as a share of the odds.
_ROUND_TOLERANCE = 4e-2


def allow_false_censoring(equations: Equations, start: Estimate) -> Estimate | None:
    """Alternate between the equations and the share. None if the scale collapses."""
    estimate = replace(start, false_share=_FIRST_SHARE)
    for _ in range(_MAX_ROUNDS):
        root = equations.solve(estimate, _ROUND_TOLERANCE)
        if root is None or not root.scale:
            return None
        estimate = replace(root, false_share=_false_share(equations.rows, root))
        if abs(estimate.false_share - root.false_share) < _SHARE_TOLERANCE:
            return estimate
    raise ConvergenceError(
        "The share of falsely censored rows did not settle: the data barely tell it from true "
        "censoring. Fit without false_censoring."
    )


def bordered(block: ArrayRows, terms: ScoreTerms, estimate: Estimate, J: Floats) -> Floats:
    """A block's J, with a column for the share and a row for its equation."""
    share, z = estimate.false_share, terms.z
    tau = estimate.truly_censored(z, block)
    by_share, by_z = (1 - tau) / (share * (1 - share)), -estimate.tau_slope(tau, z, block)
    column = np.append(block.cross(by_share * terms.u1), block.total(by_share * terms.u2))
    row = np.append(block.cross(by_z), block.total(np.array([by_z * z, 1 - by_share * tau])))
    return np.vstack([np.column_stack([J, column]), row])


def _false_share(rows: Rows, estimate: Estimate) -> float:
    """The positive root in pi, or 0 if there is none.

    In the odds o of pi the equation is ``sum_censored (1 - P) / (P + o) = m``, the number of
    uncensored rows. Like a scale equation, its left side falls as o grows.
    """
    m = count_uncensored(rows)
    rows = rows.assign(P=lambda b: np.where(is_uncensored(b), 1, ndtr(-b[STATUS] * estimate.z(b))))

    def equation(odds: Floats, _: Ints) -> tuple[Floats, Floats]:
        def term(block: ArrayRows) -> tuple[Floats, Floats]:
            inverse = 1 / (block["P"] + odds[:, None])
            ratio = (1 - block["P"]) * inverse
            return block.total(ratio), block.total(ratio * inverse) * odds

        level, slope = rows.sum(term)
        return level / m - 1, slope / m

    start = estimate.false_share / (1 - estimate.false_share)
    (odds,) = solve_scale(equation, start, _ROUND_TOLERANCE, _SHARE_TOLERANCE)
    return float(odds / (1 + odds))
