"""The log-likelihood of every censored and truncated model, summed over blocks of like rows.

Parameters are ``(b, d)``: the conditioned coefficients, then those of ``log sigma = w'd``. With
one free scale d is log sigma itself, and with a fixed scale it is empty.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrobcens.core.arrays import Floats, Ints, blocks, take_rows
from pyrobcens.core.conditioning import Basis
from pyrobcens.core.distributions import Distribution
from pyrobcens.core.linalg import block_gram, gram, solve_positive
from pyrobcens.core.weighted import weighted
from pyrobcens.data.censoring.response import Status
from pyrobcens.models.censored.contributions import Contribution, Span, contributions

_LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


@dataclass(frozen=True)
class Bounds:
    """What is known of each row's response, in conditioned units: see `Status`.

    `UNBOUNDED` marks a row that is open at both ends, and says nothing.
    """

    y: Floats
    status: NDArray[np.int8]
    span: Span | None = None


@dataclass(frozen=True)
class CensoredProblem:
    """X is in the user's units: each block is conditioned as it is gathered, which saves a copy.

    `truncation` gives the range that each row had to fall in to be sampled. W, the conditioned
    design of the log scale, spans the constant.
    """

    X: Floats
    basis: Basis
    bounds: Bounds
    distribution: Distribution
    weights: Floats | None = None
    fixed_scale: float | None = None
    W: Floats | None = None
    truncation: Bounds | None = None

    def parts(self, at_most: int | None = None) -> list[Part]:
        """The rows in blocks of one status, or an evenly spaced sample of each status."""
        return list(self.each_part(at_most, kept=True))

    def each_part(self, at_most: int | None = None, *, kept: bool = False) -> Iterator[Part]:
        """The same one at a time, for a single pass that need not hold a copy of X."""
        yield from self._parts(self.bounds, 1.0, at_most, kept)
        # Truncation divides by the probability of the range: a censored row of negative weight.
        if self.truncation is not None:
            yield from self._parts(self.truncation, -1.0, at_most, kept)

    def _parts(
        self, bounds: Bounds, sign: float, at_most: int | None, kept: bool
    ) -> Iterator[Part]:
        for status in Status:
            (found,) = (bounds.status == status.value).nonzero()
            chosen = found if at_most is None else found[:: len(found) // at_most + 1].copy()
            # The system hands over one large array much faster than many small ones.
            storage = np.empty((len(chosen), self.X.shape[1])) if kept else None
            for block in blocks(len(chosen)):
                rows, factor = chosen[block], sign * len(found) / len(chosen)
                weights = None if self.weights is None else factor * self.weights[rows]
                X = take_rows(self.X, rows, None if storage is None else storage[block])
                yield Part(
                    status,
                    rows,
                    self.basis.columns(X, overwrite=True),
                    bounds.y[rows],
                    bounds.span.take(rows) if bounds.span and status is Status.INTERVAL else None,
                    np.full(len(rows), factor) if weights is None and factor != 1 else weights,
                    None if self.W is None else take_rows(self.W, rows),
                )


class Sums(NamedTuple):
    """The log-likelihood with its derivatives in the coefficients (b) and the log scale's (d)."""

    value: Any
    b: Any
    d: Any
    bb: Any
    bd: Any
    dd: Any


@dataclass(frozen=True)
class Part:
    """A block of rows that share a status."""

    status: Status
    rows: Ints
    X: Floats
    y: Floats
    span: Span | None
    weights: Floats | None
    W: Floats | None

    @property
    def count(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    @property
    def middle(self) -> Floats:
        """One value to stand for each row's response."""
        return self.y if self.span is None else self.y + self.span.width / 2

    @property
    def sign(self) -> int:
        """+1 for observations, and -1 for the corrections for truncation."""
        return 1 if self.weights is None or self.weights[0] > 0 else -1

    def log_scale(self, scale_coef: Floats) -> Floats:
        return scale_coef[0] if self.W is None else self.W @ scale_coef

    def terms(
        self, distribution: Distribution, coef: Floats, inverse_scale: Floats
    ) -> Contribution:
        eta = self.X @ coef
        span = self.span and self.span.standardised(eta, inverse_scale)
        return contributions(distribution, self.status, (self.y - eta) * inverse_scale, span)

    def sums(self, distribution: Distribution, coef: Floats, scale_coef: Floats) -> Sums:
        X, W = self.X, self.W
        log_sigma = self.log_scale(scale_coef)
        inverse = np.exp(-log_sigma)
        value, e, t, ee, et, tt = self.terms(distribution, coef, inverse)
        if self.status is Status.EXACT:
            value = value - log_sigma
        if self.weights is not None:
            value, e, t, ee, et, tt = (self.weights * v for v in (value, e, t, ee, et, tt))
        if W is None:
            bb = block_gram(X.T, -ee) * -(inverse**2)
            return Sums(value.sum(), e @ X * inverse, t.sum(), bb, et @ X * inverse, tt.sum())
        bb, bd = -block_gram(X.T, -ee * inverse**2), (W.T * (et * inverse)) @ X
        return Sums(value.sum(), (e * inverse) @ X, t @ W, bb, bd, gram(W, tt))


@dataclass(frozen=True)
class Squares:
    """The weighted sum of squared residuals of some rows, as a quadratic about their own fit.

    It is all that Gaussian exact rows with one scale contribute. Expanding about a near-optimal
    `centre`, rather than zero, keeps its digits when the fit is very good.
    """

    count: float
    gram: Floats
    centre: Floats
    cross: Floats  # X'W r at the centre
    total: float  # r'W r at the centre

    @classmethod
    def of(cls, parts: Sequence[Part]) -> Squares:
        G = reduce(add, (gram(part.X, part.weights) for part in parts))
        moment = reduce(add, (weighted(part.middle, part.weights) @ part.X for part in parts))
        ridged = G.copy()  # these rows alone may not have full rank
        ridged.flat[:: len(G) + 1] = (1 + 1e-12) * G.diagonal() + 1e-300
        cross, total = np.zeros(len(G)), 0.0
        centre = solve_positive(ridged, moment)
        if centre is None:
            centre = np.asarray(np.linalg.lstsq(ridged, moment)[0], float)
        for part in parts:
            r = part.middle - part.X @ centre
            pull = weighted(r, part.weights)
            cross += pull @ part.X
            total += float(pull @ r)
        return cls(sum(part.count for part in parts), G, centre, cross, total)

    def sums(self, distribution: Distribution, coef: Floats, scale_coef: Floats) -> Sums:
        shift, precision = coef - self.centre, float(np.exp(-2 * scale_coef[0]))
        cross = self.cross - self.gram @ shift
        squares = (self.total - shift @ (self.cross + cross)) * precision
        value = -squares / 2 - self.count * (scale_coef[0] + _LOG_ROOT_TWO_PI)
        b = cross * precision
        return Sums(value, b, squares - self.count, -precision * self.gram, -2 * b, -2 * squares)


class Evaluation(NamedTuple):
    value: float
    gradient: Floats
    hessian: Floats


@dataclass(frozen=True)
class Likelihood:
    distribution: Distribution
    parts: Sequence[Part | Squares]
    p: int
    fixed_scale: float | None

    def split(self, params: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and those of the log scale."""
        fixed = self.fixed_scale
        return params[: self.p], params[self.p :] if fixed is None else np.log([fixed])

    def __call__(self, params: Floats) -> Evaluation:
        p, (coef, scale_coef) = self.p, self.split(params)
        each = [part.sums(self.distribution, coef, scale_coef) for part in self.parts]
        total = Sums(*(reduce(add, terms) for terms in zip(*each, strict=True)))
        if self.fixed_scale is not None:
            return Evaluation(total.value, total.b, total.bb)
        gradient, hessian = np.empty(len(params)), np.empty((len(params), len(params)))
        gradient[:p], gradient[p:] = total.b, total.d
        hessian[:p, :p], hessian[p:, :p], hessian[p:, p:] = total.bb, total.bd, total.dd
        hessian[:p, p:] = hessian[p:, :p].T
        return Evaluation(total.value, gradient, hessian)
