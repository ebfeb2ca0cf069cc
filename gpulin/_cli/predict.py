"""`gpulin predict`."""

import csv
import re
import sys
from argparse import Namespace
from typing import Any

from gpulin._arrays import to_numpy
from gpulin._cli.saved import input_kind, load_trained, predict_names, read_for
from gpulin._storage.record import ModelRecord

_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")


def run(options: Namespace) -> None:
    record = load_trained(options.path, options.max_model_bytes)
    if options.scores and not record.names:
        raise ValueError("--scores is for classifiers. A regressor's prediction is its score.")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for X, ids in read_for(record, [options.data], options, labelled=False):
        rows = _rows(record, record.transform(X), options.scores)
        if options.id is not None:
            rows = [[_as_text(own.strip()), *row] for own, row in zip(ids, rows, strict=True)]
        for row in rows:
            writer.writerow([] if row == [""] else row)
        sys.stdout.flush()


def _rows(record: ModelRecord, X: Any, with_scores: bool) -> list[list[str]]:
    if not record.names:
        return _numbers(record.final.predict(X))
    separator = _separator(record)
    cells = [[_as_text(separator.join(names))] for names in predict_names(record, X)]
    if not with_scores:
        return cells
    return [a + b for a, b in zip(cells, _numbers(record.final.decision_function(X)), strict=True)]


def _separator(record: ModelRecord) -> str:
    choices, letters = "," if input_kind(record) == "svmlight" else " ,|;", "".join(record.names)
    unused = next((x for x in choices if x not in letters), " | ")
    return (record.reader_options or {}).get("label_separator", unused)


def _numbers(array: Any) -> list[list[str]]:
    table = to_numpy(array).reshape(len(array), -1)
    return [[f"{value:.7g}" for value in row] for row in table.tolist()]


def _as_text(label: str) -> str:
    """On one line, and marked so that a spreadsheet doesn't run it as a formula."""
    label = " ".join(label.splitlines())
    risky = label.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(label)
    return f"'{label}" if risky else label
