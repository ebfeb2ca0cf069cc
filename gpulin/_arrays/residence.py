"""Work on labels, weights and other small arrays where they live, before a job has a device."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpulin._arrays.devices import output_backend
from gpulin._arrays.intake import to_numpy, unwrapped
from gpulin._arrays.interface import Array, Backend

_ON_HOST = nullcontext()


def dense_array(values: Any) -> Array:
    """From any library, dense or sparse: CuPy's if it is on a GPU, and otherwise NumPy's."""
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    found = unwrapped(values)
    if found.gpu is None:
        return to_numpy(found.values)
    with found.device():
        return found.values.toarray() if hasattr(found.values, "toarray") else found.values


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
