"""A steadier bread for the sandwich of an M-estimate in a small sample.

A row that found the fit to itself has a psi' near 1 whatever its error, and a few such rows make
``sum psi' x x'`` erratic. So their psi' is shrunk towards its expected value.
"""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import gram, leverages
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.sampling import Sampling
from pyrobcens.models.m.estimate import MEstimate

# Between these leverages, a row's slope psi' goes over from its own to the expected one.
_SHRUNK_FROM, _SHRUNK_FULLY = 0.03, 0.2
# The shrunk curvature along any axis is at least this share of the expected.
_LEAST_CURVATURE = 0.25
# If more than this share of a block is wanted, all of it is used, which takes no memory.
_WORTH_COPYING = 0.1


def shrunk_derivatives(
    estimate: MEstimate, hessian: Floats, drift: Floats, sampling: Sampling
) -> tuple[Floats, Floats] | None:
    """The inverse of ``sum psi' x x'``, and ``sum psi' u x``; None if no row is influential.

    An influential row's psi' moves towards ``d sum psi' / sum d``, and its ``psi' u`` likewise.
    """
    if not sampling.small_sample:
        return None
    rows = estimate.rows
    # Since psi' <= d <= 1, no shorter row can have that much leverage.
    blocks = long_rows(rows, _SHRUNK_FROM * np.linalg.eigvalsh(hessian)[0], sampling)
    if not blocks or (T := whitener(rows, estimate.working_weights)).shape[1] < len(T):
        return None
    # With d in place of its root, as in a leverage, the rows of negative psi' would escape.
    found = (leverage_of(b, np.sqrt(estimate.working_weights(b)), T, sampling) for b in blocks)
    shares = [np.interp(each, [_SHRUNK_FROM, _SHRUNK_FULLY], [0, 1]) for each in found]
    if not any(share.any() for share in shares):
        return None

    def terms(block: ArrayRows) -> Floats:
        slopes, u = estimate.slopes(block), estimate.standardized(block)
        return np.array([slopes, slopes * u, estimate.working_weights(block)])

    totals = rows.sum(lambda block: block.total(terms(block)))
    expected = totals[:2] / totals[2]
    if expected[0] <= 0:
        return None
    relative = T.T @ hessian @ T
    for block, share in zip(blocks, shares, strict=True):
        own = terms(block)
        moves = share * (np.outer(expected, own[2]) - own[:2])
        relative += gram(block.X @ T, block.weighted(moves[0]))
        drift = drift + block.cross(moves[1])
    curvatures, axes = np.linalg.eigh(relative)
    root = T @ axes / np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE * expected[0]))
    return root @ root.T, drift


def long_rows(rows: Rows, least: float, sampling: Sampling) -> list[ArrayRows]:
    """Blocks that hold every row whose ``x'x`` is above `least`: a cheap screen for leverage."""

    def chosen(block: ArrayRows) -> list[ArrayRows]:
        is_long = _scaled(block, np.einsum("ij,ij->i", block.X, block.X), sampling) > least
        if is_long.mean() > _WORTH_COPYING:
            return [block]
        return [block.take(np.flatnonzero(is_long))] if is_long.any() else []

    return rows.sum(chosen)


def leverage_of(block: ArrayRows, weights: Floats, T: Floats, sampling: Sampling) -> Floats:
    """``weights x' T T' x`` for each observation: its leverage, if T whitens those weights."""
    return _scaled(block, weights * leverages(block.X, T), sampling)


def _scaled(block: ArrayRows, values: Floats, sampling: Sampling) -> Floats:
    """A sampling weight multiplies an observation's leverage, and a frequency does not."""
    return block.weighted(values) if sampling.weight_type == "sampling" else values
