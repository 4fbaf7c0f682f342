"""Row-by-row quantities of a censored likelihood at its maximum: scores and residuals."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.data.censoring.response import Status
from pyrobcens.models.censored.contributions import Contribution, Span, contributions
from pyrobcens.models.censored.likelihood import CensoredProblem, Likelihood, Part


def scores(problem: CensoredProblem, params: Floats) -> Callable[[slice], Floats]:
    """A function that gives the unweighted gradient of each row of a block, as a row."""
    p = problem.X.shape[1]
    e, t = np.zeros((2, len(problem.X)))
    for part, terms, sigma in _each_part(problem, params):
        e[part.rows] += part.sign * terms.e / sigma
        t[part.rows] += part.sign * terms.t

    def of_block(rows: slice) -> Floats:
        U = np.empty((len(params), len(e[rows])))
        np.multiply(problem.basis.columns(problem.X[rows]).T, e[rows], out=U[:p])
        U[p:] = t[rows] if problem.W is None else problem.W[rows].T * t[rows]
        return U.T

    return of_block


def generalised_residuals(problem: CensoredProblem, params: Floats) -> Floats:
    residuals = np.zeros(len(problem.X))
    for part, terms, sigma in _each_part(problem, params):
        residuals[part.rows] += part.sign * terms.e * sigma
    return residuals


def deviance_residuals(problem: CensoredProblem, params: Floats) -> Floats:
    """The signed root of twice the gap between a row's best and fitted log-likelihood."""
    distribution, residuals = problem.distribution, np.empty(len(problem.X))
    for part, terms, sigma in _each_part(problem, params):
        best: Floats | float = 0.0  # a one-sided row can be made certain
        if part.status is Status.EXACT:
            best = distribution.log_density(np.zeros(1)).value
        elif part.span is not None:
            width = part.span.width / sigma
            start = distribution.likeliest_start(width)
            best = contributions(distribution, part.status, start, Span(start + width, width)).value
        residuals[part.rows] = np.sign(terms.e) * np.sqrt(2 * np.maximum(best - terms.value, 0))
    return residuals


def _each_part(
    problem: CensoredProblem, params: Floats
) -> Iterator[tuple[Part, Contribution, Floats]]:
    coef, scale_coef = Likelihood(
        problem.distribution, [], problem.X.shape[1], problem.fixed_scale
    ).split(params)
    for part in replace(problem, weights=None).each_part():
        log_sigma = part.log_scale(scale_coef)
        yield part, part.terms(problem.distribution, coef, np.exp(-log_sigma)), np.exp(log_sigma)
