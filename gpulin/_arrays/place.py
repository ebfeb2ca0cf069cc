"""Work on labels, weights and other small arrays where they live, before a job has a device."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpulin._arrays.devices import output_backend
from gpulin._arrays.intake import Features, is_half, to_numpy, unwrapped
from gpulin._arrays.interface import Array, Backend

_ON_HOST = nullcontext()


def dense_array(values: Any) -> Array:
    """From any library, dense or sparse: CuPy's if it is on a GPU, and otherwise NumPy's."""
    if isinstance(values, np.ndarray):
        return _native(np.asarray(values))
    found = unwrapped(values)
    if found.gpu is None:
        return _native(to_numpy(found.values))
    with found.device():
        return found.values.toarray() if hasattr(found.values, "toarray") else found.values


def _native(array: np.ndarray) -> np.ndarray:
    """In a type that CuPy has too."""
    if is_half(array.dtype):
        return array.astype(np.float16 if array.dtype.kind == "f" else np.float32, copy=False)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def device_name(array: Array) -> str:
    return "cpu" if isinstance(array, np.ndarray) else f"cuda:{array.device.id}"


def device_of(array: Array) -> AbstractContextManager[Any]:
    """The context in which work on this array must run."""
    if isinstance(array, np.ndarray):
        return _ON_HOST
    return sys.modules["cupy"].cuda.Device(array.device.id)


def backend_of(array: Array) -> Backend:
    return output_backend(device_name(array), 1)


def together(*arrays: Array) -> tuple[Array, ...]:
    """On the GPU of the first that is on one, unless some hold what only the host can."""
    home = next((x for x in arrays if not isinstance(x, np.ndarray)), None)
    if home is None:
        return arrays
    if any(x.dtype.kind not in "biuf" for x in arrays):
        return tuple(map(to_numpy, arrays))
    backend = backend_of(home)
    with backend.active():
        return tuple(x if device_name(x) == backend.name else backend.from_host(x) for x in arrays)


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
        array = _native(to_numpy(array))
        return self.xp.asarray(array) if array.dtype.kind in "biuf" else array
