"""Compiling with Numba, and the thread pool. Importing this package does not import Numba."""

import functools
import importlib
import warnings
from typing import TYPE_CHECKING, Any

from gpulin._jit.waiting import loading

if TYPE_CHECKING:
    import numpy as np


@functools.cache
def _try_numba() -> bool:
    try:
        importlib.import_module("gpulin._jit.intrinsics")
        importlib.import_module("gpulin._jit.compiler")
    except Exception as error:  # a broken install raises all kinds
        warnings.warn(
            f"Numba does not work ({type(error).__name__}: {error}), so gpulin does large jobs "
            "more slowly, in NumPy. Reinstall numba, or upgrade gpulin.",
            RuntimeWarning,
            stacklevel=1,
        )
        return False
    return True


@functools.cache
def available() -> bool:
    """Whether Numba works. Everything runs without it, more slowly."""
    with loading():  # so that threads which ask at once get one warning
        return _try_numba()


def is_loaded() -> bool:
    """Whether the wait for Numba's import is over."""
    return _try_numba.cache_info().currsize > 0


def read_only(array: "np.ndarray") -> "np.ndarray":
    """A view, because Numba would compile writable and read-only arguments separately."""
    view = array.view()
    view.flags.writeable = False
    return view


class LazyModule:
    """A module of kernels, imported on first use so that small jobs never wait for Numba."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._module: Any = None

    def __getattr__(self, name: str) -> Any:
        if self._module is None:
            with loading():
                self._module = importlib.import_module(self._name)
        return getattr(self._module, name)
