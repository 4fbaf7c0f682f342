"""The likelihood of a response that is seen only if ``z'g + v > 0`` (Heckman 1974).

The response is ``x'b + sigma u``, where u and v are standard Gaussian with correlation rho. With
``a = atanh(rho)``, a row adds

    log phi(u) - log sigma + log Phi(z'g cosh a + u sinh a)    if it is selected,
    log Phi(-z'g)                                              if it is not.

The parameters are ``(b / sigma, 1 / sigma, g, a)``. Then u is linear in them, and for a given rho
the likelihood is concave (Olsen 1982).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import LOG_ROOT_TWO_PI, Derivatives, Gaussian
from pyrobcens.core.linalg import block_gram
from pyrobcens.core.rows import ArrayRows
from pyrobcens.models.censored.likelihood import Evaluation


class _Selection(NamedTuple):
    """The log chance that rows are selected given their response, in its index m."""

    log_chance: Derivatives
    m: Floats
    in_a: Floats  # the derivative of m; its second is m itself


@dataclass(frozen=True)
class SelectionLikelihood:
    """The `selected` rows have the columns ``(-x, y, z)``, and the `others` have z.

    The first `k` columns of a selected row make u. The y of each row is an offset of ``z'g``.
    """

    selected: ArrayRows
    others: ArrayRows
    k: int

    @property
    def count(self) -> float:
        return self.selected.count + self.others.count

    @property
    def size(self) -> int:
        return len(self.selected.y) + len(self.others.y)

    def sample(self, size: int) -> SelectionLikelihood:
        """An estimate of this likelihood from about `size` rows of each kind."""
        rng = np.random.default_rng(0)
        selected, others = (rows.sample(size, rng) for rows in (self.selected, self.others))
        return SelectionLikelihood(selected, others, self.k)

    def __call__(self, params: Floats) -> Evaluation:
        k, n = self.k, self.selected.count
        value, gradient, hessian = self.selected.sum(partial(self._selected_sums, params))
        rest = self.others.sum(partial(_unselected_sums, params[k:-1]))
        gradient[k:-1] += rest[1]
        hessian[k:-1, k:-1] += rest[2]
        moment, precision = self._gram @ params[:k], params[k - 1]
        value += rest[0] + n * (np.log(precision) - LOG_ROOT_TWO_PI) - params[:k] @ moment / 2
        gradient[:k] -= moment
        gradient[k - 1] += n / precision
        hessian[:k, :k] -= self._gram
        hessian[k - 1, k - 1] -= n / precision**2
        return Evaluation(value, gradient, hessian)

    def scores(self, params: Floats) -> tuple[Floats, Floats]:
        """The unweighted gradient of each selected row, and that in g of each other row."""
        k, M, a = self.k, self.selected.X, params[-1]
        selection, u = self._selection(params, self.selected), M[:, :k] @ params[:k]
        ratio = selection.log_chance.slope
        U = np.vstack([M.T * ratio * self._factors(a)[:, None], ratio * selection.in_a])
        U[:k] -= M[:, :k].T * u
        U[k - 1] += 1 / params[k - 1]
        return U.T, self.others.X * _not_selected(params[k:-1], self.others).slope[:, None]

    def working_weights(self, params: Floats) -> Floats:
        """Minus the second derivative of each selected row's log-likelihood in u."""
        curvature = self._selection(params, self.selected).log_chance.curvature
        return 1 - np.sinh(params[-1]) ** 2 * curvature

    @cached_property
    def _gram(self) -> Floats:
        return self.selected.gram()[: self.k, : self.k]

    def _factors(self, a: float) -> Floats:
        """What each column is multiplied by in m."""
        return np.repeat([np.sinh(a), np.cosh(a)], [self.k, self.selected.shape[1] - self.k])

    def _selection(self, params: Floats, block: ArrayRows) -> _Selection:
        k, sinh, cosh = self.k, np.sinh(params[-1]), np.cosh(params[-1])
        u, index = block.X[:, :k] @ params[:k], block.X[:, k:] @ params[k:-1] + block.y
        m = cosh * index + sinh * u
        return _Selection(Gaussian().log_cdf(m), m, sinh * index + cosh * u)

    def _selected_sums(self, params: Floats, block: ArrayRows) -> tuple[float, Floats, Floats]:
        (value, slope, curvature), m, in_a = self._selection(params, block)
        slope, curvature = block.weighted(slope), block.weighted(curvature)
        factors = self._factors(params[-1])
        factor_slopes = np.sinh(params[-1]) + np.cosh(params[-1]) - factors
        moment, bend = slope @ block.X, curvature * in_a
        hessian = np.empty((len(params),) * 2)
        hessian[:-1, :-1] = block_gram(block.X.T, -curvature) * -factors * factors[:, None]
        hessian[-1, :-1] = hessian[:-1, -1] = bend @ block.X * factors + moment * factor_slopes
        hessian[-1, -1] = bend @ in_a + slope @ m
        return block.total(value), np.append(moment * factors, slope @ in_a), hessian


def _not_selected(coef: Floats, block: ArrayRows) -> Derivatives:
    return Gaussian().log_tail(block.X @ coef + block.y, True)


def _unselected_sums(coef: Floats, block: ArrayRows) -> tuple[float, Floats, Floats]:
    value, slope, curvature = _not_selected(coef, block)
    return block.total(value), block.cross(slope), -block.gram(-curvature)
