"""`gpulin predict`."""

import csv
import re
import sys
from argparse import Namespace
from typing import Any

import gpulin
from gpulin._arrays import to_numpy
from gpulin._cli.saved import SavedModel

_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")


def run_predict(options: Namespace) -> None:
    model = SavedModel(gpulin.load(options.path, max_bytes=options.max_model_bytes), options.path)
    if options.scores and not model.names:
        raise ValueError("--scores is for classifiers. A regressor's prediction is its score.")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for X, _ in model.read(options.data, options, labelled=False):
        for row in _rows(model, X, options.scores):
            writer.writerow([] if row == [""] else row)
        sys.stdout.flush()


def _rows(model: SavedModel, X: Any, with_scores: bool) -> list[list[str]]:
    if not model.names:
        return _numbers(model.final.predict(X))
    predicted = model.predict(X)
    cells = [[_as_text(model.separator.join(x) if model.multilabel else x)] for x in predicted]
    if not with_scores:
        return cells
    return [a + b for a, b in zip(cells, _numbers(model.final.decision_function(X)), strict=True)]


def _numbers(array: Any) -> list[list[str]]:
    table = to_numpy(array).reshape(len(array), -1)
    return [[f"{value:.7g}" for value in row] for row in table.tolist()]


def _as_text(label: str) -> str:
    """On one line, and marked so that a spreadsheet doesn't run it as a formula."""
    label = " ".join(label.splitlines())
    risky = label.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(label)
    return f"'{label}" if risky else label
