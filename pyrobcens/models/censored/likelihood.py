"""The log-likelihood of every censored and truncated model, summed over rows of like status.

Parameters are ``(b, d)``: the conditioned coefficients, then those of ``log sigma = w'd``. With
one free scale d is log sigma itself, and with a fixed scale it is empty.

A block's y is its recorded response. These columns say what else is known of it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import FAR, LOG_ROOT_TWO_PI, Distribution, Gaussian
from pyrobcens.core.linalg import block_gram
from pyrobcens.core.rows import ArrayRows, Rows, add
from pyrobcens.core.symmetric import Symmetric, bordered, plus_diagonal, solve_positive
from pyrobcens.data.censoring.response import Status
from pyrobcens.models.censored.contributions import Contribution, Span, contributions

#: The `Status` of the row or, in a truncated sample, of the range that it had to fall in. A range
#: without limits needs no correction, and counts as exact.
STATUS = "status"
#: The finite end, or the lower of two. It is absent where y itself is that end.
END = "end"
#: The upper end and the width of an interval.
TOP, WIDTH = "top", "width"
#: Where a row that entered late came under observation.
ENTRY = "entry"
#: The conditioned columns w of a scale formula.
SCALE_COLUMNS = "scale columns"

# Added to a Gram matrix's diagonal, relatively and absolutely, since it may not have full rank.
_RIDGE, _TINY = 1e-12, 1e-300
# Squares are summed again about their fit if the terms that cancel there are so many times theirs.
_MOST_CANCELLED = 100

T = TypeVar("T")


class Evaluation(NamedTuple):
    value: float
    gradient: Floats
    hessian: Symmetric


class Sums(NamedTuple):
    """A log-likelihood with its derivatives in b and d, in two parts to add up.

    The `edge` has the Hessian's rows for d, and below them the gradient and then the value.
    """

    bb: Symmetric
    edge: Floats

    @classmethod
    def of(cls, value: Any, b: Floats, d: Any, bb: Symmetric, bd: Floats, dd: Any) -> Sums:
        p, q = len(b), np.size(d)
        edge = np.zeros((q + 1, p + q + 1))
        edge[:q, :p], edge[:q, p:-1] = bd, dd
        edge[q, :p], edge[q, p:-1], edge[q, -1] = b, d, value
        return cls(bb, edge)

    def evaluation(self, k: int) -> Evaluation:
        """In the first k parameters."""
        bb, edge = self
        return Evaluation(edge[-1, -1], edge[-1, :k], bordered(bb, edge[: k - len(bb), :k]))


@dataclass(frozen=True)
class Squares:
    """The weighted sum of squared residuals of some rows, as a quadratic about their own fit.

    It is all that Gaussian exact rows with one scale contribute. Expanding about a near-optimal
    `centre`, rather than zero, keeps its digits when the fit is very good.
    """

    count: float
    gram: Symmetric
    centre: Floats
    cross: Floats  # X'W r at the centre
    total: float  # r'W r at the centre

    @classmethod
    def of(cls, groups: Sequence[Rows]) -> Squares:
        def moments(block: ArrayRows) -> tuple[Symmetric, Floats, float]:
            return block.matrix.compact_gram(block.weights), *about(block, block.y)

        def about(block: ArrayRows, r: Floats) -> tuple[Floats, float]:
            return block.cross(r), float(block.weighted(r) @ r)

        G, moment, total = _sum_over(groups, moments)
        diagonal = G.diagonal()
        ridged = plus_diagonal(G, _RIDGE * diagonal + _TINY)
        solution = solve_positive(ridged, moment)
        centre = np.linalg.lstsq(ridged, moment)[0].astype(float) if solution is None else solution
        cross = moment - G @ centre
        total -= float(centre @ (moment + cross))
        if not diagonal @ centre**2 < _MOST_CANCELLED * total:
            cross, total = _sum_over(groups, lambda block: about(block, block.residuals(centre)))
        return cls(sum(rows.count for rows in groups), G, centre, cross, total)

    def sums(self, coef: Floats, log_scale: float) -> Sums:
        shift, precision = coef - self.centre, float(np.exp(-2 * log_scale))
        cross = self.cross - self.gram @ shift
        squares = (self.total - shift @ (self.cross + cross)) * precision
        value = -squares / 2 - self.count * (log_scale + LOG_ROOT_TWO_PI)
        b = cross * precision
        return Sums.of(value, b, squares - self.count, self.gram * -precision, -2 * b, -2 * squares)


@dataclass(frozen=True)
class RowModel:
    """What one row's log-likelihood depends on, apart from the row and the parameters."""

    distribution: Distribution
    fixed_scale: float | None = None
    scale_formula: bool = False
    truncated: bool = False
    delayed: bool = False  # whether rows have an `ENTRY`

    @property
    def is_conditional(self) -> bool:
        """Whether a row's likelihood is given that it came into the sample, and so not concave."""
        return self.truncated or self.delayed

    @property
    def has_squares(self) -> bool:
        """Whether, with one scale, `Squares` are all that the exact rows contribute."""
        return isinstance(self.distribution, Gaussian) and not self.delayed

    def split(self, params: Floats, p: int) -> tuple[Floats, Floats]:
        """The coefficients, and those of the log scale."""
        return params[:p], params[p:] if self.fixed_scale is None else np.log([self.fixed_scale])

    def log_scale(self, block: ArrayRows, scale_coef: Floats) -> Any:
        return block[SCALE_COLUMNS] @ scale_coef if self.scale_formula else scale_coef[0]

    def factors(self, status: Status) -> list[tuple[Status, int]]:
        """The factors of a row's likelihood, with their powers.

        Truncation divides the density by the probability of the range, which is the likelihood
        of a row censored to that range.
        """
        if self.truncated and status is not Status.EXACT:
            return [(Status.EXACT, 1), (status, -1)]
        return [(status, 1)]

    def terms(
        self, status: Status, block: ArrayRows, coef: Floats, inverse_scale: Floats
    ) -> Contribution:
        eta, span = block.matrix.times(coef), None
        if status is Status.INTERVAL:
            span = Span((block[TOP] - eta) * inverse_scale, block[WIDTH] * inverse_scale)
        end = block.y if status is Status.EXACT else block.columns.get(END, block.y)
        terms = contributions(self.distribution, status, (end - eta) * inverse_scale, span)
        if not self.delayed:
            return terms
        # Late entry divides the likelihood by the chance of lasting until then.
        entry = np.maximum((block[ENTRY] - eta) * inverse_scale, -FAR)
        lasting = contributions(self.distribution, Status.RIGHT, entry)
        return Contribution(*map(np.subtract, terms, lasting))

    def sums(self, status: Status, coef: Floats, scale_coef: Floats, block: ArrayRows) -> Sums:
        log_sigma = self.log_scale(block, scale_coef)
        inverse = np.exp(-log_sigma)
        value, *derivatives = self.terms(status, block, coef, inverse)
        value = block.total(value - log_sigma if status is Status.EXACT else value)
        X, (e, t, ee, et, tt) = block.matrix, map(block.weighted, derivatives)
        if not self.scale_formula:
            bb = X.compact_gram(-ee) * -(inverse**2)
            return Sums.of(
                value, X.cross(e) * inverse, t.sum(), bb, X.cross(et) * inverse, tt.sum()
            )
        W = block[SCALE_COLUMNS]
        bb, bd = -X.compact_gram(-ee * inverse**2), X.cross(W.T * (et * inverse))
        return Sums.of(value, X.cross(e * inverse), t @ W, bb, bd, block_gram(W.T, tt))


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood of some `groups` of rows, one for each status that occurs.

    `squares`, if given, stands in for the densities of all exact rows.
    """

    model: RowModel
    groups: Mapping[Status, Rows]
    squares: Squares | None = None

    @cached_property
    def shape(self) -> tuple[int, int]:
        shapes = [rows.shape for rows in self.groups.values()]
        return sum(n for n, _ in shapes), shapes[0][1]

    @property
    def count(self) -> float:
        return sum(rows.count for rows in self.groups.values())

    @property
    def exact(self) -> list[Rows]:
        """The groups whose responses are observed."""
        truncated = self.model.truncated
        return [rows for s, rows in self.groups.items() if truncated or s is Status.EXACT]

    def rounding(self, coef: Floats) -> float:
        return next(iter(self.groups.values())).rounding(coef)

    def sample(self, size: int, rng: np.random.Generator) -> Likelihood:
        """An estimate of this likelihood from about `size` rows of each status."""
        # A sample's corrections for truncation must meet that sample's own densities.
        squares = None if self.model.truncated else self.squares
        groups = {
            status: rows if squares and status is Status.EXACT else rows.sample(size, rng)
            for status, rows in self.groups.items()
        }
        return replace(self, groups=groups, squares=squares)

    def __call__(self, params: Floats) -> Evaluation:
        coef, scale_coef = self.model.split(params, self.shape[1])
        parts = [self.squares.sums(coef, scale_coef[0])] if self.squares else []
        for group, rows in self.groups.items():
            for status, power in self.model.factors(group):
                if status is not Status.EXACT or not self.squares:
                    part = rows.sum(partial(self.model.sums, status, coef, scale_coef))
                    parts.append(part if power > 0 else Sums(-part.bb, -part.edge))
        return reduce(add, parts).evaluation(len(params))


def _sum_over(groups: Sequence[Rows], term: Callable[[ArrayRows], T]) -> T:
    return reduce(add, [rows.sum(term) for rows in groups])
