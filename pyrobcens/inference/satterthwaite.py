"""Degrees of freedom for a sandwich that rests on few rows or clusters (Satterthwaite 1946).

A sandwich sums one term for each unit, a row or a cluster. If a few units carry most of what is
known about a quantity, its estimated variance is as noisy as a chi-square on few degrees of freedom
(Bell and McCaffrey 2002), and that of q quantities as a Wishart matrix (Pustejovsky and Tipton
2018). Whiten the information, so that the units' shares K sum to I, and standardise the gradients
C, so that ``S = C'KC`` sums to I too. With ``B = K (I - K)^(-1/2) C`` and ``V = B'B``,

    df = q (q + 1) / (sum_g [f(S_g, S_g) - f(V_g, V_g)] + sum_gh f(B_g'B_h, B_g'B_h)),

where ``f(A, B) = tr AB + tr A tr B``. The divisor is at most ``sum_g f(S_g, S_g + V_g)``, which
needs no pairs of units and is exact for comparisons of groups. Wide designs use that bound.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, blocks

# The pairs of units are summed if that takes at most so many products for one quantity (units
# times columns squared), and a matrix of at most this order (columns times quantities).
_MOST_PRODUCTS, _LARGEST_ORDER = 1_000_000, 2000
# Quantities are taken a few at a time, so that their loadings on the units stay in the cache.
_ENTRIES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Satterthwaite:
    """How the information on the coefficients is spread over the units.

    Each influential unit's K is held as ``sum a a'`` over its eigenvectors a, which are consecutive
    rows of `axes` from its entry in `starts`. The other units are pooled, as if all were alike.

    Attributes
    ----------
    whitener : array
        It takes a gradient in the coefficients to the whitened coordinates.
    odds : array
        ``eigenvalue / (1 - eigenvalue)`` for each axis.
    repeats : array
        How many observations each influential unit is.
    pooled, pooled_df : array and float
        The other units' summed K, and their number less its trace.
    mean : array
        The gradient of the mean fitted value. What is known of a scale is spread as that is.
    """

    whitener: Floats
    axes: Floats
    odds: Floats
    starts: Ints
    repeats: Floats
    pooled: Floats
    pooled_df: float
    mean: Floats

    def carried(self, J: Floats) -> Satterthwaite:
        """The same, for J times the coefficients."""
        return replace(self, whitener=J @ self.whitener, mean=self.mean @ np.linalg.pinv(J))

    def df(self, gradients: Floats) -> Floats:
        """Those of each row of `gradients`, which may go on to scale parameters."""
        p, df = len(self.whitener), np.empty(len(gradients))
        for part in blocks(len(df), _ENTRIES_AT_ONCE // ((len(self.axes) + p) * p) + 1):
            c = gradients[part, :p] @ self.whitener
            with np.errstate(all="ignore"):  # a quantity may not depend on the coefficients
                c /= np.sqrt(np.vecdot(c @ self._information, c))[:, None]
            df[part] = np.maximum(2 / self._noise(c[:, :, None]), 1.0)
        has_scale = gradients[:, p:].any(axis=1)
        if has_scale.any():
            df[has_scale] = np.fmin(df[has_scale], self.df(self.mean[None]))
        return df

    def joint_df(self, gradients: Floats) -> float:
        """The degrees of freedom of several quantities together."""
        q, p = len(gradients), len(self.whitener)
        if q == 1 or gradients[:, p:].any():
            return float(self.df(gradients).min())
        C = np.linalg.qr((gradients[:, :p] @ self.whitener).T)[0]
        C = np.linalg.solve(np.linalg.cholesky(C.T @ self._information @ C), C.T).T
        return q * (q + 1) / float(self._noise(np.asarray(C, float)[None])[0])

    def _noise(self, C: Floats) -> Floats:
        """The divisor, for each of a stack of standardised gradients of shape (p, q)."""
        (m, p, q), loadings, ones = C.shape, self.axes @ C, np.ones(len(self.odds))
        pooled = C.mT @ self.pooled @ C
        noise = (np.square(pooled).sum(axis=(1, 2)) + np.linalg.trace(pooled) ** 2) / self.pooled_df
        if self.repeats.sum() * p * p > _MOST_PRODUCTS or p * q > _LARGEST_ORDER:
            return noise + self._own_terms(loadings, ones, 1 + self.odds)
        noise += self._own_terms(loadings, ones, ones)
        noise -= self._own_terms(loadings, self.odds, self.odds)
        B = self._by_unit(self._directions[:, :, None] * loadings[:, :, None, :])
        B = B.reshape(m, len(self.starts), p * q) * np.sqrt(self.repeats)[:, None]
        pairs = (B.mT @ B).reshape(m, p, q, p, q)
        return noise + (pairs * (pairs + pairs.swapaxes(2, 4))).sum(axis=(1, 2, 3, 4))

    def _own_terms(self, loadings: Floats, x: Floats, y: Floats) -> Floats:
        """``sum_g f(X_g, Y_g)``, where X and Y weight the loadings' outer products by x and y."""
        squares = np.vecdot(loadings, loadings)
        traces = self._by_unit(squares * x) * self._by_unit(squares * y)
        products = traces.copy()  # which is right for one quantity, and for a unit of one axis
        for unit in np.flatnonzero(self._sizes > 1) if loadings.shape[2] > 1 else ():
            own = slice(self.starts[unit], self.starts[unit] + self._sizes[unit])
            products[:, unit] = np.square(loadings[:, own] @ loadings[:, own].mT) @ y[own] @ x[own]
        return (traces + products) @ self.repeats

    def _by_unit(self, values: Floats) -> Floats:
        """Sums over each unit's axes, which run along the second dimension."""
        one_each = len(self.starts) == len(self.axes)
        return values if one_each else np.add.reduceat(values, self.starts, axis=1)

    @cached_property
    def _sizes(self) -> Ints:
        return np.diff(self.starts, append=len(self.axes))

    @cached_property
    def _information(self) -> Floats:
        return (self.axes.T * np.repeat(self.repeats, self._sizes)) @ self.axes + self.pooled

    @cached_property
    def _directions(self) -> Floats:
        """The axes, each at the length of the root of its odds."""
        return self.axes * np.sqrt(self.odds / np.vecdot(self.axes, self.axes))[:, None]
