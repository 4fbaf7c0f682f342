"""Conjugate gradients for the normal equations of factors with many levels.

The matrix S is sparse and singular, much like a graph's Laplacian. `totals` are the levels'
weights, against which its entries and the residuals count as large or small.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from pyrobcens.core.arrays import Floats, Ints

Operator = Callable[[Floats], Floats]

# A diagonal entry is raised to this share of its level's weight, or it would magnify the rounding
# error of a level that other effects already span.
_LEAST_DIAGONAL = 1e-4
# A pivot below this share of its level's weight is rounding error.
_LEAST_PIVOT = 1e-11
# So many levels are cheap to solve for directly.
_COARSEST = 500


def conjugate_gradients(
    S: Operator, precondition: Operator, b: Floats, totals: Floats, allowed: Floats, steps: int
) -> Floats | None:
    """Solve ``S x = b`` for all the columns of b at once (Hestenes and Stiefel 1952).

    A column is solved once ``sum residual^2 / totals`` is at most `allowed`. The answer is None
    if that takes more than `steps`, or if S has negative curvature.
    """
    solution, pending = np.zeros(b.shape), np.arange(b.shape[1])
    x, residual, direction, last = np.zeros(b.shape), b.copy(), np.zeros(b.shape), np.ones(len(b.T))
    for _ in range(steps):
        done = (1 / totals) @ np.square(residual) <= allowed[pending]
        if done.any():
            solution[:, pending[done]] = x[:, done]
            pending, last, x, residual, direction = (
                each.compress(~done, axis=-1) for each in (pending, last, x, residual, direction)
            )
        if not len(pending):
            return solution
        z = precondition(residual)
        size = np.einsum("ij,ij->j", residual, z)
        direction, last = z + direction * (size / last), size
        image = S(direction)
        curvature = np.einsum("ij,ij->j", direction, image)
        if not (curvature > 0).all():
            break
        x += direction * (size / curvature)
        residual -= image * (size / curvature)
    return None


def jacobi(diagonal: Floats, totals: Floats) -> Operator:
    inverse = 1 / np.maximum(diagonal, _LEAST_DIAGONAL * totals)[:, None]
    return lambda residual: residual * inverse


def multilevel(S: Any, totals: Floats, factor: Ints) -> Operator:
    """A preconditioner for weakly connected levels, along which Jacobi's creeps.

    It adds to Jacobi's a correction that is constant on clumps of tightly linked levels, found in
    the same way: additive aggregation multigrid. `factor` says which factor each level is of.
    """
    if len(totals) <= _COARSEST:
        return generalised_inverse(S.toarray(), totals)[0].dot
    P, fine = _clumps(S, totals, factor), jacobi(S.diagonal(), totals)
    if not P.shape[1]:
        return fine
    R = P.T.tocsr()
    coarse = multilevel(R @ S @ P, R @ totals, factor[R.indices[R.indptr[:-1]]])
    return lambda residual: fine(residual) + P @ coarse(R @ residual)


def generalised_inverse(S: Floats, totals: Floats) -> tuple[Floats, int]:
    """A symmetric G with ``S G S = S``, and the rank of S, by Cholesky's method with pivoting."""
    root, G = np.sqrt(totals), np.zeros(S.shape)
    scaled = S / root / root[:, None]
    if scaled.diagonal().max() <= _LEAST_PIVOT:  # LAPACK takes any positive first pivot
        return G, 0
    U, order, rank, _ = lapack.dpstrf(scaled, tol=_LEAST_PIVOT)
    kept = order[:rank] - 1
    half = lapack.dtrtri(np.triu(U[:rank, :rank]))[0] / root[kept, None]
    G[np.ix_(kept, kept)] = half @ half.T
    return G, int(rank)


def _clumps(S: Any, totals: Floats, factor: Ints) -> Any:
    """The dummies of the clumps that form as each level joins its most strongly linked one."""
    links, n = S.tocoo(), len(totals)
    i, j, strength = links.row, links.col, -links.data
    real = (factor[i] == factor[j]) & (i != j) & (strength > _LEAST_PIVOT * totals[i])
    i, j = i[real], j[real]
    # Without noise to break ties, a chain of equal links would become a single clump.
    noise = 1 + np.random.default_rng(0).random(n)
    strength, strongest = strength[real] * (noise[i] + noise[j]), np.zeros(n)
    np.maximum.at(strongest, i, strength)
    joins = strength == strongest[i]
    graph = sparse.coo_array((strength[joins], (i[joins], j[joins])), (n, n))
    linked = np.flatnonzero(strongest)
    found, clump = np.unique(
        connected_components(graph, directed=False)[1][linked], return_inverse=True
    )
    return sparse.csr_array((np.ones(len(linked)), (linked, clump)), (n, len(found)))
