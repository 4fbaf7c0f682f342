"""Results that are wrong on purpose. Only this file knows how a result stores its numbers."""

from dataclasses import replace

import numpy as np


def with_params(fit, params, **fields):
    """The fit with other coefficients, and with the covariance that it had."""
    move = np.linalg.solve(fit.design.basis.jacobian, np.asarray(params) - fit.params.to_numpy())
    return replace(fit, _coef=fit._coef + move, _covariance=fit.covariance, **fields)


def with_small_sample(fit, small_sample):
    """The genuine fit with the correction on or off."""
    sampling = replace(fit.design.sampling, small_sample=small_sample)
    return fit.refit(replace(fit.design, sampling=sampling))


def moved(fit, by):
    """The fit with every coefficient moved by about `by` spreads of the response."""
    return replace(fit, _coef=fit._coef + by)


def with_covariance(fit, times=1.0, **fields):
    matrix = times * fit.covariance.conditioned
    return replace(fit, _covariance=replace(fit.covariance, conditioned=matrix, **fields))
