"""Margins, term tests and contrasts of a fit to a Dask frame are those of the fit in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pyrobcens as rc

pytestmark = pytest.mark.filterwarnings("ignore::pyrobcens.PyrobcensWarning")


@pytest.fixture(scope="module")
def d():
    """Sorted, so that each partition lacks some levels."""
    rng, n = np.random.default_rng(0), 2400
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": np.sort(rng.choice(list("abcd"), n))[::-1]})
    frame = frame.assign(
        k=rng.integers(0, 3, n), w=rng.integers(1, 4, n), lod=rng.choice([0, 0.2], n)
    )
    return frame.assign(y=frame.x + rng.normal(size=n))


@pytest.mark.parametrize("terms", ["x * g + C(k)", "x + g * C(k)"], ids=["full", "an empty cell"])
def test_partitions_give_the_same_tables(d, terms):
    d, options = d[(d.g != "a") | (d.k != 1)], {"weights": "w", "weight_type": "frequency"}
    whole, parted = (
        rc.tobit(f"y ~ {terms}", data, left="lod", **options) for data in (d, dd.from_pandas(d, 3))
    )
    for ask in (
        lambda fit: fit.marginal_effects(),
        lambda fit: fit.marginal_effects(by=["g", "k"], at={"x": [0, 1]}),
        lambda fit: fit.marginal_effects(at=d.head(50)),
        lambda fit: fit.average_predictions(by="g"),
        lambda fit: fit.anova(),
        lambda fit: fit.contrasts("g"),
    ):
        assert_frame_equal(ask(parted), ask(whole), rtol=1e-5)


def test_what_needs_the_rows_is_refused(d):
    fit = rc.ols("y ~ x", dd.from_pandas(d, 3))
    for options in ({"at": "mean"}, {"by": d.g}):
        with pytest.raises(rc.DataError, match="Dask frame"):
            fit.marginal_effects(**options)
