"""How an estimator takes a Dask frame."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from pyrobcens.core.messages import one_of
from pyrobcens.core.progress import counting_passes
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, is_dask
from pyrobcens.results.base import Results

P = ParamSpec("P")
R = TypeVar("R", bound=Results)


def takes_dask(**required: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate an estimator. With a Dask frame, these options are None, or as given here."""

    def decorate(estimator: Callable[P, R]) -> Callable[P, R]:
        @wraps(estimator)
        def fit(*arguments: P.args, **options: P.kwargs) -> R:
            if not is_dask(options.get("data", arguments[1] if len(arguments) > 1 else None)):
                return estimator(*arguments, **options)
            from pyrobcens.data.partitioned.plan import unsupported
            from pyrobcens.models.partitioned.results import partitioned

            for name, value in required.items():
                if (given := options.get(name)) is not None and not _is(given, value):
                    raise unsupported(f"{name}={given!r}" if isinstance(given, str) else name)
            one_of("cov", options.get("cov"), (None, "classical", "robust", "cluster"))
            with counting_passes():
                return partitioned(estimator(*arguments, **options))

        return fit

    return decorate


def _is(given: object, value: object) -> bool:
    return isinstance(given, str) and given == value


def builder_for(data: Frame, build: Callable[P, Design], ends: int = 1) -> Callable[P, Design]:
    """`build`, or its form for a Dask frame. `ends` is the number of responses that it reads."""
    if not is_dask(data):
        return build
    from pyrobcens.data.partitioned.build import partitioned_design

    return partial(partitioned_design, build, ends)
