from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from pyrobcens.core.conditioning import condition
from pyrobcens.core.rows import ArrayRows

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

CASES = Path(__file__).parent / "cases"
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def case():
    """Read one of the simulated inputs that break other tools."""
    return lambda name: pd.read_csv(CASES / name)


@pytest.fixture
def sixty(case):
    return case("sixty.csv")


@pytest.fixture
def shared_data():
    """Read a published data set that has no permissive licence and so lives outside the project."""

    def read(name):
        if not SHARED_DATA.is_dir():
            pytest.skip(f"{name} has no permissive licence, so it is not part of the project")
        return pd.read_csv(SHARED_DATA / name)

    return read


def conditioned_rows(X, y, weights=None, *, robust=False):
    """What a solver is given for these arrays."""
    found = condition(X, robust=robust)
    basis = found.basis.centred_on(y)
    Z = basis.columns(X[:, found.kept])
    return ArrayRows(Z, basis.response(y), weights, basis.conditioned_constant, basis)
