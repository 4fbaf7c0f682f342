"""Concentrations with two detection limits, and their mirror image on the right."""

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc


@pytest.fixture
def wells():
    """`c` holds the limit `dl` where `nd` is set, and `q` is the laboratory's qualifier."""
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, 80).round(1)
    true, dl = np.exp(1.5 - 0.25 * x + rng.normal(size=80)).round(3), rng.choice([0.5, 1.0], 80)
    d = pd.DataFrame({"x": x, "true": true, "dl": dl, "nd": true < dl, "c": np.maximum(true, dl)})
    return d.assign(q=np.where(d.nd, "U", np.where(d.c < 1.5, "J", None)))


@pytest.fixture
def meant(wells):
    """The lognormal fit, from intervals, so that no flag, limit or cell is read on the way."""
    ends = np.log(wells.c).mask(wells.nd), np.log(wells.c)
    return pytest.approx(rc.intreg(X=wells[["x"]], y=ends).params.to_numpy(), rel=1e-6)
