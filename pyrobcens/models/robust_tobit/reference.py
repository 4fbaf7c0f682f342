"""The comparison of robust Tobit with R, which has nothing to offer."""

from pyrobcens.auditing.reference import NoReference, Reference
from pyrobcens.results.base import Results


def robust_tobit(fit: Results) -> Reference:
    raise NoReference("robust_tobit is this project's own, and R has no function that computes it.")


REFERENCES = {"robust_tobit": robust_tobit}
