"""One home for arrays of any library that are to be compared, such as labels and scores."""

import sys
from typing import Any

import numpy as np

from gpulin._arrays.intake import Features, to_numpy, unwrapped
from gpulin._arrays.interface import Array


class Place:
    """The GPU of the first array that is on one, or else the host."""

    def __init__(self, *arrays: Any) -> None:
        found = [unwrapped(array) for array in arrays]
        gpu = next((each.gpu for each in found if each.gpu is not None), None)
        self._home = Features(None, gpu, any(each.from_torch for each in found))
        self.xp: Any = np if gpu is None else sys.modules["cupy"]
        self.active = self._home.device
        self.hand_back = self._home.in_callers_library

    def put(self, array: Any) -> Array:
        """A dense array here, unless it holds what only the host can, such as strings."""
        array, gpu, _ = unwrapped(array)
        if gpu is not None and gpu == self._home.gpu:
            return array.toarray() if hasattr(array, "toarray") else array
        array = to_numpy(array)
        return self.xp.asarray(array) if array.dtype.kind in "biuf" else array
