"""The race on a user's own file, with the features that `gpulin train` makes of it."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MultiLabelBinarizer

import gpulin
from bench.options import Options
from bench.quick import has_gpu
from bench.race import HEADER, Race
from bench.report import print_table
from bench.workers import Task, Workers
from gpulin._workflow.reading import Reading, read_for
from gpulin._workflow.saved import load_trained


def features(path: Path) -> tuple[Any, np.ndarray]:
    """The matrix, and class numbers or an indicator matrix."""
    model, _ = gpulin.train(path, C=1, device="cpu")
    ((rows, labels),) = read_for(load_trained(model), [str(path)], Reading(), chunk_rows=2**31 - 1)
    X = model[:-1].transform(rows) if isinstance(model, Pipeline) else rows
    if isinstance(labels[0], list):
        return X, MultiLabelBinarizer().fit_transform(labels)
    return X, np.unique(labels, return_inverse=True)[1]


def run(path: Path, options: Options) -> None:
    try:
        X, y = features(path)
    except (OSError, ValueError) as error:
        sys.exit(f"bench: {error}")
    if options.device == "cuda" and not has_gpu():
        sys.exit("bench: --device cuda needs a GPU.")
    losses = ("hinge", "squared_hinge", "softmax" if y.ndim == 1 and y.max() > 1 else "logistic")

    def rows(workers: Workers) -> Iterator[list[Any]]:
        for loss in losses:
            if options.wants(title := loss.replace("_", " ")):
                task = Task(X, y, loss)
                race = Race(task, workers, options.limit, options.repeats, verbose=options.verbose)
                yield [title, *race.cells(gpu=options.device == "cuda")]

    title = f"{X.shape[0]:,} rows x {X.shape[1]:,} features, to within 0.1% of the optimum"
    with closing(Workers()) as workers:
        print_table(title, HEADER, rows(workers))
