"""Conformance tests need R. Without it they fail, with the command that installs it."""

import pytest

from reference_r.bridge import R


@pytest.fixture(scope="session", autouse=True)
def _r_is_running():
    R.run("NULL")
