"""From a model and a labelled file to a report."""

import os
from typing import Any

import numpy as np

from gpulin._storage.container import replacing
from gpulin._storage.record import ModelRecord, name_of
from gpulin._validation import require, warn
from gpulin._workflow.labels import positive_name
from gpulin._workflow.lists import check_list_path, check_output_path
from gpulin._workflow.mistakes import Mistakes
from gpulin._workflow.options import Evaluation
from gpulin._workflow.reading import PATH, Origins, Reading, listing, read_for
from gpulin._workflow.saved import Answers, load_trained, with_probabilities
from gpulin._workflow.tally import Tally


def evaluate(model: Any, data: Any, **options: Any) -> dict[str, Any]:
    """Score a classifier on a labelled file, as `gpulin evaluate` does.

    The file is read in chunks, in the way that the model's training file was.

    Parameters
    ----------
    model : estimator or path
        A trained classifier or pipeline, or its file.
    data : path
        A table, a file or a folder of documents, vectors, or an svmlight file.
    **options
        The command's flags, by their names: `label_separator=","` for `--label-separator ,`.
        Columns are given by name, or by number from 0. `mistakes`, `plot` and `reliability` name
        files to write.

    Returns
    -------
    dict
        What `--json` prints: `rows`, `accuracy`, and the precision, recall and F1 of each of the
        `classes` with their `macro` and `micro` averages, the `baseline` of always giving the
        commonest class, and `balanced_accuracy`, `top_5_accuracy`, `log_loss`, `roc_auc` and more
        where they apply.
    """
    asked = Evaluation(**options)
    require("data", data, PATH)
    record, data = load_trained(model, asked.max_model_bytes), os.fspath(data)
    if asked.positive is not None:
        name = positive_name(asked.positive, record.names, record.multilabel)
        record = record._replace(positive=name)
    if asked.reliability:
        with_probabilities(record, "--reliability")
    images = {"--plot": asked.plot, "--reliability": asked.reliability}
    figures = {flag: _new_figure(flag, path) for flag, path in images.items() if path}
    inputs = [model if PATH.accepts(model) else None, data, asked.labels]
    check_list_path(asked.mistakes, [*inputs, *images.values()])
    check_output_path(asked.plot, [*inputs, asked.reliability])
    check_output_path(asked.reliability, inputs)
    mistakes = Mistakes(record) if asked.mistakes else None
    tally = count_outcomes(record, data, asked, bool(asked.plot), mistakes)
    if mistakes:
        mistakes.write(asked.mistakes)
    for flag, figure in figures.items():
        (tally.draw if flag == "--plot" else tally.draw_reliability)(figure.subplots())
        with replacing(images[flag]) as file:
            figure.savefig(file, format=_image_format(images[flag]))
    return tally.report()


def count_outcomes(
    record: ModelRecord,
    path: str,
    options: Reading,
    keep_scores: bool = False,
    mistakes: Mistakes | None = None,
) -> Tally:
    if not record.names:
        raise ValueError("evaluate is for classifiers, and this model predicts numbers.")
    tally, origins = Tally(record, keep_scores), Origins()
    for X, y in read_for(record, [path], options, part="test", origins=origins):
        if isinstance(y[0], list) != record.multilabel:
            raise ValueError(f"{path} has several labels a row, but the model predicts one.")
        y = y.tolist() if isinstance(y, np.ndarray) else y
        answers, truth = Answers(record, X), y if record.multilabel else [[name_of(x)] for x in y]
        tally.add(truth, answers, origins.weights)
        if mistakes:
            mistakes.add(X, origins, truth, answers)
    if not tally.rows:
        raise ValueError(f"{path}: no row has a label.")
    if tally.unknown:
        missed = listing(tally.unknown)
        warn(f"{path} has labels that the model never saw, and so misses: {missed}.")
    return tally


def _image_format(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _new_figure(flag: str, path: str) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError(f"{flag} needs Matplotlib. Install gpulin's plot extra.") from None
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    if _image_format(path) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"{flag} needs the name of an image, such as curve.png, not {path}.")
    return figure
