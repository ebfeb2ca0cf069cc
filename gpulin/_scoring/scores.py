"""Score rows with fitted weights, on the device that suits them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulin._arrays import Array, Backend, CsrParts, Features, choose_backend, room, to_csr
from gpulin._arrays.checks import unscorable
from gpulin._arrays.unused import narrowed, used_features
from gpulin._jit.threads import spans
from gpulin._scoring.sparse_weights import (
    MIN_COMPILED_ROWS,
    Product,
    looked_up,
    product_by_feature,
    product_by_groups,
)

# Multiply-adds, below which setting up threads takes longer than the product.
_MAX_DIRECT_WORK = 1 << 17
# Entries, for one output, that SciPy multiplies in a few milliseconds. No kernel loads for fewer.
_MIN_COMPILED_ENTRIES = 1 << 21
# Products that cancel a larger one would leave scores with few of float32's digits.
_LARGE_INTERCEPT = 256
# Float32 leaves log-odds up to this size good to about 0.001, and larger ones to this share.
_MAX_ROUGH_SCORE, _ROUNDING = 2.0**11, 2.0**-16
# Beyond these log-odds, no rounding shows in a probability.
_DECISIVE_LEAD = 20
# With fewer, a float32 copy of the weights costs more than it saves.
_MIN_READS_OF_A_WEIGHT = 8
# Weights that are taken in groups: the most bytes of one, and how many a GPU must have room for.
_MAX_GROUP_BYTES, _GROUPS_IN_MEMORY = 1 << 26, 8


def score_rows(
    features: Features,
    model: Any,
    coef: Any,
    intercept: np.ndarray,
    decide: Callable[[Array], Array] | None = None,
    dtype: Any = None,
    is_close: Callable[[Array, float], Array] | None = None,
) -> Array:
    """`decide(X @ coef.T + intercept)`, where `X` lives. `coef` is (k, d), and may be sparse.

    `decide` runs where the product does, on a run of rows at a time, and may overwrite its scores.
    The `model` gives `device` and `n_jobs`, and copies of its weights are kept while it lives.
    NaN or infinity anywhere in a row reaches its scores, so only they need testing.

    With `is_close(scores, distance)`, a long product may run in the features' own type. If that
    rounds too much, `dtype` is for the rows whose answer lies within the distance of another.
    """
    if dtype is None and coef.dtype == np.float64 and features.dtype != np.float64:
        features = features.without_rounding()
        dtype = coef.dtype if np.abs(intercept).max() > _LARGE_INTERCEPT else None
    values, is_dense = features.values, isinstance(coef, np.ndarray)
    dtype, rows, outputs = dtype or features.dtype, values.shape[0], coef.shape[0]
    work = features.entries * outputs
    is_small = max(work, rows * outputs // 64) <= _MAX_DIRECT_WORK
    is_direct = is_small and features.gpu is None and model.device in ("auto", "cpu")
    if is_direct and (is_dense or isinstance(values, CsrParts)):
        with np.errstate(all="ignore"):
            if is_dense:
                scores = _small_product(values, coef.T, dtype)
            else:
                scores = looked_up(coef, values, model).astype(dtype, copy=False)
            scores += intercept
        if np.count_nonzero(np.isfinite(scores)) < scores.size:  # `all` takes twice as long
            raise unscorable()
        return decide(scores) if decide else scores

    exact = dtype
    if is_close and is_dense and features.entries > _MIN_READS_OF_A_WEIGHT * coef.shape[1]:
        dtype = features.dtype
    backend = choose_backend(model.device, features, work, model.n_jobs, scoring=True)

    # A product would convert or copy every weight.
    is_ready = not is_dense or (coef.dtype == dtype and coef.flags.f_contiguous)
    if room.csr_on_host(backend, features) and not is_ready:
        used = used_features(features, outputs)
        if used is not None:
            features, coef = narrowed(features, used), coef.T[used].T

    def answer(backend: Backend, run: Features) -> Array:
        xp, size = backend.xp, run.shape[0] * outputs * dtype.itemsize
        backend.require_memory(size, f"Scoring {run.shape[0]:,} rows at once")
        scores = xp.empty((run.shape[0], outputs), dtype=dtype)
        product(backend, run.values, scores)
        scores += backend.from_host(np.atleast_1d(intercept), dtype)
        if is_close and dtype != exact:
            scores = _refined(backend, run, scores, coef, intercept, is_close)
        elif not xp.all(xp.isfinite(scores)):
            raise unscorable()
        return decide(scores) if decide else scores

    with backend.active():
        product = _product(backend, features, coef, model, dtype)
        row_bytes = outputs * dtype.itemsize
        return room.map_runs(backend, features, answer, row_bytes, is_kept=not decide)


def _refined(
    backend: Backend, run: Features, scores: Array, coef: Any, intercept: Any, is_close: Any
) -> Array:
    """Float32 scores or, if they are large, float64 ones in which the close rows are done again."""
    xp = backend.xp
    size = float(xp.maximum(scores.max(), -scores.min()))
    if size <= _MAX_ROUGH_SCORE:
        return scores
    rows = np.arange(len(scores))
    if np.isfinite(size):
        rows = rows[backend.to_host(is_close(scores, _DECISIVE_LEAD + _ROUNDING * size))]
    scores = scores.astype(float)
    matrix, weights = backend.matrix(run.values, reused=False), backend.from_host(coef.T, float)
    for part in spans(len(rows), 1 + _MIN_COMPILED_ENTRIES * len(scores) // (run.entries + 1)):
        again = xp.empty((len(rows[part]), len(coef)))
        matrix.take_rows(rows[part]).product(weights, again)
        if not xp.all(xp.isfinite(again)):
            raise unscorable()
        scores[xp.asarray(rows[part])] = again + backend.from_host(intercept, float)
    return scores


def _product(backend: Backend, features: Features, coef: Any, model: Any, dtype: Any) -> Product:
    csr, is_dense = room.csr_on_host(backend, features), isinstance(coef, np.ndarray)
    if csr and not is_dense:
        return product_by_feature(coef, csr, model, dtype)
    if not is_dense or (placed := room.kept_copy(backend, coef.T, dtype, model)) is None:
        size = room.work_space(backend, _MAX_GROUP_BYTES, _GROUPS_IN_MEMORY)
        count = max(size // (coef.shape[1] * dtype.itemsize), 1)
        return product_by_groups(coef if is_dense else coef.tocsr(), dtype, count)

    def by_scipy(_backend: Backend, values: CsrParts, out: Array) -> None:
        parts = (values.data.astype(dtype, copy=False), *values[1:3])
        out[...] = to_csr(parts, values.shape) @ placed

    def by_backend(backend: Backend, values: Any, out: Array) -> None:
        backend.matrix(values, reused=False).product(placed, out)

    # Outputs share a read of each entry, so each adds about a quarter.
    is_long = features.entries * (3 + len(coef)) >= 4 * _MIN_COMPILED_ENTRIES
    return by_scipy if csr and not (is_long and csr.shape[0] >= MIN_COMPILED_ROWS) else by_backend


def _small_product(values: Any, weights: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if not isinstance(values, CsrParts):
        return np.asarray(values, dtype) @ weights.astype(dtype, copy=False)
    # Only the weights that are needed get read, or converted. `take` would copy a strided array.
    is_quick = weights.flags.c_contiguous
    picked = weights.take(values.indices, axis=0) if is_quick else weights[values.indices]
    data, picked = values.data.astype(dtype, copy=False), picked.astype(dtype, copy=False)
    if values.shape[0] == 1:
        return data[None].dot(picked)
    scores = np.zeros((values.shape[0], weights.shape[1]), dtype)
    filled = np.flatnonzero(np.diff(values.indptr))
    scores[filled] = np.add.reduceat(data[:, None] * picked, values.indptr[filled])
    return scores
