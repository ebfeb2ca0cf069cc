"""Compiling with Numba, and the thread pool. Importing this package does not import Numba."""

import functools
import importlib
import sys
from typing import Any

import numpy as np

from gpulin._jit.waiting import without_collection


@functools.cache
def available() -> bool:
    """Whether Numba imports. Everything works without it, more slowly."""
    try:
        with without_collection():
            importlib.import_module("numba")
    except ImportError:
        return False
    return True


def cache_folder() -> str | None:
    """Where compiled kernels are kept, if anywhere."""
    from gpulin._jit.cache import folder

    return folder()


def can_share_cache() -> bool:
    """Whether processes may compile side by side, which takes locks on files."""
    return sys.platform != "win32" and cache_folder() is not None


def read_only(array: np.ndarray) -> np.ndarray:
    """A view, because Numba would compile writable and read-only arguments separately."""
    view = array.view()
    view.flags.writeable = False
    return view


class LazyModule:
    """A module of kernels, imported on first use so that small jobs never wait for Numba."""

    def __init__(self, name: str) -> None:
        self._name = name

    @functools.cached_property
    def _module(self) -> Any:
        return importlib.import_module(self._name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)
