"""Precision and nDCG of each row's best labels, added up over chunks."""

from collections import Counter

import numpy as np

from gpulin._workflow.labels import indicator
from gpulin.metrics import ndcg_at_k, precision_at_k

RANKS = (1, 3, 5)
_METRICS = {"precision": precision_at_k, "ndcg": ndcg_at_k}


class Ranks:
    def __init__(self, names: list[str]) -> None:
        self._names, self._rows, self._sums = names, 0, Counter[str]()

    def add(self, truth: list[list[str]], best: np.ndarray) -> None:
        """`best` are places in the names. A label that the model never saw counts as missed."""
        unknown = sorted({label for row in truth for label in row} - set(self._names))
        present = indicator(truth, self._names + unknown)
        # A model with too few labels fills the last ranks with some that no row has.
        rows, width = present.shape
        present.resize(rows, width + max(RANKS))
        best = np.hstack([best, np.tile(width + np.arange(max(RANKS)), (rows, 1))])
        self._rows += rows
        for name, metric in _METRICS.items():
            self._sums.update({f"{name}_at_{k}": rows * metric(present, best, k) for k in RANKS})

    def report(self) -> dict[str, float]:
        return {name: total / self._rows for name, total in self._sums.items()}
