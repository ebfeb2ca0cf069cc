"""Compiling with Numba, and the thread pool. Importing this package does not import Numba."""

import functools
import importlib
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


def read_only(array: np.ndarray) -> np.ndarray:
    """A view, because Numba would compile writable and read-only arguments separately."""
    view = array.view()
    view.flags.writeable = False
    return view


class LazyModule:
    """A module of kernels, imported on first use so that small jobs never wait for Numba."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._name), name)
