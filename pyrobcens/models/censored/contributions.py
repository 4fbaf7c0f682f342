"""What one exact, censored or interval row adds to the log-likelihood, with its derivatives.

A row enters through ``z = (y - eta) / sigma``. Derivatives marked e are in ``eta``, measured in
units of sigma; those marked t are in ``log sigma``.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import FAR, Derivatives, Distribution
from pyrobcens.data.censoring.response import Status

# An interval that holds less than this share of its tail is integrated, not differenced.
_NARROW = 0.01
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(3)


class Contribution(NamedTuple):
    value: Floats
    e: Floats
    t: Floats
    ee: Floats
    et: Floats
    tt: Floats


class Span(NamedTuple):
    """The upper ends of intervals, and their widths, which a difference would round."""

    top: Floats
    width: Floats


def contributions(
    distribution: Distribution, status: Status, z: Floats, span: Span | None = None
) -> Contribution:
    """The terms of rows of one status. An exact row's value leaves out its ``-log sigma``."""
    if status is Status.EXACT:
        terms = _chain(z, distribution.log_density(z))
        np.subtract(terms.t, 1, out=terms.t)
        return terms
    if span is None or status is not Status.INTERVAL:
        return _chain(z, distribution.log_tail(z, status is Status.RIGHT))
    return _interval(distribution, z, span)


def _chain(z: Floats, g: Derivatives) -> Contribution:
    """The chain rule, with ``dz/de = -1`` and ``dz/dt = -z``."""
    e = -g.slope
    et = z * g.curvature + g.slope
    return Contribution(g.value, e, z * e, g.curvature, et, z * et)


def _interval(distribution: Distribution, bottom: Floats, span: Span) -> Contribution:
    """The probability is the tail from the inner end less the tail from the outer end."""
    upper = bottom + span.top > 0
    ends = np.where(upper, bottom, span.top), np.where(upper, span.top, bottom)
    inner, outer = (
        _chain(z, distribution.log_tail(z, upper)) for z in (e.clip(-FAR, FAR) for e in ends)
    )
    share = -np.expm1(outer.value - inner.value)
    narrow = share < _NARROW
    share[narrow] = 1
    terms = _mixture(inner.value + np.log(share), (inner, outer), (1 / share, 1 - 1 / share))
    if narrow.any():
        width = span.width[narrow]
        for column, values in zip(
            terms, _narrow(distribution, bottom[narrow] + width / 2, width), strict=True
        ):
            column[narrow] = values
    return terms


def _narrow(distribution: Distribution, middle: Floats, width: Floats) -> Contribution:
    """Gauss-Legendre quadrature of the density, which is nearly flat across such an interval."""
    nodes = [
        contributions(distribution, Status.EXACT, middle + node * width / 2) for node in _NODES
    ]
    centre = nodes[1].value
    masses = [w / 2 * np.exp(n.value - centre) for w, n in zip(_NODE_WEIGHTS, nodes, strict=True)]
    total = np.sum(masses, axis=0)
    return _mixture(centre + np.log(total * width), nodes, [mass / total for mass in masses])


def _mixture(
    value: Floats, parts: Sequence[Contribution], shares: Sequence[Floats]
) -> Contribution:
    """The derivatives of the log of a sum, from those of its parts' logs and their shares of it.

    The score is the mean of the parts' scores, and the Hessian the mean of their Hessians plus the
    covariance of their scores.
    """
    e, t, ee, et, tt = np.zeros((5, len(value)))
    for part, share in zip(parts, shares, strict=True):
        e += share * part.e
        t += share * part.t
    for part, share in zip(parts, shares, strict=True):
        de, dt = part.e - e, part.t - t
        ee += share * (part.ee + de * de)
        et += share * (part.et + de * dt)
        tt += share * (part.tt + dt * dt)
    return Contribution(value, e, t, ee, et, tt)
