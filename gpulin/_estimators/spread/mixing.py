"""Iterative parameter mixing (McDonald, Hall and Mann, NAACL 2010).

Every block runs an epoch from the same weights, and the results are averaged by their rows.
"""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpulin._estimators.labels import Labels
from gpulin._estimators.progress import progress_bar
from gpulin._estimators.spread.blocks import Block, Blocks
from gpulin._estimators.spread.survey import for_workers, own_samples, survey_targets

_DEFAULT_EPOCHS = 1000


def fit_by_mixing(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    if model.early_stopping or model.warm_start:
        raise ValueError("With a Dask array, early_stopping and warm_start are not available.")
    blocks = Blocks(X, y, sample_weight)
    whole = survey_targets(model, blocks)
    mixed = for_workers(model, blocks, whole, None)[0].set_params(average=False, verbose=0)
    mixed.random_state = int(model._generator(1).integers(2**31))
    limit, errors = model.max_iter or _DEFAULT_EPOCHS, list[float]()
    idle, averaged, mean = 0, 0, 0.0
    with progress_bar(model.verbose, type(model).__name__, "error", limit) as progress:
        for epoch in range(1, limit + 1):
            rows, *sums = blocks.total(_run_epoch, mixed, whole)
            weights, seen, error, on_gpu, *scale = (total / rows for total in sums)
            _adopt(mixed, weights, whole, float(seen), scale)
            if model.average and epoch * rows >= model.average:
                averaged += 1
                mean = mean + (weights - mean) / averaged
            progress(1, float(error))
            if model.tol is not None and epoch > 1:  # the first error is that of no model
                gain = model.tol * (errors[0] if errors and model._tol_is_relative else 1)
                idle = 0 if error < min(errors, default=np.inf) - gain else idle + 1
                errors.append(error)
            if idle >= model.n_iter_no_change:
                break
    if model.tol is not None and idle < model.n_iter_no_change:
        message = f"{type(model).__name__} had not reached a plateau after {epoch} epochs."
        warnings.warn(f"{message} Raise max_iter, or pass tol=None.", ConvergenceWarning, 3)
    _adopt(model, np.asarray(mean) if averaged else weights, whole, epoch * rows + 1.0, scale)
    model.n_iter_, model.device_ = epoch, "cuda" if on_gpu else "cpu"


def _adopt(model: Any, weights: np.ndarray, whole: Labels, seen: float, scale: list[Any]) -> None:
    model._store(weights, float(model.fit_intercept), whole)
    model.n_features_in_, model.t_ = len(weights) - 1, seen
    model._scale = (scale[0], float(scale[1]), float(scale[2])) if np.ndim(scale[0]) else None
    model._averaged_steps, model._unaveraged_weights = 0, None


def _run_epoch(block: Block, mixed: Any, whole: Labels) -> list[Any]:
    samples, model = own_samples(block, whole, None), copy.copy(mixed)
    rows = int(np.count_nonzero(samples))
    if not rows:
        return [0] * 8
    error = 1 - model.score(block.X, block.y, samples) if hasattr(model, "coef_") else 1.0
    model.random_state += block.index
    model.partial_fit(block.X, block.y, whole.classes, samples)
    weights = model._current_weights(float(model.fit_intercept))
    state = (weights, model.t_, error, model.device_ != "cpu", *(model._scale or (0, 0, 0)))
    return [rows, *(rows * part for part in state)]
