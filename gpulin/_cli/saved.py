"""A trained model as the commands use it: reading files for it, and predicting names."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpulin._arrays import to_numpy
from gpulin._cli.data import Source
from gpulin._storage import load
from gpulin._storage.container import MAX_BYTES
from gpulin._storage.liblinear import load_liblinear, starts_as_liblinear
from gpulin._storage.record import ModelRecord, flat_steps, name_of
from gpulin._streaming import Chunks

CHUNK_ROWS = 10_000
# As a separator, it only makes every row's labels a list.
_NEVER_SPLITS = "\0\0"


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
    return flat_steps(getattr(record.steps[0], "estimator_", record.steps[0]))[0]


def takes_text(record: ModelRecord) -> bool:
    return get_tags(_first_step(record)).input_tags.string


def read_for(record: ModelRecord, path: str, options: Namespace, **reading: Any) -> Chunks:
    """Chunks of a file, read as the model's training file was."""
    source, kept = Source(path, options), record.reader_options or {}
    if not takes_text(record):
        if "zero_based" not in kept and options.zero_based is None:
            message = "Indices are taken to start at 1. If not, pass --zero-based."
            warnings.warn(message, stacklevel=1)
        source.is_svmlight = True
        reading["zero_based"] = kept.get("zero_based", False)
        reading |= {"multilabel": record.multilabel, "n_features": record.steps[0].n_features_in_}
    elif source.is_svmlight:
        raise ValueError(
            f"{source.name} looks like svmlight, but the model takes text. If it is text, pass "
            "--format."
        )
    else:
        separator = _NEVER_SPLITS if record.multilabel else None
        reading["label_separator"] = kept.get("label_separator", separator)
        # A later file need not have the training file's columns.
        columns = kept.keys() & {"text", "label"}
        reading |= {role: kept[role] for role in columns if source.has_column(kept[role])}
    return source.read(**{"chunk_rows": CHUNK_ROWS} | reading)


def predict_names(record: ModelRecord, features: Any) -> list[list[str]]:
    """The names of each row's predicted labels, or of its one class."""
    predicted, names = to_numpy(record.final.predict(features)), record.names
    if record.multilabel:
        return [[names[i] for i in np.flatnonzero(row)] for row in predicted]
    return [[name_of(label)] for label in predicted.tolist()]
