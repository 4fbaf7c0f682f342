"""A steadier bread for the sandwich of an M-estimate in a small sample.

A row that pulls the fit to itself has a psi' near 1 whatever its error, and a few such rows make
``sum psi' x x'`` erratic. So their psi' is shrunk towards its expected value.
"""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import ArrayRows
from pyrobcens.inference.information import DISTANCE, WORKING, Information
from pyrobcens.models.m.estimate import MEstimate

# Between these leverages, a row's slope psi' goes over from its own to the expected one.
_SHRUNK_FROM, _SHRUNK_FULLY = 0.03, 0.2
# The shrunk curvature along any axis is at least this share of the expected.
_LEAST_CURVATURE = 0.25


def shrunk_derivatives(
    estimate: MEstimate, hessian: Floats, drift: Floats, information: Information
) -> tuple[Floats, Floats] | None:
    """The inverse of ``sum psi' x x'``, and ``sum psi' u x``; None if no row is influential.

    An influential row's psi' moves towards ``d sum psi' / sum d``, and its ``psi' u`` likewise.
    """
    T, blocks = information.whitener, information.rows_above(_SHRUNK_FROM, _pull)
    if not blocks or T.shape[1] < len(T):
        return None

    def terms(block: ArrayRows) -> Floats:
        slopes, u = estimate.slopes(block), estimate.standardized(block)
        return np.array([slopes, slopes * u, block[WORKING]])

    totals = information.with_weights.sum(lambda block: block.total(terms(block)))
    expected = totals[:2] / totals[2]
    if expected[0] <= 0:
        return None
    hessian = hessian.copy()
    for block in blocks:
        own, share = terms(block), np.interp(_pull(block), [_SHRUNK_FROM, _SHRUNK_FULLY], [0, 1])
        moves = share * (np.outer(expected, own[2]) - own[:2])
        hessian += block.gram(moves[0])
        drift = drift + block.cross(moves[1])
    curvatures, axes = np.linalg.eigh(T.T @ hessian @ T)
    root = T @ axes / np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE * expected[0]))
    return root @ root.T, drift


def _pull(block: ArrayRows) -> Floats:
    """A leverage with the root of d in place of d, or the rows of negative psi' would escape."""
    return np.sqrt(block[WORKING]) * block[DISTANCE]
