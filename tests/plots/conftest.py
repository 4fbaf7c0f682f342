import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pyrobcens as rc


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def stars():
    return rc.mm("light ~ temperature", rc.datasets.stars())


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 200
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n)})
    d["g"], d["w"] = rng.choice(["a", "b", "c"], n, p=[0.2, 0.5, 0.3]), rng.integers(1, 4, n)
    d["y"] = d.x + d.z / 2 + (d.g == "a") + rng.normal(size=n)
    d["low"], d["high"] = np.floor(d.y), np.floor(d.y) + 1
    d["lod"] = rng.choice([1.0, 2.0, 4.0], n)
    d["lab"] = np.exp(d.y).astype(str).mask(np.exp(d.y) < d.lod, "<" + d.lod.astype(str))
    d["day"] = pd.date_range("2020-01-01", periods=n)
    return d
