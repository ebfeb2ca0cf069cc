"""Score rows with fitted weights, on the device that suits them."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from gpulin._arrays.checks import unscorable
from gpulin._arrays.devices import choose_backend, output_backend
from gpulin._arrays.intake import Features
from gpulin._arrays.interface import Array, Backend, CsrParts
from gpulin._arrays.unused import narrowed, used_features
from gpulin._jit.threads import spans
from gpulin._scoring.sparse_weights import Product, product_by_feature, product_by_groups

# Multiply-adds, below which setting up threads takes longer than the product.
_MAX_DIRECT_WORK = 1 << 17
# With fewer, a CPU has multiplied an entry in the time that it would take to cross to a GPU.
_MIN_OUTPUTS_FOR_AN_UPLOAD = 32
# A run of host rows leaves room for this many times its scores: for itself, and for work space.
_SCORE_ARRAYS = 4
# Bytes of scores: too few to ask a device about; a thread's run, which stays in cache; a GPU's.
_SMALL_SCORES, _HOST_RUN_BYTES, _MAX_DEVICE_RUN_BYTES = 1 << 18, 1 << 22, 1 << 30
# Fewer rows would be too few for BLAS, and for a kernel.
_MIN_HOST_RUN = 512
# Weights that are taken in groups: the most bytes of one, and how many a GPU must have room for.
_MAX_GROUP_BYTES, _GROUPS_IN_MEMORY = 1 << 26, 8

# For each model: the device, a host snapshot of the weights, and their copy on that device.
_device_weights: "weakref.WeakKeyDictionary[Any, tuple[str, np.ndarray, Array]]"
_device_weights = weakref.WeakKeyDictionary()


def score_rows(
    features: Features,
    owner: Any,
    device: str,
    n_jobs: int | None,
    weights: Any,
    intercept: np.ndarray,
    decide: Callable[[Array], Array] | None = None,
) -> Array:
    """`decide(X @ weights + intercept)`, where `X` lives. `weights` may be a sparse matrix.

    `decide` runs where the product does, on a run of rows at a time, and may overwrite its scores.
    A GPU keeps dense weights while `owner` lives. NaN or infinity anywhere in a row reaches its
    scores, so only they need testing.
    """
    if weights.dtype == np.float64:
        features = features.without_rounding()
    dtype, rows, outputs = features.dtype, features.shape[0], weights.shape[1]
    work, is_dense = features.entries * outputs, isinstance(weights, np.ndarray)
    is_small = max(work, rows * outputs // 64) <= _MAX_DIRECT_WORK
    if is_dense and is_small and features.gpu is None and device in ("auto", "cpu"):
        with np.errstate(all="ignore"):
            scores = _small_product(features.values, weights, dtype)
            scores += intercept
        if not np.isfinite(scores).all():
            raise unscorable()
        return decide(scores) if decide else scores

    work *= outputs >= _MIN_OUTPUTS_FOR_AN_UPLOAD
    backend = choose_backend(device, features, work, n_jobs, scoring=True)

    # A product would convert or copy every weight.
    if backend.is_host and is_dense and (weights.dtype != dtype or not weights.flags.c_contiguous):
        used = used_features(features, outputs)
        if used is not None:
            features, weights = narrowed(features, used), weights[used]

    def answer(backend: Backend, run: Features) -> Array:
        xp, size = backend.xp, run.shape[0] * outputs * dtype.itemsize
        backend.require_memory(size, f"Scoring {run.shape[0]:,} rows at once")
        scores = xp.empty((run.shape[0], outputs), dtype=dtype)
        product(backend, run.values, scores)
        scores += backend.from_host(np.atleast_1d(intercept), dtype)
        if not xp.all(xp.isfinite(scores)):
            raise unscorable()
        return decide(scores) if decide else scores

    with backend.active():
        product, row_bytes = _product(backend, features, weights, owner), outputs * dtype.itemsize
        stays = backend.is_host or features.gpu is not None
        if stays and (not decide or rows * row_bytes <= _SMALL_SCORES):
            return answer(backend, features)
        if backend.is_host:
            height = max(_HOST_RUN_BYTES // row_bytes, _MIN_HOST_RUN)
            if rows <= backend.threads * height:
                return answer(backend, features)
            alone, runs = output_backend("cpu", 1), spans(rows, height)
            return np.concatenate(backend.map(lambda x: answer(alone, features.take_run(x)), runs))
        room = (backend.free_bytes(_SCORE_ARRAYS * rows * row_bytes) or 0) // _SCORE_ARRAYS
        runs = spans(rows, max(min(room, _MAX_DEVICE_RUN_BYTES) // row_bytes, 1))
        taken = map(features.take_run, runs) if runs[1:] else [features]
        answers = (answer(backend, run) for run in taken)
        parts = list(answers if stays else map(backend.to_host, answers))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _product(backend: Backend, features: Features, weights: Any, owner: Any) -> Product:
    dtype, is_dense = features.dtype, isinstance(weights, np.ndarray)
    if is_dense and (placed := _place_weights(backend, weights, dtype, owner)) is not None:
        return lambda backend, values, out: backend.matrix(values, reused=False).product(
            placed, out
        )
    by_output = weights.T if is_dense else weights.T.tocsr()
    if backend.is_host and isinstance(features.values, CsrParts):
        return product_by_feature(by_output, features, owner)
    room = _MAX_GROUP_BYTES
    if not backend.is_host:
        room = min(room, (backend.free_bytes(_GROUPS_IN_MEMORY * room) or 0) // _GROUPS_IN_MEMORY)
    return product_by_groups(by_output, dtype, max(room // (weights.shape[0] * dtype.itemsize), 1))


def _small_product(values: Any, weights: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if not isinstance(values, CsrParts):
        return np.asarray(values, dtype) @ weights.astype(dtype, copy=False)
    # Only the weights that are needed get read, or converted.
    data, picked = values.data.astype(dtype, copy=False), weights[values.indices]
    picked = picked.astype(dtype, copy=False)
    if values.shape[0] == 1:
        return data[None] @ picked
    scores = np.zeros((values.shape[0], weights.shape[1]), dtype)
    filled = np.flatnonzero(np.diff(values.indptr))
    scores[filled] = np.add.reduceat(data[:, None] * picked, values.indptr[filled])
    return scores


def _place_weights(backend: Backend, weights: np.ndarray, dtype: np.dtype, owner: Any) -> Array:
    """None if they would take over half of a GPU's room."""
    if backend.is_host:
        return backend.from_host(weights, dtype)
    kept = _device_weights.get(owner)
    placed = kept and (kept[0], kept[2].dtype) == (backend.name, dtype)
    # Values are compared, because a caller may edit `coef_` in place.
    if kept and placed and np.array_equal(kept[1], weights):
        return kept[2]
    del kept
    _device_weights.pop(owner, None)
    size = weights.size * dtype.itemsize
    if (
        weights.shape[1] > 1
        and size > _SMALL_SCORES
        and 2 * size > (backend.free_bytes(2 * size) or 0)
    ):
        return None
    copy = backend.from_host(weights, dtype)
    backend.finish()  # a later call may come on another stream
    _device_weights[owner] = (backend.name, weights.copy(), copy)
    return copy
