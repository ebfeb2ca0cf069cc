"""How much of a job a device takes at once, and what it keeps between calls."""

import copy
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from gpulin._arrays.devices import output_backend
from gpulin._arrays.host.memory import MIN_CHECKED_BYTES
from gpulin._arrays.intake import Features
from gpulin._arrays.interface import Array, Backend, CsrParts
from gpulin._jit.threads import spans

# What a resident float64 sparse matrix asks for, and a little more.
_MAX_ENTRY_BYTES = 50
# On a CPU, a group's state may take this many bytes or, if that is more, this many for each entry.
_GROUP_BYTES, _GROUP_BYTES_OF_AN_ENTRY = 1 << 27, 16
# On a GPU, the host's arrays for a group may take this many.
_GROUP_BYTES_FOR_A_GPU = 1 << 29
# A run of rows leaves a GPU room for this many times its results: they need work space.
_ARRAYS_IN_A_RUN = 4
# Bytes: too few to ask a device about; a thread's run, which stays in cache; a GPU's.
_SMALL_BYTES, _HOST_RUN_BYTES, _MAX_DEVICE_RUN_BYTES = 1 << 18, 1 << 22, 1 << 30
# Fewer rows would be too few for BLAS, and for a kernel.
_MIN_HOST_RUN = 512

# For each owner: the device, a host snapshot of the array, and its copy on that device.
_copies: "weakref.WeakKeyDictionary[Any, tuple[str, np.ndarray, Array]]"
_copies = weakref.WeakKeyDictionary()


def outputs_at_once(backend: Backend, features: Features, count: int, each: int, least: int) -> int:
    """Of `count` outputs whose state takes `each` bytes: at least `least`, if there is room."""
    (rows, width), itemsize, entries = features.shape, features.dtype.itemsize, features.entries
    if backend.is_host:
        size = max(max(_GROUP_BYTES, _GROUP_BYTES_OF_AN_ENTRY * entries) // each, least)
        if min(size, count) * each < MIN_CHECKED_BYTES:
            return size
        return max(min(size, (backend.free_bytes(0) or 2**62) // (2 * each)), 1)
    # The matrix may take up to half the room, and a group half of the rest.
    matrix = entries * (_MAX_ENTRY_BYTES if isinstance(features.values, CsrParts) else 2 * itemsize)
    with backend.active():
        free = backend.free_bytes(matrix + 2 * count * each) or 0
    size = max(_GROUP_BYTES_FOR_A_GPU // (4 * width * itemsize + 9 * rows), least)
    return max(min(size, (free - min(matrix, free // 2)) // (2 * each)), 1)


def reserve(backend: Backend, whole: int, least: int, blocks: int, purpose: str) -> None:
    """Bytes for a job's state. A GPU does with `least`, and up to `blocks` for blocks of rows."""
    # Holding BLAS's threads would take a twentieth of a tiny fit's time.
    with nullcontext() if backend.is_host else backend.active():
        backend.require_memory(whole if backend.is_host else least, purpose)
        if least < whole and not backend.is_host:
            backend.reserved += min(blocks, (backend.free_bytes(3 * blocks) or 0) // 3)


def with_share(backend: Backend, entries: int, total: int) -> Backend:
    """Matrices on one GPU divide its memory by their entries, or the first would take it all."""
    backend = copy.copy(backend)
    if not backend.is_host:
        wanted = (_MAX_ENTRY_BYTES * entries + backend.reserved) * total / entries
        with backend.active():
            backend.allowance = (backend.free_bytes(wanted) or 0) * entries // total
    return backend


def work_space(backend: Backend, most: int, parts: int) -> int:
    """Up to `most` bytes, within one of so many parts of a GPU's room."""
    return most if backend.is_host else min(most, (backend.free_bytes(parts * most) or 0) // parts)


def csr_on_host(backend: Backend, features: Features) -> CsrParts | None:
    """The rows, if they are CSR and the backend works on them where SciPy can."""
    return features.values if backend.is_host and isinstance(features.values, CsrParts) else None


def map_runs(
    backend: Backend,
    features: Features,
    answer: Callable[[Backend, Features], Array],
    row_bytes: int,
    *,
    is_kept: bool,
) -> Array:
    """`answer` for runs of rows, joined where the features live.

    It makes an array of `row_bytes` for each row. If that `is_kept`, runs would save nothing.
    """
    rows, stays = features.shape[0], backend.is_host or features.gpu is not None
    if stays and (is_kept or rows * row_bytes <= _SMALL_BYTES):
        return answer(backend, features)
    if backend.is_host:
        height = max(_HOST_RUN_BYTES // row_bytes, _MIN_HOST_RUN)
        if rows <= backend.threads * height:
            return answer(backend, features)
        alone, runs = output_backend("cpu", 1), spans(rows, height)
        return np.concatenate(backend.map(lambda x: answer(alone, features.take_run(x)), runs))
    room = work_space(backend, min(rows * row_bytes, _MAX_DEVICE_RUN_BYTES), _ARRAYS_IN_A_RUN)
    runs = spans(rows, max(room // row_bytes, 1))
    answers = (
        answer(backend, x) for x in (map(features.take_run, runs) if runs[1:] else [features])
    )
    parts = list(answers if stays else map(backend.to_host, answers))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def kept_copy(backend: Backend, array: np.ndarray, dtype: np.dtype, owner: Any) -> Array:
    """A GPU keeps it while `owner` lives. None if several columns would take half of its room."""
    if backend.is_host:
        return backend.from_host(array, dtype)
    kept = _copies.get(owner)
    placed = kept and (kept[0], kept[2].dtype) == (backend.name, dtype)
    # Values are compared, because a caller may edit the array in place.
    if kept and placed and np.array_equal(kept[1], array):
        return kept[2]
    del kept
    _copies.pop(owner, None)
    size = array.size * dtype.itemsize
    if array.shape[1] > 1 and size > _SMALL_BYTES and work_space(backend, size, 2) < size:
        return None
    own = backend.from_host(array, dtype)
    backend.finish()  # a later call may come on another stream
    _copies[owner] = (backend.name, array.copy(), own)
    return own
