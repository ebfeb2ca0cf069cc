"""The wrong answers that a model was surest of."""

import heapq
from typing import Any

import numpy as np

from gpulin._storage.record import ModelRecord
from gpulin._workflow.lists import Listing
from gpulin._workflow.reading import Origins, input_cells
from gpulin._workflow.saved import Answers, with_probabilities

_MOST = 1000


class Mistakes:
    """It keeps only the surest, so that memory does not grow with the rows."""

    def __init__(self, record: ModelRecord) -> None:
        self._columns = {name: column for column, name in enumerate(record.names)}
        self._multilabel = record.multilabel
        self._are_probabilities = with_probabilities(record) is not None
        self._kept: list[list[Any]] = []
        self._header = ["file", "line", "label", "prediction"]
        self._header.append("probability" if self._are_probabilities else "lead")
        self._inputs: list[str] = []

    def add(self, X: Any, origins: Origins, truth: list[list[str]], answers: Answers) -> None:
        scores = answers.probabilities if self._are_probabilities else answers.scores
        self._inputs = list(input_cells(X, 0))
        for row, (own, given) in enumerate(zip(truth, answers.names, strict=True)):
            wrong = set(own) ^ set(given) if self._multilabel else set(given) - set(own)
            # Neither abstaining nor missing an unknown label is a sure answer.
            if columns := [self._columns[name] for name in wrong if name in self._columns]:
                cells = [" ".join(own), " ".join(given), self._sureness(scores[row], columns)]
                self._kept.append([*origins.places[row], *cells, *input_cells(X, row).values()])
        self._kept = heapq.nlargest(_MOST, self._kept, key=lambda cells: cells[4])

    def _sureness(self, scores: np.ndarray, wrong: list[int]) -> float:
        if self._multilabel:
            middle = 0.5 if self._are_probabilities else 0.0
            return float(middle + np.abs(scores[wrong] - middle).max())
        if self._are_probabilities:
            return float(scores[wrong[0]])
        if not scores.ndim:
            return float(abs(scores))
        return float(scores[wrong[0]] - np.delete(scores, wrong[0]).max())

    def write(self, path: str) -> None:
        Listing(self._header + self._inputs, self._kept).write(path)
