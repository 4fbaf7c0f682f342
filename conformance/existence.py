"""Whether a case has no estimate, worked out from its raw frame and with none of the library."""

import numpy as np
from formulaic import model_matrix
from scipy.optimize import linprog

from conformance.cases import LOG_DISTRIBUTIONS

# The response and the columns are standardised, so this is rounding error in a linear programme.
ZERO = 1e-7
POWELL_STARTS = 30
NEWTON_STEPS = 100
NODES, MASSES = np.polynomial.legendre.leggauss(64)


def has_no_estimate(case):
    frame, _, limits = case.arguments()
    frame = frame.dropna(subset=frame.columns.intersection(["x0"]))
    X = np.asarray(model_matrix(case.data.terms, frame), float)
    if np.linalg.matrix_rank(X) < X.shape[1]:
        return True
    if case.censoring is None:
        return False
    X = np.linalg.qr(X)[0] * np.sqrt(len(X))
    weights = np.broadcast_to(frame.get(case.options.get("weights"), 1.0), len(X))
    standard = _standardiser(case, frame)
    if case.estimator in ("tobit", "intreg"):
        return _likelihood_diverges(
            case, frame, X, weights, *map(standard, (frame.lower, frame.upper))
        )
    left, right = (
        standard(frame[limit] if isinstance(limit := limits.get(side, far), str) else limit)
        for side, far in (("left", -np.inf), ("right", np.inf))
    )
    if case.estimator == "truncreg":
        return scale_runs_to_infinity(X, standard(frame.y), left, right, weights)
    quantile = case.options.get("quantile", 0.5)
    return powell_is_unidentified(X, standard(frame.y), left, right, weights, quantile)


def _standardiser(case, frame):
    """From the response's units to those of the latent variable, less the offset."""
    offset = np.broadcast_to(frame.get(case.options.get("offset"), 0.0), len(frame))
    if case.options.get("dist") not in LOG_DISTRIBUTIONS:
        return lambda y: (np.asarray(y) - case.data.origin - offset) / case.data.unit

    def logarithm(y):
        y = np.asarray(y)
        return np.log(y, out=np.full(len(y), -np.inf), where=y > 0) - offset

    return logarithm


def _likelihood_diverges(case, frame, X, weights, lower, upper):
    """Silvapulle and Burridge (1986), with each group that has a scale of its own."""
    if is_separated(X, lower, upper):
        return True
    if "scale" in case.options or case.options.get("dist") == "exponential":
        return False
    groups = [np.ones(len(X), bool)]
    if "batch" in case.options.get("scale_formula", ""):
        groups += [(frame.batch == level).to_numpy() for level in frame.batch.unique()]
    if "z" in case.options.get("scale_formula", ""):
        groups += [
            _shrinking_rows(z, lower, upper, weights) for z in (frame.z.values, -frame.z.values)
        ]
    return any(fits_perfectly(X[rows], lower[rows], upper[rows]) for rows in groups)


def _shrinking_rows(z, lower, upper, weights):
    """The fewest rows of low z whose scales can vanish at a profit, as those of the rest grow."""
    exact, bounded = lower == upper, np.isfinite(upper - lower)
    for pivot in np.sort(z):
        if (weights * np.where(z < pivot, exact, bounded)) @ (pivot - z) > 0:
            return z < pivot
    return np.ones(len(z), bool)


def is_separated(X, lower, upper):
    """Whether some direction moves only censored rows, each further beyond its limit."""
    side = np.isposinf(upper).astype(float) - np.isneginf(lower)
    outward, pinned = side[:, None] * X, X[np.isfinite(lower) & np.isfinite(upper)]
    zeros = np.zeros(len(X))
    best = linprog(-outward.sum(axis=0), -outward, zeros, pinned, zeros[: len(pinned)], (-1, 1))
    return best.success and -best.fun > ZERO


def fits_perfectly(X, lower, upper):
    """Whether some coefficients put every row within its bounds, so that the scale can vanish."""
    A, b = np.vstack([X, -X]), np.concatenate([upper, -lower])
    bounded = np.isfinite(b)
    return linprog(np.zeros(X.shape[1]), A[bounded], b[bounded], bounds=(None, None)).success


def scale_runs_to_infinity(X, y, left, right, weights):
    """Whether a truncated Gaussian likelihood is highest at an infinite scale.

    It is concave in ``(b / sigma^2, 1 / sigma^2)``, and at ``1 / sigma^2 = 0`` it is that of an
    exponential regression. So maximise that, and see whether the likelihood falls from there.
    """
    side = float(np.isfinite(right).all()) - np.isfinite(left).all()
    start = linprog(
        np.zeros(X.shape[1]), -side * X, -abs(side) * np.ones(len(X)), bounds=(None, None)
    )
    if not start.success:  # no exponential density is proper for every row
        return False
    coef = start.x if side else np.zeros(X.shape[1])

    def loglik(coef):
        proper = not side or (side * X @ coef > 0).all()
        return weights @ _exponential(X @ coef, y, left, right)[0] if proper else -np.inf

    for _ in range(NEWTON_STEPS):
        _, mean, variance = _exponential(X @ coef, y, left, right)
        step = np.linalg.solve((X.T * weights * variance) @ X, weights * (y - mean) @ X)
        if np.average(variance * (X @ step) ** 2, weights=weights) < ZERO**2:
            break
        while loglik(coef + step) < loglik(coef):
            step /= 2
        coef = coef + step
    return weights @ (variance + mean**2 - y**2) <= 0


def _exponential(rate, y, left, right):
    """The log density at y, the mean and the variance of ``exp(rate y)`` between the limits."""
    if not np.isfinite([left, right]).all():
        edge = left if np.isfinite(left).all() else right
        return np.log(np.abs(rate)) + rate * (y - edge), edge - 1 / rate, 1 / rate**2
    points = left + (right - left) * (1 + NODES[:, None]) / 2
    exponents = rate * (points - y)
    masses = MASSES[:, None] * np.exp(exponents - exponents.max(axis=0))
    mean = np.average(points, axis=0, weights=masses)
    log_density = -exponents.max(axis=0) - np.log(masses.sum(axis=0))
    return log_density, mean, np.average((points - mean) ** 2, axis=0, weights=masses)


def powell_is_unidentified(X, y, left, right, weights, quantile):
    """Whether, at the best fit found, the rows between their limits leave a coefficient free."""
    rng, (n, p) = np.random.default_rng(0), X.shape

    def objective(fitted):
        residuals = y - np.clip(fitted, left, right)
        return weights @ (residuals * (quantile - (residuals < 0)))

    def descend(fitted):
        """Minimise the convex bound that ignores each row's loss beyond its limits, and repeat."""
        while True:
            tilt = (1 - quantile) * (fitted > right) * (y < right)
            tilt = tilt - quantile * (fitted < left) * (y > left)
            above, below = quantile * (y > left) + tilt, (1 - quantile) * (y < right) - tilt
            bounds = np.column_stack([-weights * below, weights * above])
            dual = linprog(-y, A_eq=X.T, b_eq=np.zeros(p), bounds=bounds)
            refitted = -X @ dual.eqlin.marginals
            if objective(refitted) > objective(fitted) - ZERO:
                return refitted
            fitted = refitted

    subsets = [rng.choice(n, min(2 * p, n), replace=False) for _ in range(POWELL_STARTS)]
    fits = [descend(X @ np.linalg.lstsq(X[rows], y[rows])[0]) for rows in [slice(None), *subsets]]
    least = min(map(objective, fits))
    insides = [(left + ZERO < f) & (f < right - ZERO) for f in fits if objective(f) < least + ZERO]
    return any(rows.sum() <= p or np.linalg.matrix_rank(X[rows], ZERO) < p for rows in insides)
