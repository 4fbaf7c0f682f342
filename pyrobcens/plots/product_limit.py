"""The distribution of values that are known only to lie in intervals, with no model assumed."""

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, Ints

# Past this many distinct ends, those that a plot could not tell apart are pooled.
_MOST_ENDS = 1_500
# Pooled ends are this many to a unit of the standardised residual, and sparser in the tails.
_ENDS_PER_UNIT = 200
# The iteration ends once a step moves the estimate by less than this share of one observation, in
# a sample of at most this size. It converges slowly, but by the last step no plot would show it.
_TOLERANCE, _LARGE_SAMPLE, _STEPS = 1e-3, 1_000, 400
# A difference of cumulative shares below this is rounding error.
_LEAST_MASS = 1e-15


def plotting_positions(low: Floats, high: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """A value for each row, and the estimated share of the distribution that lies below it.

    The value is the row's finite end, or its upper end if both are. An exact row stands in the
    middle of its own mass, so that without censoring the shares are ``(rank - 0.5) / n``.
    """
    if np.count_nonzero(low == -np.inf) > np.count_nonzero(high == np.inf):
        # The estimate deals with right censoring in a single step, so make that the common kind.
        values, shares = plotting_positions(-high, -low, weights)
        return -values, 1 - shares
    n, exact = len(low), low == high
    weights = np.ones(n) if weights is None else weights
    values, shares = np.where(high == np.inf, low, high), np.empty(n)
    ranked = np.flatnonzero(exact)[np.argsort(values[exact])]
    middles = np.cumsum(weights[ranked]) - weights[ranked] / 2
    if exact.all():
        shares[ranked] = middles / weights.sum()
        return values, shares

    start, end, size = _atoms(low, high)
    # A row covers the atoms in (start, end]. An exact or very narrow one covers just one.
    mass = _turnbull(np.minimum(start + 1, end), end, weights, size)
    below = np.cumsum(mass)
    shares = below[np.where(high == np.inf, start, end)]
    atom = end[ranked]
    held = np.bincount(atom, weights[ranked], size)
    shares[ranked] -= mass[atom] * (np.cumsum(held)[atom] - middles) / held[atom]
    return values, shares


def _atoms(low: Floats, high: Floats) -> tuple[Ints, Ints, int]:
    """Number the distinct ends from 1. Atom 0 lies below them all, and the last above."""
    ends = np.concatenate([low, high])
    finite = np.isfinite(ends)
    if len(low) > _MOST_ENDS:
        steps = np.rint(_ENDS_PER_UNIT * np.arcsinh(ends[finite])).astype(np.intp)
        steps -= steps.min()
        ranks = np.cumsum(np.bincount(steps) > 0)[steps]
    else:
        ranks = np.unique(ends[finite], return_inverse=True)[1] + 1
    size = int(ranks.max()) + 2
    atoms = np.where(ends < 0, -1, size - 1)
    atoms[finite] = ranks
    return atoms[: len(low)], atoms[len(low) :], size


def _turnbull(first: Ints, last: Ints, weights: Floats, size: int) -> Floats:
    """The mass of each atom, given rows that each lie somewhere from atom `first` to `last`.

    Each step shares the bounded rows among their atoms by the current masses, and then takes the
    Kaplan-Meier estimate with the right-censored rows (Turnbull 1974, JASA 69). If every bounded
    row is exact, the first step is final.
    """
    total = weights.sum()
    codes, pairs = pd.factorize(first * size + last)
    (first, last), counts = np.divmod(pairs, size), np.bincount(codes, weights)
    open_above = last == size - 1
    leaving = np.bincount(first[open_above] - 1, counts[open_above], size)
    first, stop, counts = first[~open_above], last[~open_above] + 1, counts[~open_above]
    mass, below = np.full(size, 1 / size), np.linspace(0, 1, size + 1)
    for _ in range(_STEPS):
        rate = counts / np.maximum(below[stop] - below[first], _LEAST_MASS)
        cover = np.cumsum(np.bincount(first, rate, size) - np.bincount(stop, rate, size))
        events = mass * np.maximum(cover, 0)
        at_risk = np.cumsum((events + leaving)[::-1])[::-1]
        surviving = np.cumprod(1 - events / np.maximum(at_risk, np.finfo(float).tiny))
        previous, below = below, np.concatenate([[0], 1 - surviving[:-1], [1]])
        mass = np.diff(below)
        if np.abs(below - previous).max() < _TOLERANCE / min(total, _LARGE_SAMPLE):
            break
    return mass
