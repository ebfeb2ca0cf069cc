"""A trained model as the commands use it: reading files for it, and predicting names."""

from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpulin._arrays import to_numpy
from gpulin._cli.data import Source
from gpulin._cli.output import Origins
from gpulin._estimators.selection.folds import MAX_SCORES
from gpulin._scoring import top_k
from gpulin._storage import load
from gpulin._storage.container import MAX_BYTES
from gpulin._storage.liblinear import load_liblinear, starts_as_liblinear
from gpulin._storage.record import ModelRecord, flat_steps, layers, name_of
from gpulin._streaming import Chunks
from gpulin._tables import TableVectorizer
from gpulin._validation import warn

CHUNK_ROWS = 10_000


def load_record(path: str, max_bytes: int = MAX_BYTES) -> ModelRecord:
    """From gpulin's format or LIBLINEAR's, whose features start at 1."""
    if starts_as_liblinear(path):
        return ModelRecord(load_liblinear(path, max_bytes=max_bytes), {"zero_based": False})
    return ModelRecord.of(load(path, max_bytes=max_bytes))


def load_trained(path: str, max_bytes: int = MAX_BYTES) -> ModelRecord:
    record = load_record(path, max_bytes)
    final, first = record.final, _first_step(record)
    if not hasattr(final, "predict"):
        raise ValueError(f"{path} holds a {type(final).__name__}, which does not predict.")
    check_is_fitted(final, msg=f"{path} holds a model that was never trained.")
    if get_tags(first).input_tags.dict or getattr(first, "input", "content") != "content":
        raise ValueError(f"{path} takes dicts or files, which only Python can give it.")
    return record


def _first_step(record: ModelRecord) -> Any:
    pipelines = [x for x in layers(record.model) if len(flat_steps(x)) > 1]
    return flat_steps(pipelines[0])[0] if pipelines else layers(record.model)[-1]


def table_step(record: ModelRecord) -> TableVectorizer | None:
    first = _first_step(record)
    return first if isinstance(first, TableVectorizer) else None


def input_kind(record: ModelRecord) -> str:
    if table_step(record):
        return "table"
    return "text" if get_tags(_first_step(record)).input_tags.string else "svmlight"


def read_for(
    record: ModelRecord,
    paths: list[str],
    options: Namespace,
    *,
    labelled: bool = True,
    chunk_rows: int | None = None,
    origins: Origins | None = None,
) -> Chunks:
    """Chunks of files, read as the model's training file was."""
    kind, kept = input_kind(record), record.reader_options or {}
    reading: dict[str, Any] = {}
    if table := table_step(record):
        kept = {"columns": table.feature_names_in_.tolist()} | kept
        reading["needed"] = [name for name, own in table.kinds_.items() if own != "ignore"]
        given = {name: getattr(options, name) for name in ("decimal", "day_first")}
        table.set_params(**{name: value for name, value in given.items() if value is not None})
    source = Source(paths, options, kind, kept, labelled=labelled, origins=origins)
    if kind == "svmlight":
        source.refuse_if_dense(record.names)
        if "zero_based" not in kept and options.zero_based is None:
            warn("Indices are taken to start at 1. If not, pass --zero-based.")
        reading["zero_based"] = kept.get("zero_based", False)
        reading |= {"multilabel": record.multilabel, "n_features": record.steps[0].n_features_in_}
    most = max(MAX_SCORES // max(len(record.names), 1), 1)
    return source.read(chunk_rows or min(CHUNK_ROWS, most), record, **reading)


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


def decision_scores(record: ModelRecord, features: Any) -> np.ndarray:
    """Those under a calibration, if that is the last step. An ensemble's are averaged."""
    if hasattr(record.final, "decision_function"):
        return to_numpy(record.final.decision_function(features))
    members = record.final.calibrated_classifiers_
    return np.mean([to_numpy(x.estimator.decision_function(features)) for x in members], axis=0)


def best_columns(record: ModelRecord, features: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best labels or classes, as places in `names`, and their scores."""
    model = record.final.estimator_ if hasattr(record.final, "thresholds_") else record.final
    method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    scores = by_class(to_numpy(getattr(model, method)(features)))
    return top_k(scores, min(count, scores.shape[1]))


def by_class(scores: np.ndarray) -> np.ndarray:
    """With a column for each class, also where two share one score."""
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def predict_names(record: ModelRecord, features: Any) -> list[list[str]]:
    """The names of each row's predicted labels, or of its one class."""
    predicted, names = to_numpy(record.final.predict(features)), record.names
    if record.multilabel:
        return [[names[i] for i in np.flatnonzero(row)] for row in predicted]
    return [[name_of(label)] for label in predicted.tolist()]
