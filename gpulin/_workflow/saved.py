"""A trained model: opening it, and its scores and answers by name."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpulin._arrays import to_numpy
from gpulin._scoring import top_k
from gpulin._storage import load
from gpulin._storage.container import MAX_BYTES
from gpulin._storage.liblinear import load_liblinear, starts_as_liblinear
from gpulin._storage.record import ModelRecord, layers, name_of
from gpulin._workflow.reading import first_step, input_kind


def load_record(path: str, max_bytes: int = MAX_BYTES) -> ModelRecord:
    """From gpulin's format or LIBLINEAR's, whose features start at 1."""
    if starts_as_liblinear(path):
        return ModelRecord(load_liblinear(path, max_bytes=max_bytes), {"zero_based": False})
    return ModelRecord.of(load(path, max_bytes=max_bytes))


def load_trained(model: Any, max_bytes: int = MAX_BYTES) -> ModelRecord:
    """From a file, or from a model in memory."""
    is_path = isinstance(model, str | os.PathLike)
    path = os.fspath(model) if is_path else "The argument"
    record = load_record(path, max_bytes) if is_path else ModelRecord.of(model)
    final, first = record.final, first_step(record)
    if not hasattr(final, "predict"):
        raise ValueError(f"{path} holds a {type(final).__name__}, which does not predict.")
    check_is_fitted(final, msg=f"{path} holds a model that was never trained.")
    if get_tags(first).input_tags.dict or getattr(first, "input", "content") != "content":
        raise ValueError(f"{path} takes dicts or files, which only Python can give it.")
    return record


def column_kinds(table: Any) -> dict[str, str]:
    """Those of a table's vectorizer, with its crosses."""
    crosses = (" & ".join(map(str, own)) for own in getattr(table, "crosses", None) or ())
    return getattr(table, "kinds_", {}) | dict.fromkeys(crosses, "cross")


def feature_numbers(record: ModelRecord) -> range | None:
    """For a model of svmlight's features, their indices in the file."""
    if input_kind(record) != "svmlight" or "zero_based" not in (record.reader_options or {}):
        return None
    first = int(not (record.reader_options or {})["zero_based"])
    return range(first, first + record.model.n_features_in_)


def with_probabilities(record: ModelRecord, flag: str | None = None) -> Any:
    """The last step or, under its thresholds, what has probabilities. A `flag` needs some."""
    found = next((x for x in layers(record.final) if hasattr(x, "predict_proba")), None)
    if found is None and flag:
        advice = "--model logistic" if record.multilabel else "--calibrate"
        raise ValueError(f"{flag} needs a model that has probabilities. Train it with {advice}.")
    return found


class Answers:
    """What a model says of a chunk of rows. Each part is computed if it is asked for, and once."""

    def __init__(self, record: ModelRecord, X: Any) -> None:
        self._record, self._final, self.features = record, record.final, record.transform(X)

    @cached_property
    def names(self) -> list[list[str]]:
        """Of each row's predicted labels, or of its one class."""
        predicted, names = to_numpy(self._final.predict(self.features)), self._record.names
        if self._record.multilabel:
            return [[names[i] for i in np.flatnonzero(row)] for row in predicted]
        return [[name_of(label)] for label in predicted.tolist()]

    @cached_property
    def probabilities(self) -> Any:
        """None if the model has none."""
        model = with_probabilities(self._record)
        return None if model is None else to_numpy(model.predict_proba(self.features))

    @cached_property
    def scores(self) -> np.ndarray:
        """Those under a calibration, if that is the last step. An ensemble's are averaged."""
        members = [x.estimator for x in getattr(self._final, "calibrated_classifiers_", ())]
        models = [self._final] if hasattr(self._final, "decision_function") else members
        if not all(hasattr(x, "decision_function") for x in models or [None]):
            return self.probabilities[:, -1] if len(self._record.names) == 2 else self.probabilities
        return np.mean([to_numpy(x.decision_function(self.features)) for x in models], axis=0)

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best labels or classes, as places in the model's names, and their scores."""
        model = self._final.estimator_ if hasattr(self._final, "thresholds_") else self._final
        method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
        scores = by_class(to_numpy(getattr(model, method)(self.features)))
        return top_k(scores, min(count, scores.shape[1]))


def by_class(scores: np.ndarray) -> np.ndarray:
    """With a column for each class, also where two share one score."""
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
