"""Small published tables, so that the examples run offline. Each call returns a fresh frame."""

from importlib.resources import files

import pandas as pd

__all__ = ["affairs", "stackloss", "stars"]


def stars() -> pd.DataFrame:
    """The 47 stars of the cluster CYG OB1, four of them giants that ruin least squares.

    Returns
    -------
    DataFrame
        `temperature` is the logarithm of a star's surface temperature, and `light` that of its
        light intensity. The giants are rows 10, 19, 29 and 33.

    References
    ----------
    Rousseeuw, P. J. and Leroy, A. M. (1987). Robust Regression and Outlier Detection. Wiley.

    Examples
    --------
    >>> stars().query("temperature < 3.6").index.tolist()
    [10, 19, 29, 33]
    """
    return _read("stars.csv")


def stackloss() -> pd.DataFrame:
    """Twenty-one days at a plant that oxidises ammonia to nitric acid.

    Returns
    -------
    DataFrame
        `air_flow` is the rate of operation, `water_temp` the temperature of the cooling water,
        `acid_conc` the concentration of the acid (per mille, less 500), and `stack_loss` ten times
        the percentage of the ammonia that escaped.

    References
    ----------
    Brownlee, K. A. (1965). Statistical Theory and Methodology in Science and Engineering, second
    edition. Wiley.

    Examples
    --------
    >>> stackloss().columns.tolist()
    ['air_flow', 'water_temp', 'acid_conc', 'stack_loss']
    """
    return _read("stackloss.csv")


def affairs() -> pd.DataFrame:
    """Fair's 601 survey answers on extramarital affairs, a classic response censored at zero.

    Returns
    -------
    DataFrame
        `affairs` is the number in the past year, in bands (0, 1, 2, 3, 7, 12). `gender` and
        `children` are text. `age`, `yearsmarried` and `education` are years, in bands.
        `religiousness` and `rating` (of the marriage) run from 1, lowest, to 5. `occupation` is a
        class from 1 to 7.

    References
    ----------
    Fair, R. C. (1978). A theory of extramarital affairs. Journal of Political Economy 86, 45-61.

    Examples
    --------
    >>> int((affairs()["affairs"] == 0).sum())
    451
    """
    return _read("affairs.csv")


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open("rb") as table:
        return pd.read_csv(table)
