"""R would need all the rows."""

from typing import NoReturn

from pyrobcens.data.partitioned.design import needs_rows
from pyrobcens.results.base import Results


def refused(_: Results) -> NoReturn:
    raise needs_rows("An audit")


REFERENCES = dict.fromkeys(("tobit", "intreg", "ols", "m", "mm"), refused)
