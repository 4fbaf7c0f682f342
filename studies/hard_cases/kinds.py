"""The kinds of data. Each is a function from a random generator to a `Case`."""

from dataclasses import replace
from functools import partial

import numpy as np

from studies.hard_cases.case import Case


def censored(rng, n=100, p=3, noise=1.0, share=0.3, X=None):
    """Left-censored, with slopes of about one. `X` replaces the columns by an equivalent set."""
    plain = rng.normal(size=(n, p)) if X is None else X[0]
    y = 0.5 + plain @ rng.uniform(0.5, 1.5, plain.shape[1]) + noise * rng.normal(size=n)
    limit = np.quantile(y, share)
    return Case(plain if X is None else X[1], np.maximum(y, limit), left=limit)


def contaminated(rng, n=60, p=2, X=None):
    """A tenth of the rows are vertical outliers."""
    plain = rng.normal(size=(n, p)) if X is None else X[0]
    y = 1 + plain.sum(axis=1) + rng.normal(size=n) + 8 * (np.arange(n) < n // 10)
    return Case(plain if X is None else X[1], y)


def response(make, unit=1.0, origin=0.0, **options):
    def kind(rng):
        case = make(rng, **options)
        return replace(case, y=case.y * unit + origin, left=case.left * unit + origin)

    return kind


def columns(make, pair, n, **fields):
    return lambda rng: replace(make(rng, n, X=pair(rng, n)), **fields)


def scaled(rng, n):
    X = rng.normal(size=(n, 3))
    return X, X * [1e-8, 1, 1e8]


def years(rng, n, degree):
    year, powers = rng.integers(2005, 2021, (n, 1)).astype(float), np.arange(1, degree + 1)
    return ((year - 2012) / 5) ** powers, year**powers


def epoch(rng, n, seconds):
    X = np.column_stack([rng.integers(0, seconds, n), rng.normal(size=n)])
    return X / [seconds / 3, 1], X + np.array([1.7e9, 0])


def nearly_equal(rng, n):
    X = rng.normal(size=(n, 3))
    return X, X @ [[1, 0, 0], [0, 1, 1], [0, 0, 1e-6]]


def redundant(make, combination):
    def kind(rng):
        case = make(rng, p=2)
        X = np.column_stack([case.X, 3 + case.X @ combination])
        return replace(case, X=X, cause="collinear: 'x3'", redundant=True)

    return kind


def coded(make, code, count, **options):
    def kind(rng):
        case = make(rng, **options)
        case.y[-count:] = code
        return case

    return kind


def weighted(weights):
    return lambda rng: replace(censored(rng), weights=weights(rng))


def intervals(rng, width):
    case = censored(rng, share=0)
    low = np.floor(case.y / width) * width
    return Case(case.X, low, top=low + width)


def two_limits(rng):
    case = censored(rng)
    return replace(case, right=np.quantile(case.y, 0.8))


def censored_dummy(rng):
    case = censored(rng)
    dummy = (case.y == case.left) & (np.cumsum(case.y == case.left) <= 6)
    return replace(case, X=np.column_stack([case.X, dummy]), cause="x4 = 1")


def false_zero(rng):
    """At the maximum this row lies about 43 scales out, where its probability underflows."""
    case = censored(rng, 2000, 1, noise=0.01, share=0.1)
    case.y[case.y.argmax()] = case.left
    return case


def few_rows(rng):
    return replace(censored(rng, rng.integers(6, 11)), cause="perfect fit|No finite estimate")


def all_censored(rng):
    case = censored(rng)
    return replace(case, left=case.y.max(), cause="Every row is censored")


TOBIT = {
    "Plain": censored,
    "Two limits": two_limits,
    "90% censored": partial(censored, n=300, share=0.9),
    "95% censored": partial(censored, n=300, share=0.95),
    "99% censored": lambda rng: censored(rng, rng.integers(300, 600), 1, noise=5, share=0.99),
    "Everything censored": all_censored,
    "Columns times 1e-8 and 1e8": columns(censored, scaled, 100),
    "Quadratic in the year": columns(censored, partial(years, degree=2), 100),
    "Cubic in the year": columns(censored, partial(years, degree=3), 100),
    "Epoch seconds": columns(censored, partial(epoch, seconds=31_536_000), 100),
    "Two columns 1e-6 apart": columns(censored, nearly_equal, 100, cause="nearly collinear.*'x3'"),
    "Constant column": redundant(censored, [0, 0]),
    "Collinear columns": redundant(censored, [1, -2]),
    **{
        f"y times {unit}": response(censored, float(unit))
        for unit in ("1e-8", "3e5", "5e5", "1e6", "1e8")
    },
    "y near 1e9": response(censored, origin=1e9),
    "y near 1e9, noise 1e-3": response(censored, 1e-3, 1e9),
    **{
        f"Good fit, noise {noise}": partial(censored, noise=float(noise))
        for noise in ("0.1", "0.01", "1e-4", "1e-8")
    },
    "Perfect fit": lambda rng: replace(censored(rng, noise=0), cause="perfect fit"),
    "Dummy whose rows are all censored": censored_dummy,
    "n = p + 2 to p + 6": few_rows,
    "One y of 9999 in 100 rows": coded(censored, 9999, 1),
    "One y of 9999 in 2,000 rows": coded(censored, 9999, 1, n=2000),
    "One false zero in 2,000 rows": false_zero,
    "Weights times 1e-6": weighted(lambda rng: rng.uniform(0.5, 2, 100) * 1e-6),
    "Weights times 1e6": weighted(lambda rng: rng.uniform(0.5, 2, 100) * 1e6),
    "Weights of 0": weighted(lambda rng: rng.integers(0, 4, 100).astype(float)),
    **{
        f"Intervals {width} wide": partial(intervals, width=float(width))
        for width in ("1", "1e-8", "1e-12")
    },
}


def rare_levels(rng):
    level = np.append(np.repeat(np.arange(4, 12), rng.integers(1, 4, 8)), np.arange(60) % 4)[:60]
    X = np.column_stack([rng.normal(size=60), rng.permutation(level)[:, None] == np.arange(1, 12)])
    return replace(contaminated(rng, X=(X, X)), cause="Half or more of the rows|local breakdown")


def likert(rng):
    X = rng.integers(0, 3, (60, 2)).astype(float)
    return Case(X, np.round(1 + X.sum(axis=1) + 0.75 * rng.normal(size=60)).clip(1, 5))


def mostly_zero(rng):
    case = contaminated(rng)
    return replace(case, y=np.maximum(case.y - np.quantile(case.y, 0.6), 0))


def on_a_plane(rng):
    case = contaminated(rng)
    case.y[18:] = 1 + case.X[18:].sum(axis=1)
    return case


def ties_and_dummies(rng):
    X = rng.integers(0, 2, (60, 3)).astype(float)
    case = contaminated(rng, X=(X, X))
    return replace(case, y=np.round(2 * case.y))


ROBUST = {
    "Plain": contaminated,
    **{
        f"Three y of {code}": coded(contaminated, float(code), 3)
        for code in ("9999", "99999", "999999", "1e9", "1e12")
    },
    **{f"y + {v}": response(contaminated, origin=float(v)) for v in ("1e6", "1e7", "1e9")},
    **{f"y times {v}": response(contaminated, float(v)) for v in ("1e-10", "1e-7", "1e10")},
    "Columns times 1e-8 and 1e8": columns(contaminated, scaled, 60),
    "Quadratic in the year": columns(contaminated, partial(years, degree=2), 60),
    "Epoch seconds over a year": columns(contaminated, partial(epoch, seconds=31_536_000), 60),
    "Epoch seconds over five minutes": columns(contaminated, partial(epoch, seconds=300), 60),
    "12 levels, 8 of them rare": rare_levels,
    "y in 1 to 5, discrete X": likert,
    "n < 2p": lambda rng: contaminated(rng, rng.integers(11, 16), 7),
    "n = 8 to 12, p = 5": lambda rng: contaminated(rng, rng.integers(8, 13), 4),
    "60% of y are 0": mostly_zero,
    "70% of rows on a plane": on_a_plane,
    "Ties and dummies": ties_and_dummies,
    "Collinear columns": redundant(contaminated, [1, -2]),
}
