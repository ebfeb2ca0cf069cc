"""From a model and a labelled file to a report."""

import os
from typing import Any

from gpulin._arrays import to_numpy
from gpulin._storage.container import replacing
from gpulin._storage.record import ModelRecord, name_of
from gpulin._validation import require, warn
from gpulin._workflow.labels import positive_name
from gpulin._workflow.lists import check_report_path
from gpulin._workflow.mistakes import Mistakes
from gpulin._workflow.options import Evaluation
from gpulin._workflow.ranks import RANKS
from gpulin._workflow.reading import PATH, Reading, listing, read_for
from gpulin._workflow.saved import (
    best_columns,
    decision_scores,
    load_trained,
    predict_names,
    with_probabilities,
)
from gpulin._workflow.tally import Tally


def evaluate(model: Any, data: Any, **options: Any) -> dict[str, Any]:
    """Score a classifier on a labelled file, as `gpulin evaluate` does.

    The file is read in chunks, in the way that the model's training file was.

    Parameters
    ----------
    model : estimator or path
        A trained classifier or pipeline, or its file.
    data : path
        A table, a file or a folder of documents, or an svmlight file.
    **options
        The command's flags, by their names: `label_separator=","` for `--label-separator ,`.
        Columns are given by name, or by number from 0. `mistakes`, `plot` and `reliability` name
        files to write.

    Returns
    -------
    dict
        What `--json` prints: `rows`, `accuracy`, and the precision, recall and F1 of each of the
        `classes` with their `macro` and `micro` averages, and more as the model allows.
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
    check_report_path(asked.mistakes, [*inputs, *images.values()])
    if asked.plot and asked.plot == asked.reliability:
        raise ValueError("--plot and --reliability need a file each.")
    mistakes, has_probabilities = None, with_probabilities(record) is not None
    if asked.mistakes:
        mistakes = Mistakes(
            record.names, multilabel=record.multilabel, are_probabilities=has_probabilities
        )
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
    tally, source = Tally(record), with_probabilities(record)
    for X, y in read_for(
        record, [path], options, part="test", origins=mistakes.origins if mistakes else None
    ):
        if isinstance(y[0], list) != record.multilabel:
            raise ValueError(f"{path} has several labels a row, but the model predicts one.")
        features, truth = record.transform(X), y if record.multilabel else [[name_of(x)] for x in y]
        predicted = predict_names(record, features)
        probabilities = None if source is None else to_numpy(source.predict_proba(features))
        scores = decision_scores(record, features) if keep_scores or mistakes else None
        tally.add(truth, predicted, scores if keep_scores else None, probabilities)
        if record.multilabel:
            tally.ranks.add(truth, best_columns(record, features, max(RANKS))[0])
        if mistakes and scores is not None:
            mistakes.add(X, truth, predicted, scores if probabilities is None else probabilities)
    if not tally.rows:
        raise ValueError(f"{path}: no row has a label.")
    if unknown := sorted(set(tally.true) - set(record.names)):
        message = f"{path} has labels that the model never saw, and so misses: {listing(unknown)}."
        warn(message)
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
