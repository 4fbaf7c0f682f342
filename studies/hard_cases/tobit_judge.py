"""Gaussian censored regression from first principles, in Olsen's parameters (b / s, 1 / s)."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.special import log_ndtr

from studies.hard_cases.case import Answer, Case, Coordinates, Finding, scale_error

# The density is flat across a narrower interval, which therefore counts as its middle.
NARROW = 1e-6


class TobitJudge:
    def __init__(self, case: Case) -> None:
        self.coordinates = c = Coordinates(case)
        w = np.ones(len(case.y)) if case.weights is None else case.weights
        lower = np.where(case.y <= case.left, -np.inf, np.minimum(case.y, case.right))
        upper = np.where(case.y >= case.right, np.inf, np.maximum(case.y, case.left))
        upper = upper if case.top is None else case.top
        Z, lower, upper = (v[w > 0] for v in (c.Z, c.response(lower), c.response(upper)))
        exact = upper - lower < NARROW
        lower[exact] = upper[exact] = (lower[exact] + upper[exact]) / 2
        self.exists = has_maximum(Z, lower, upper)
        self.dummy = None if self.exists else censored_dummy(case)
        if not self.exists:
            return
        # Residuals from a pilot plane keep their digits when the fit is very good.
        y = np.where(np.isfinite(lower), lower, upper)
        rows = exact if exact.sum() > 3 * Z.shape[1] else np.full(len(y), True)
        self.pilot = np.linalg.lstsq(Z[rows], y[rows])[0]
        self.spread = np.std((y - Z @ self.pilot)[rows])
        lower, upper = ((end - Z @ self.pilot) / self.spread for end in (lower, upper))
        self.theta, self.information = climb(Z, lower, upper, w[w > 0] / w[w > 0].mean())

    def __call__(self, answer: Answer) -> Finding:
        if self.dummy is not None:
            if answer.coef is None or answer.coef[-1] != -np.inf:
                return Finding()
            return replace(self.dummy(replace(answer, coef=answer.coef[:-1])), warned=True)
        if not self.exists or answer.coef is None:
            return Finding(self.exists)
        c, precision = self.coordinates, self.theta[-1]
        gap = (c.coefficients(answer.coef) - self.pilot) / self.spread * precision - self.theta[:-1]
        distance = np.sqrt(gap @ self.information[:-1, :-1] @ gap)
        scale = c.unit * self.spread / precision
        return Finding(error=max(distance, scale_error(answer.scale, scale)))


def censored_dummy(case: Case) -> TobitJudge | None:
    """If the last column marks only left-censored rows, the judge of the other rows and columns."""
    marked = case.X[:, -1] != 0
    if marked.all() or (case.X[marked, -1] < 0).any() or (case.y[marked] > case.left).any():
        return None
    return TobitJudge(replace(case, X=case.X[~marked, :-1], y=case.y[~marked]))


def has_maximum(Z: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> bool:
    """A concave likelihood peaks unless some direction harms no row: a linear programme."""
    exact, k = lower == upper, Z.shape[1] + 1
    pinned = np.vstack([np.zeros(k), _slopes(Z, lower)[exact]])
    free = null_space(np.linalg.qr(pinned, mode="r"), rcond=1e-12)
    if not free.size:
        return True
    low, high = (~exact & np.isfinite(end) for end in (lower, upper))
    gains = np.vstack([np.eye(k)[-1], -_slopes(Z, lower)[low], _slopes(Z, upper)[high]]) @ free
    gains[np.abs(gains) < 1e-10] = 0
    return linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), bounds=(-1, 1)).fun > -1e-7


def climb(Z, lower, upper, w) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method with step halving. Returns the maximum and the information there."""
    theta = np.eye(Z.shape[1] + 1)[-1]
    value, gradient, hessian = _loglik(theta, Z, lower, upper, w)
    for _ in range(200):
        step = np.linalg.solve(-hessian, gradient)
        if step @ gradient < 1e-14:
            return theta + step, -hessian
        for _ in range(60):
            feasible = theta[-1] + step[-1] > 0
            if feasible and (trial := _loglik(theta + step, Z, lower, upper, w))[0] > value - 1e-9:
                break
            step /= 2
        else:
            break
        theta, (value, gradient, hessian) = theta + step, trial
    raise RuntimeError("The judge did not converge.")


def _slopes(Z: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The gradient of each row's standardised end."""
    return np.column_stack([-Z, np.where(np.isfinite(end), end, 0)])


def _loglik(theta, Z, lower, upper, w):
    exact = lower == upper
    V, count, last = _slopes(Z, lower)[exact], w[exact].sum(), np.eye(len(theta))[-1]
    z = V @ theta
    value = count * np.log(theta[-1]) - w[exact] @ z**2 / 2
    gradient = count / theta[-1] * last - (w[exact] * z) @ V
    hessian = -count / theta[-1] ** 2 * np.diag(last) - (V.T * w[exact]) @ V

    Z, w, ends = Z[~exact], w[~exact], (lower[~exact], upper[~exact])
    a, b = (end * theta[-1] - Z @ theta[:-1] for end in ends)
    near, far = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
    log_mass = near + np.log1p(-np.exp(far - near))
    scores = np.zeros((len(Z), len(theta)))
    for sign, z, end in zip((-1, 1), (a, b), ends, strict=True):
        V, ratio = _slopes(Z, end), sign * np.exp(-z * z / 2 - log_mass) / np.sqrt(2 * np.pi)
        scores += V * ratio[:, None]
        hessian -= (V.T * (w * ratio * np.where(np.isfinite(z), z, 0))) @ V
    return value + w @ log_mass, gradient + w @ scores, hessian - (scores.T * w) @ scores
