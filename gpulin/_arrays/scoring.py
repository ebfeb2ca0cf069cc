"""Score rows with fitted weights, on the device that suits them."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from gpulin._arrays.checks import unscorable
from gpulin._arrays.devices import choose_backend
from gpulin._arrays.intake import Features
from gpulin._arrays.interface import Array, Backend, CsrParts
from gpulin._arrays.unused import narrowed, used_features
from gpulin._jit.threads import spans

# Multiply-adds, below which setting up threads takes longer than the product.
_MAX_DIRECT_WORK = 1 << 17
# With fewer, a CPU has multiplied an entry in the time that it would take to cross to a GPU.
_MIN_OUTPUTS_FOR_AN_UPLOAD = 32
# A run of host rows leaves room for this many times its scores: for itself, and for work space.
_SCORE_ARRAYS = 4

# For each model: the device, a host snapshot of the weights, and their copy on that device.
_device_weights: "weakref.WeakKeyDictionary[Any, tuple[str, np.ndarray, Array]]"
_device_weights = weakref.WeakKeyDictionary()


def score_rows(
    features: Features,
    owner: Any,
    device: str,
    n_jobs: int | None,
    weights: np.ndarray,
    intercept: np.ndarray,
    decide: Callable[[Array], Array] = lambda scores: scores,
) -> Array:
    """`decide(X @ weights + intercept)`, where `X` lives. `decide` runs where the product does.

    A GPU keeps the weights while `owner` lives. NaN or infinity anywhere in a row reaches its
    scores, so only they need testing.
    """
    if weights.dtype == np.float64:
        features = features.without_rounding()
    dtype, rows, outputs = features.dtype, features.shape[0], weights.shape[1]
    work = features.entries * outputs
    if features.gpu is None and device in ("auto", "cpu") and work <= _MAX_DIRECT_WORK:
        with np.errstate(all="ignore"):
            scores = _small_product(features.values, weights, dtype)
            scores += intercept
        if not np.isfinite(scores).all():
            raise unscorable()
        return decide(scores)

    work *= outputs >= _MIN_OUTPUTS_FOR_AN_UPLOAD
    backend = choose_backend(device, features, work, n_jobs, scoring=True)

    # A product would convert or copy every weight.
    if backend.is_host and (weights.dtype != dtype or not weights.flags.c_contiguous):
        used = used_features(features, outputs)
        if used is not None:
            features, weights = narrowed(features, used), weights[used]

    def answer(run: Features) -> Array:
        xp, size = backend.xp, run.shape[0] * outputs * dtype.itemsize
        backend.require_memory(size, f"Scoring {run.shape[0]:,} rows at once")
        placed = _place_weights(backend, weights, dtype, owner)
        scores = xp.empty((run.shape[0], outputs), dtype=dtype)
        backend.matrix(run.values, reused=False).product(placed, scores)
        scores += backend.from_host(np.atleast_1d(intercept), dtype)
        if not xp.all(xp.isfinite(scores)):
            raise unscorable()
        return decide(scores)

    with backend.active():
        if backend.is_host or features.gpu is not None:
            return answer(features)
        row_bytes = _SCORE_ARRAYS * outputs * dtype.itemsize
        height = max((backend.free_bytes(rows * row_bytes) or 0) // row_bytes, 1)
        runs = [backend.to_host(answer(features.take_run(x))) for x in spans(rows, height)]
        return runs[0] if len(runs) == 1 else np.concatenate(runs)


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
    if backend.is_host:
        return backend.from_host(weights, dtype)
    kept = _device_weights.get(owner)
    placed = kept and (kept[0], kept[2].dtype) == (backend.name, dtype)
    # Values are compared, because a caller may edit `coef_` in place.
    if kept and placed and np.array_equal(kept[1], weights):
        return kept[2]
    copy = backend.from_host(weights, dtype)
    backend.finish()  # a later call may come on another stream
    _device_weights[owner] = (backend.name, weights.copy(), copy)
    return copy
