"""What labels and scores need when their rows are Dask's chunks. Only then is Dask imported."""

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from gpulin._arrays import (
    Array,
    dense_array,
    device_of,
    is_dask,
    namespace,
    read_features,
    to_numpy,
    together,
)
from gpulin._estimators.core.labels import Labels, distinct_labels, label_array, read_labels
from gpulin._estimators.core.targets import Targets, read_targets, target_array
from gpulin._estimators.core.training_set import Part, TrainingSet
from gpulin._estimators.core.weights import host_weights, read_sample_weight, require_weight
from gpulin._jit import LazyModule
from gpulin.metrics import accuracy_score

if TYPE_CHECKING:
    from gpulin import _dask
else:
    _dask = LazyModule("gpulin._dask")

Method = TypeVar("Method", bound=Callable[..., Any])


def read_chunks(model: Any, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
    """Chunks agree on the classes, or on the units of the targets, before they read their own."""
    shape, chunks = _hold_rows(X, y, sample_weight)
    model.n_features_in_ = shape[1]
    model.__dict__.pop("feature_names_in_", None)
    if (header := _dask.frame_header(X)) is not None:
        validate_data(model, header, skip_check_array=True, ensure_2d=False)
    if is_classifier(model):
        labels = np.concatenate(chunks.total(_some_labels))
        whole: Any = read_labels(labels, len(labels))
    else:
        found = chunks.total(_some_targets)
        offsets = np.median([each.offsets for each in found], axis=0)
        scale = max(x.scale + float(np.abs(x.offsets - offsets).max()) for x in found)
        whole = model._in_units(Targets(found[0].values, offsets, scale, shape[0]))
    return TrainingSet(chunks.map(_read_part, whole), whole, shape)


def copied_to_workers(data: TrainingSet) -> TrainingSet:
    """With all the rows on each worker, if they are Dask's and there is room."""
    copies = getattr(data.parts, "copies", lambda: None)()
    return data._replace(parts=copies[0], copies=copies[1:]) if copies else data


def _hold_rows(X: Any, y: Any, sample_weight: Any) -> Any:
    # NumPy would turn NaN among strings into a label.
    has_text = isinstance(y, list | tuple) and any(isinstance(label, str) for label in y)
    return _dask.hold_rows(X, label_array(y, len(y)) if has_text else y, sample_weight)


def _some_labels(chunk: "_dask.Chunk") -> list[np.ndarray]:
    if hasattr(chunk.y, "tocsr") and chunk.y.shape[1:] > (1,):
        return [to_numpy(chunk.y.tocsr()[:1])]
    values = label_array(chunk.y, chunk.X.shape[0])
    return [to_numpy(values[:1]) if values.ndim == 2 else distinct_labels(values)]


def _some_targets(chunk: "_dask.Chunk") -> list[Targets]:
    targets = read_targets(chunk.y, chunk.X.shape[0])
    with device_of(targets.values):
        return [targets.with_rows(to_numpy(targets.values[:1]).copy())]


def _read_part(chunk: "_dask.Chunk", whole: Any) -> Part:
    targets = whole.read_alike(chunk.y, chunk.X.shape[0])
    return Part.of(read_features(chunk.X), targets, chunk.weights, chunk.index)


def lazy_on_dask(method: Method) -> Method:
    """Make a method of `X` alone give a lazy array for a Dask array."""

    @functools.wraps(method)
    def call(self: Any, X: Any) -> Any:
        if is_dask(X):
            return _lazily(self, X, call)
        return method(self, X)

    return cast(Method, call)


def lazy_top_k(model: Any, X: Any, k: int) -> tuple[Any, Any]:
    """One task for each chunk ranks it, as records of a label and a score."""
    records = _lazily(model, X, functools.partial(_top_records, k))
    return records["label"], records["score"]


def _top_records(k: int, model: Any, X: Any) -> np.ndarray:
    labels, scores = map(to_numpy, model.predict_top_k(X, k))
    records = np.empty(labels.shape, [("label", labels.dtype), ("score", scores.dtype)])
    records["label"], records["score"] = labels, scores
    return records


def _lazily(model: Any, X: Any, method: Callable[[Any, Any], Any]) -> Any:
    answer, X = functools.partial(method, _with_names_checked(model, X)), _dask.row_chunks(X)
    width = getattr(model, "n_features_in_", 1) if np.isnan(X.shape[1]) else X.shape[1]
    empty = answer(np.zeros((1, width), X.dtype))[:0]  # checks the model and X
    return _dask.map_row_chunks(answer, X, empty)


def _with_names_checked(model: Any, X: Any) -> Any:
    """A copy, which a later fit cannot change. Chunks have no column names, so nor has it."""
    if (header := _dask.frame_header(X)) is not None:
        validate_data(model, header, reset=False, skip_check_array=True, ensure_2d=False)
    model = copy.copy(model)
    model.__dict__.pop("feature_names_in_", None)
    return model


def score_chunks(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    sums = _hold_rows(X, y, sample_weight)[1].total(_chunk_sums, _with_names_checked(model, X))
    require_weight(np.atleast_2d(sums[0]))
    return mean_score(sums, None)


def _chunk_sums(chunk: "_dask.Chunk", model: Any) -> np.ndarray:
    if model._multilabel and hasattr(chunk.y, "tocsr"):
        weights = host_weights(chunk.weights, chunk.y.shape[0])
        total = weights.sum()
        return np.array([total, total and total * model.score(chunk.X, chunk.y, weights)])
    predicted = dense_array(model.predict(chunk.X))
    return _score_sums(model, predicted, chunk.y, read_sample_weight(chunk.weights, predicted))


def without_fold(part: Part, fold: int, folds: int) -> Part:
    """A chunk deals its rows to the folds in turn, class by class."""
    turns, labels = np.arange(len(part.samples)), part.targets
    if isinstance(labels, Labels) and not labels.multilabel:
        turns[np.argsort(labels.codes, kind="stable")] = turns.copy()
    return replace(part, samples=part.samples * ((turns + part.index) % folds != fold))


def fold_sums(part: Part, model: Any, fold: int, folds: int) -> tuple[np.ndarray, ...]:
    """For `mean_score`: on the fold's training rows, and on those held out."""
    predicted = to_numpy(model.predict(part.features))
    train = without_fold(part, fold, folds).samples
    return tuple(
        _score_sums(model, predicted, part.targets.values, x) for x in (train, part.samples - train)
    )


def _score_sums(model: Any, predicted: Any, y: Any, weights: Array) -> np.ndarray:
    if is_classifier(model):
        with device_of(weights):
            total = float(weights.sum())
        right = total and accuracy_score(y, predicted, normalize=False, sample_weight=weights)
        return np.array([total, right])
    rows = len(predicted)
    truth, predicted, weights = together(target_array(y, rows), predicted, weights)
    with device_of(truth):
        xp, truth = namespace(truth), truth.reshape(rows, -1)
        errors, shifted = truth - predicted.reshape(rows, -1), truth - xp.asarray(model.intercept_)
        terms = (xp.ones_like(truth), errors**2, shifted, shifted**2)
        return to_numpy(xp.stack([weights @ x for x in terms]))


def mean_score(sums: np.ndarray, scoring: str | None) -> float:
    if not sums[0].any():
        return np.nan
    if sums.ndim == 1:
        return float(sums[1] / sums[0])
    errors, mean, square = sums[1:] / sums[0]
    if scoring == "neg_mean_squared_error":
        return -float(errors.mean())
    variance = square - mean * mean
    return float(1 - np.divide(errors, variance, out=1.0 * (errors > 0), where=variance > 0).mean())
