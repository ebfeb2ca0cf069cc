"""The door to `spread`, which opens only for Dask input."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

from gpulin._arrays import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def spread() -> Any:
    return importlib.import_module("gpulin._estimators.spread")


def lazy_on_dask(method: Method) -> Method:
    """Make a method of `X` alone give a lazy array for a Dask array."""

    @functools.wraps(method)
    def call(self: Any, X: Any) -> Any:
        return spread().answer_lazily(self, method.__name__, X) if is_dask(X) else method(self, X)

    return cast(Method, call)
