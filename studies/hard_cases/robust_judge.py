"""Robust fits judged by their defining equations, a linear programme or a separate search."""

from functools import cached_property

import numpy as np
from scipy.optimize import brentq, linprog

from studies.hard_cases.case import Answer, Case, Coordinates, Finding, scale_error

ZERO = 1e-9
STARTS = 300
HUBER, S_TUNING, MM_TUNING = 1.345, 1.54764, 4.685061


class RobustJudge:
    """Has one method for each estimator, named after it."""

    def __init__(self, case: Case) -> None:
        self.coordinates = Coordinates(case)
        self.Z = self.coordinates.Z
        self.n, self.p = self.Z.shape
        # None of these estimators can tell an outlier this far out from one that is further.
        self.y = self.coordinates.response(case.y).clip(-1e3, 1e3)

    def m(self, answer: Answer) -> Finding:
        """Reweighting must not move the answer."""
        start = self.Z.T @ self.y if answer.coef is None else self._own(answer.coef)
        coef = self._reweight(start, lambda r: 1 / np.maximum(np.abs(r) / _mad(r) / HUBER, 1), _mad)
        r = self._residuals(coef)
        # A scale that collapses on no more rows than any plane can pass through means nothing.
        if answer.coef is None or _mad(r) == 0:
            exists = _mad(r) > 0 or np.sum(np.abs(r) < 1e-6) > self.p
            is_exact = self._scale(answer) < ZERO and _mad(self._residuals(start)) == 0
            return Finding(exists, 0 if is_exact else np.inf, exact=True)
        return Finding(error=self._error(answer, coef, _mad(r)))

    def mm(self, answer: Answer) -> Finding:
        """The S-estimate must be as good as the search's, and lead to the answer."""
        if answer.coef is None:
            return Finding()
        initial = self._own(answer.initial)
        scale = self._s_scale(self._residuals(initial))
        if scale == 0:
            is_exact = self._scale(answer) < ZERO and np.allclose(self._own(answer.coef), initial)
            return Finding(error=0 if is_exact else np.inf, exact=True)
        coef = self._reweight(initial, lambda r: _bisquare(r / scale / MM_TUNING), np.any)
        return Finding(error=max(self._error(answer, coef, scale), _excess(scale, self._best_s)))

    def lts(self, answer: Answer) -> Finding:
        h = (self.n + self.p + 1) // 2
        return self._trimmed(answer, h, lambda sizes: np.sqrt(np.mean(sizes**2, axis=-1)))

    def lms(self, answer: Answer) -> Finding:
        return self._trimmed(answer, (self.n + 1) // 2, lambda sizes: sizes[..., -1])

    def lav(self, answer: Answer) -> Finding:
        """The objective must equal that of the dual linear programme."""
        if answer.coef is None:
            return Finding()
        r = self._residuals(self._own(answer.coef))
        least = -linprog(-self.y, A_eq=self.Z.T, b_eq=np.zeros(self.p), bounds=(-1, 1)).fun
        # The objective rises by about half the squared distance in standard errors.
        error = np.sqrt(2 * max(np.abs(r).sum() - least - ZERO, 0) / (_mad(r) or 1))
        return Finding(error=error, exact=_mad(r) == 0 and answer.scale == 0)

    def _trimmed(self, answer: Answer, h: int, objective) -> Finding:
        if h <= self.p or answer.coef is None:
            return Finding(exists=h > self.p)
        coefs, best = self._starts, np.inf
        for _ in range(12):
            sizes = np.abs(self._residuals(coefs))
            smallest = np.sort(sizes)[:, :h]
            best = min(best, objective(smallest).min())
            coefs = self._step(coefs, sizes <= smallest[:, -1:])
        own = objective(np.sort(np.abs(self._residuals(self._own(answer.coef))))[:h])
        if (own == 0) != (self._scale(answer) < ZERO):
            return Finding()
        return Finding(error=_excess(own, best), exact=own == 0)

    @cached_property
    def _starts(self) -> np.ndarray:
        """Planes through p random rows. The other rows settle only what those leave open."""
        ranks = np.random.default_rng(0).random((STARTS, self.n)).argsort()
        return self._step(np.zeros((STARTS, self.p)), np.where(ranks < self.p, 1, 1e-7))

    @cached_property
    def _best_s(self) -> float:
        coefs = self._starts
        scales = np.abs(self._residuals(coefs)).mean(axis=1) + ZERO
        for step in range(60):
            r = self._residuals(coefs)
            scales = scales * np.sqrt(self._chi_ratio(r / scales[:, None])) + ZERO**2
            coefs = self._step(coefs, _bisquare(r / scales[:, None] / S_TUNING))
            if step == 10:
                best = scales.argsort()[:20]
                coefs, scales = coefs[best], scales[best]
        return min(map(self._s_scale, self._residuals(coefs[scales.argsort()[:3]])))

    def _chi_ratio(self, u: np.ndarray) -> np.ndarray:
        """This is 1 at the S-scale."""
        return np.sum(1 - _bisquare(u / S_TUNING) ** 1.5, axis=-1) / ((self.n - self.p) / 2)

    def _s_scale(self, r: np.ndarray) -> float:
        if np.count_nonzero(r) <= (self.n - self.p) / 2:
            return 0.0
        return np.exp(brentq(lambda t: self._chi_ratio(r / np.exp(t)) - 1, -40, 60))

    def _reweight(self, coef: np.ndarray, weights, size) -> np.ndarray:
        """Iterate until the fit stops moving, or the `size` of its residuals vanishes."""
        for _ in range(5000):
            if not size(r := self._residuals(coef)):
                break
            previous, coef = coef, self._step(coef, weights(r))
            if np.abs(coef - previous).max() < 1e-13:
                break
        return coef

    def _step(self, coefs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Weighted least squares, staying put in directions that no row with weight informs."""
        ZW = self.Z.T * weights[..., None, :]
        pull = ZW @ (self.y - coefs @ self.Z.T)[..., None]
        return coefs + np.linalg.solve(ZW @ self.Z + 1e-12 * np.eye(self.p), pull)[..., 0]

    def _residuals(self, coefs: np.ndarray) -> np.ndarray:
        r = self.y - coefs @ self.Z.T
        return np.where(np.abs(r) < ZERO, 0, r)

    def _own(self, coef: np.ndarray) -> np.ndarray:
        return self.coordinates.coefficients(coef)

    def _scale(self, answer: Answer) -> float:
        return answer.scale / self.coordinates.unit

    def _error(self, answer: Answer, coef: np.ndarray, scale: float) -> float:
        distance = np.linalg.norm(self._own(answer.coef) - coef) / scale
        return max(distance, scale_error(self._scale(answer), scale))


def _mad(r: np.ndarray) -> float:
    return np.median(np.abs(r)) / 0.6745


def _bisquare(u: np.ndarray) -> np.ndarray:
    return np.maximum(1 - u * u, 0) ** 2


def _excess(own: float, best: float) -> float:
    """How much worse an objective is than the best that the search found."""
    return 0.0 if own <= best else scale_error(own, best) if best else np.inf
