"""Rows that are features already: arrays of vectors, a table's column of them, and svmlight."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpulin._jit.threads import spans
from gpulin._storage.record import name_of
from gpulin._workflow.reading.options import Reading
from gpulin.io import read_svmlight
from gpulin.io._arrays import ARRAY_FORMATS, read_array
from gpulin.io._cells import as_arrow
from gpulin.io._fields import Request
from gpulin.io._formats import open_source, open_table
from gpulin.io._labels import Written, written_labels
from gpulin.io._roles import Batch, Roles, batches, given_columns, guessed, repeating_column
from gpulin.io._text_file import TextFile
from gpulin.io._values import Cells

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")
_AS_NUMPY_SAVES = re.compile(r"-?\d\.\d{18}e[-+]\d\d")


def array_batches(file: TextFile, labelled: bool, rows: int | None, part: str) -> Iterator[Batch]:
    X: Any = read_array(file, "X", part)
    if X.ndim == 1 and not labelled:  # a single vector
        X = X[None]
    if X.ndim == 3 and X.shape[1] == 1:  # stacked batches of one
        X = X[:, 0]
    if X.ndim != 2 or not (X.dtype.kind in "biuf" or X.dtype.name == "bfloat16"):
        message = f"X has the shape {X.shape} and the type {X.dtype}"
        raise file.error(None, f"{message}, and not a row of numbers for each example.")
    if (y := read_array(file, "y", part) if labelled else None) is None and labelled:
        raise file.error(None, "there is no array y of labels. Pass a file of them as --labels.")
    labels = None if y is None else _of_array(file, y)
    if labels and len(labels.lines) != len(X):
        raise file.error(None, f"there are {len(X):,} rows, but {len(labels.lines):,} labels.")
    for span in spans(len(X), rows or len(X) or 1):
        places = np.arange(span.start, span.stop)
        own = np.require(X[span], X.dtype.newbyteorder("=") if X.dtype.kind != "V" else None, "A")
        yield Batch(file.name, places + 1, own, labels and labels.of_rows(places))


def _of_array(file: TextFile, y: np.ndarray) -> Written:
    """A row with a single 1 among zeros names its class by that position."""
    y = y.astype(np.float32) if y.dtype.name == "bfloat16" else y.astype(y.dtype.newbyteorder("="))
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim != 1 and not (y.ndim == 2 and y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all()):
        raise file.error(None, "y must have a label for each row, or a 0 or 1 for each label.")
    values: Any = y
    if y.ndim == 2:
        values = y.argmax(axis=1) if (y.sum(axis=1) == 1).all() else list(map(np.flatnonzero, y))
    return written_labels(file.name, np.arange(1, len(y) + 1), {"y": as_arrow(values)})


def as_vectors(batch: Batch) -> Batch:
    """Of a table of one column."""
    try:
        X = Cells(batch.X.column_names[0], batch.X[0]).vectors()
    except ValueError as error:
        raise ValueError(f"{batch.name}: {error}") from None
    if (is_missing := np.isnan(X[:, :1]).all(axis=1)).any():
        line = batch.lines[is_missing.argmax()]
        raise ValueError(f"{batch.name}, line {line}: there is no vector.")
    return batch._replace(X=X)


def with_labels_from(path: str, request: Request, found: Iterator[Batch]) -> Iterator[Batch]:
    """The same rows, with the labels that another file has in the same order."""
    labels, start = _read_labels(path, request), 0
    for batch in found:
        rows = start + np.arange(len(batch.lines))
        start += len(rows)
        if start <= len(labels.lines):
            yield batch._replace(labels=labels.of_rows(rows))
    if start != len(labels.lines):
        raise ValueError(f"{path} has {len(labels.lines):,} labels, but there are {start:,} rows.")


def _read_labels(path: str, given: Request) -> Any:
    request = Request(label=given.label, encoding=given.encoding, header=given.header)
    with open_source(path, request) as file:
        if file.binary_format in ARRAY_FORMATS:
            if (y := read_array(file, "y", "train", alone=True)) is None:
                raise file.error(None, "there is no array y of labels.")
            return _of_array(file, y)
        is_array = file.suffix == ".json" and re.match(r"\s*\[\s*+[^{]", file.sample)
        if is_array or not (file.binary or file.suffix in _TABLE_SUFFIXES or request.label):
            text = "".join(block for _, block in file.blocks()).rstrip("\n")
            with file.named_errors():
                lines: Any = json.loads(text) if is_array else text.split("\n")
            is_named = request.matches([str(lines[0]) if lines else ""])[1]
            first = int(bool(request.header or (is_named and lines.count(lines[0]) == 1)))
            if not is_array and all(map(_AS_NUMPY_SAVES.fullmatch, lines[first:])):
                lines[first:] = map(float, lines[first:])
            numbers = np.arange(first, len(lines)) + 1
            return written_labels(path, numbers, {"": as_arrow(lines[first:])})
        table = open_table(file, request)
        likely = [0] if len(table.names) == 1 else repeating_column(table.sample, [])
        label = given_columns(table, "label") or guessed(table, "label", likely)
        (batch,) = batches(table, Roles(label), None)
        return batch.labels


def svmlight_batches(
    file: TextFile, options: Reading, request: Request, reading: dict[str, Any]
) -> Iterator[Batch]:
    """Their labels are read already. What the file settles is left in `reading`."""
    if file.binary_format:
        raise ValueError(f"{file.name} is not in svmlight, the model's format.")
    if not request.labelled and not file.sample.strip():
        return
    found = read_svmlight(file, labelled=request.labelled, max_index=options.max_index, **reading)
    for chunk in found if reading["chunk_rows"] else [found]:
        X, y = chunk
        reading |= {"zero_based": chunk.zero_based, "multilabel": isinstance(y, list)}
        if request.id is not None and (request.id != "qid" or chunk.query_ids is None):
            message = "is in svmlight, whose only groups are qid:N, as --group qid."
            raise ValueError(f"{file.name} {message}")
        groups = () if request.id is None else list(map(str, chunk.query_ids.tolist()))
        y = [list(map(name_of, row)) for row in y] if isinstance(y, list) else y
        yield Batch(file.name, chunk._lines, X, y, groups)


def refuse_if_dense(file: TextFile, labels: list[str]) -> None:
    """Rows of plain numbers would be read as labels with no features."""
    if re.search(r"\d:[-+.\d]", file.sample):
        return
    lines = {line.partition("#")[0].strip().lstrip("+") for line in file.sample.split("\n")}
    if not lines <= {"", *labels}:
        raise ValueError(
            f"{file.name} has no index:value pairs, but the model takes the svmlight format, or "
            "vectors. Write the rows so, or train on a table. If it is svmlight, pass --format."
        )
