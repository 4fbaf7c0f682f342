"""Size and power of the conditional-moment tests of a Gaussian Tobit, at the 5% level."""

import numpy as np
from scipy import special
from tabulate import tabulate

import pyrobcens as rc

REPLICATIONS = 1000
# Rows, the share censored, and how the censoring is stated.
DESIGNS = [
    (100, 0.2, "one limit"),
    (100, 0.6, "one limit"),
    (500, 0.4, "one limit"),
    (500, 0.8, "one limit"),
    (500, 0.4, "flags, varied limits"),
    (100, 0.4, "flags, varied limits"),
    (500, 1.0, "unit intervals"),
    (500, 1.0, "five brackets"),
]


def rejections(
    rng: np.random.Generator, n: int, share: float, stated: str, errors: str
) -> tuple[bool, bool]:
    X = rng.normal(size=(n, 2))
    e = rng.standard_t(5, n) * 0.6**0.5 if errors == "t" else rng.normal(size=n)
    e *= np.exp(0.2 * X[:, 0]) if errors == "uneven" else 1
    latent = X.sum(axis=1) * 0.5**0.5 + e
    if stated == "unit intervals":
        fit = rc.intreg(X=X, y=(np.floor(latent), np.floor(latent) + 1))
    elif stated == "five brackets":
        cuts = np.array([-np.inf, -1.5, -0.5, 0.5, 1.5, np.inf])
        above = np.searchsorted(cuts, latent)
        fit = rc.intreg(X=X, y=(cuts[above - 1], cuts[above]))
    elif stated == "one limit":
        fit = rc.tobit(X=X, y=latent, left=2**0.5 * special.ndtri(share))
    else:
        limit = 2**0.5 * special.ndtri(share) + rng.choice([-0.5, 0, 0.5], n)
        fit = rc.tobit(X=X, y=np.maximum(latent, limit), left_censored=latent <= limit)
    return fit.normality_test().pvalue < 0.05, fit.heteroscedasticity_test().pvalue < 0.05


def main() -> None:
    rng, rows = np.random.default_rng(0), []
    for design in DESIGNS:
        size, heavy, uneven = (
            np.mean([rejections(rng, *design, errors) for _ in range(count)], axis=0)
            for errors, count in (("gaussian", REPLICATIONS), ("t", 250), ("uneven", 250))
        )
        rows.append([design[0], f"{design[1]:.0%}", design[2], *size, heavy[0], uneven[1]])
    header = ["rows", "censored", "stated by", "size: normality", "size: variance"]
    print(tabulate(rows, [*header, "power: normality", "power: variance"], "github", ".3f"))


if __name__ == "__main__":
    main()
