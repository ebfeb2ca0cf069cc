"""Results that are computed where the rows are: predictions, scores and hashed text."""

import copy
from typing import Any

import dask
import dask.array
import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from gpulin._arrays import to_numpy
from gpulin._estimators.spread.blocks import (
    Block,
    Blocks,
    Opaque,
    delayed_chunks,
    frame_header,
    row_chunks,
)
from gpulin._estimators.spread.survey import own_samples
from gpulin._estimators.targets import target_array
from gpulin._estimators.weights import require_weight
from gpulin.metrics import accuracy_score


def answer_lazily(model: Any, method: str, X: Any) -> Any:
    model, X = _with_names_checked(model, X), row_chunks(X)
    width = model.n_features_in_ if np.isnan(X.shape[1]) and hasattr(model, "coef_") else X.shape[1]
    empty = getattr(model, method)(np.zeros((1, width), X.dtype))[:0]  # checks the model and X
    return _mapped(model, method, delayed_chunks(X), X.chunks[0], empty)


def _with_names_checked(model: Any, X: Any) -> Any:
    """Blocks have no column names, so a frame's are checked here, once."""
    if (header := frame_header(X)) is not None:
        validate_data(model, header, reset=False, skip_check_array=True, ensure_2d=False)
    model = copy.copy(model)
    model.__dict__.pop("feature_names_in_", None)
    return model


def transform_partitions(vectorizer: Any, documents: Any) -> Any:
    if getattr(documents, "ndim", 1) != 1:
        raise ValueError("The corpus is a table. Pass its column of text, such as X['text'].")
    # A series optimises its expression and keeps its futures, so that only the text is read.
    documents = documents.optimize() if hasattr(documents, "optimize") else documents
    partitions = delayed_chunks(documents)
    empty = scipy.sparse.csr_matrix(copy.copy(vectorizer).set_params(device="cpu").transform([]))
    return _mapped(vectorizer, "transform", partitions, [np.nan] * len(partitions), empty)


def _mapped(model: Any, method: str, chunks: Any, heights: Any, empty: Any) -> Any:
    # A copy, so that a later fit doesn't change what is already promised.
    shared = dask.delayed(Opaque((getattr(copy.copy(model), method), empty)), traverse=False)
    parts = [
        dask.array.from_delayed(
            dask.delayed(_answer)(shared, index, chunk), (height, *empty.shape[1:]), meta=empty
        )
        for index, (chunk, height) in enumerate(zip(chunks, heights, strict=True))
    ]
    return dask.array.concatenate(parts, allow_unknown_chunksizes=True)


def _answer(shared: Opaque, index: int, chunk: Any) -> Any:
    method, empty = shared.value
    try:
        return empty if getattr(chunk, "shape", (1,))[0] == 0 else method(chunk)
    except ValueError as error:
        raise ValueError(f"In chunk {index}: {error}") from None


def score_blocks(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    (sums,) = Blocks(X, y, sample_weight).total(_own_score_sums, _with_names_checked(model, X))
    require_weight(np.atleast_2d(sums[0]))
    return mean_score(sums, None)


def _own_score_sums(block: Block, model: Any) -> list[np.ndarray]:
    return score_sums(model, block, [own_samples(block, None, None)])


def score_sums(model: Any, block: Block, weightings: list[np.ndarray]) -> list[np.ndarray]:
    """For each weighting of the rows, the sums from which `mean_score` works."""
    predicted = model.predict(block.X)
    if is_classifier(model):
        counts = (
            accuracy_score(block.y, predicted, normalize=False, sample_weight=w) if w.any() else 0.0
            for w in weightings
        )
        return [np.array([w.sum(), right]) for w, right in zip(weightings, counts, strict=True)]
    rows = len(predicted)
    truth = target_array(block.y, rows).reshape(rows, -1)
    errors, shifted = truth - to_numpy(predicted).reshape(rows, -1), truth - model.intercept_
    terms = (np.ones_like(truth), errors**2, shifted, shifted**2)
    return [np.stack([weights @ term for term in terms]) for weights in weightings]


def mean_score(sums: np.ndarray, scoring: str | None) -> float:
    if not sums[0].any():
        return np.nan
    if sums.ndim == 1:
        return float(sums[1] / sums[0])
    errors, mean, square = sums[1:] / sums[0]
    if scoring == "neg_mean_squared_error":
        return -float(errors.mean())
    spread = square - mean * mean
    return float(1 - np.divide(errors, spread, out=1.0 * (errors > 0), where=spread > 0).mean())
