"""A model's answers to the rows of a file, as cells of text."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpulin._arrays import to_numpy
from gpulin._storage.record import ModelRecord
from gpulin._workflow.lists import as_text
from gpulin._workflow.options import Prediction
from gpulin._workflow.reading import input_kind, read_for, table_step
from gpulin._workflow.saved import (
    Answers,
    by_class,
    feature_numbers,
    load_trained,
    with_probabilities,
)
from gpulin.text._explain import Strengths, explain

_REASONS = 5


class Predictor:
    def __init__(self, model: Any, **options: Any) -> None:
        self._options = asked = Prediction(**options)
        self._record = record = load_trained(model, asked.max_model_bytes)
        for name in ("scores", "probabilities", "explain"):
            if getattr(asked, name) and not record.names:
                raise ValueError(
                    f"--{name} is for classifiers. A regressor's prediction is its score."
                )
        if asked.top and not record.names:
            raise ValueError("--top is for classifiers, and this model predicts numbers.")
        self.header: list[str] | None = None
        """The names of the columns, where probabilities need them."""
        if asked.probabilities:
            with_probabilities(record, "--probabilities")
            self.header = list(map(as_text, _header(record, asked)))

    def warm_up(self) -> None:
        """So that the first row does not wait for what is only built or imported on first use."""
        import xopen  # noqa: F401

        if input_kind(self._record) != "svmlight":
            table = table_step(self._record)
            X = {name: [""] for name in table.feature_names_in_} if table else ["warm up"]
            with contextlib.suppress(ValueError):
                _rows(self._record, X, self._options)

    def answers(self, path: str) -> Iterator[list[list[str]]]:
        """For each chunk of the file, a row of cells for each of its rows."""
        for X, ids in read_for(self._record, [path], self._options, labelled=False, part="test"):
            rows = _rows(self._record, X, self._options)
            if self._options.id is not None:
                rows = [[as_text(own.strip()), *row] for own, row in zip(ids, rows, strict=True)]
            yield rows


def _header(record: ModelRecord, options: Prediction) -> list[str]:
    names = record.names
    cells = [] if options.id is None else [options.id if isinstance(options.id, str) else "id"]
    if options.top and not options.explain:
        ranks = range(1, 1 + min(options.top, len(names)))
        kinds = ["probability", "score"] if options.scores else ["probability"]
        return [*cells, "prediction", *(f"{kind} {rank}" for kind in kinds for rank in ranks)]
    cells += ["prediction", *names]
    if options.scores:
        scored = names[1:] if len(names) == 2 and not record.multilabel else names
        cells += [f"score of {name}" for name in scored]
    return [*cells, "for", "against"] if options.explain else cells


def _rows(record: ModelRecord, X: Any, options: Prediction) -> list[list[str]]:
    answers = Answers(record, X)
    features = answers.features
    if not record.names:
        return _numbers(record.final.predict(features))
    if options.top and not options.explain:
        return _best_rows(record, answers, options)
    separator = _separator(record)
    parts = [[[as_text(separator.join(names))] for names in answers.names]]
    if options.probabilities:
        parts.append(_numbers(answers.probabilities))
    if options.scores:
        parts.append(_numbers(answers.scores))
    if options.explain:
        names = dict(zip(record.model.classes_.tolist(), record.names, strict=True))
        count, numbers = options.top or _REASONS, feature_numbers(record)
        found = explain(record.model, X, features, count, against=True, feature_names=numbers)
        parts.append([_reasons(reasons, names) for reasons in found])
    if len(parts) == 1:
        return parts[0]
    return [[cell for part in row for cell in part] for row in zip(*parts, strict=True)]


def _best_rows(record: ModelRecord, answers: Answers, options: Prediction) -> list[list[str]]:
    columns, scores = answers.best(options.top or 1)
    names, separator, parts = record.names, _separator(record), [scores[:, :0]]
    if options.probabilities:
        parts.append(np.take_along_axis(answers.probabilities, columns, axis=1))
    if options.scores and not hasattr(record.final, "coef_"):
        # Thresholds and calibration rank by other numbers than those that `--scores` prints.
        scores = np.take_along_axis(by_class(answers.scores), columns, axis=1)
    numbers = np.hstack([*parts, scores] if options.scores else parts).tolist()
    return [
        [as_text(separator.join(names[x] for x in best)), *(f"{x:.7g}" for x in own)]
        for best, own in zip(columns.tolist(), numbers, strict=True)
    ]


def _reasons(reasons: dict[Any, Strengths], names: dict[Any, str]) -> list[str]:
    """The cells for and against. Each names its class, as an unsure row's answer does not."""
    cells = []
    for side, sign in (("for", 1), ("against", -1)):
        lists = (
            f"{side} {names[label]}: "
            + "; ".join(f"{name} {x:+.3g}" for name, x in own[::sign] if x * sign > 0)
            for label, own in reasons.items()
        )
        cells.append(as_text(" || ".join(lists)).rstrip())
    return cells


def _separator(record: ModelRecord) -> str:
    choices, letters = "," if input_kind(record) == "svmlight" else " ,|;", "".join(record.names)
    unused = next((x for x in choices if x not in letters), " | ")
    return (record.reader_options or {}).get("label_separator", unused)


def _numbers(array: Any) -> list[list[str]]:
    table = to_numpy(array).reshape(len(array), -1)
    return [[f"{value:.7g}" for value in row] for row in table.tolist()]
