"""What a model got right and wrong, added up over chunks."""

from collections import Counter
from typing import Any

import numpy as np

from gpulin._estimators.core.labels import Labels
from gpulin._storage.record import ModelRecord, name_of
from gpulin._workflow.labels import MANY_CLASSES, indicator
from gpulin._workflow.ranks import Ranks
from gpulin.metrics._calibration import calibration_error, reliability_sums, top_class
from gpulin.plots._figures import draw_precision_recall, draw_reliability, own_positive

_CONFUSED_PAIRS = 5


class Tally:
    """Counts by label, which take no more memory as rows go by."""

    def __init__(self, record: ModelRecord) -> None:
        self._names, self.rows, self._right = record.names, 0, 0
        self.true, self._predicted, self._hits = Counter[str](), Counter[str](), Counter[str]()
        self._confused = Counter[tuple[str, str]]()
        self._kept: list[tuple[np.ndarray, ...]] = []
        self._reliability: Any = None
        self.ranks = Ranks(self._names)
        self._multilabel, self._is_binary = record.multilabel, len(self._names) == 2
        self._is_binary &= not record.multilabel
        fallback, own = getattr(record.final, "fallback", None), own_positive(record.model)
        is_apart = fallback is not None and name_of(fallback) not in self._names
        self._fallback = name_of(fallback) if is_apart else None
        self._chosen = record.positive or (None if own is None else name_of(own))
        self._positive = int(self._chosen != self._names[0])

    def add(
        self, truth: list[list[str]], predicted: list[list[str]], scores: Any, probabilities: Any
    ) -> None:
        sides = [list(map(set, side)) for side in (truth, predicted)]
        for own, given in zip(*sides, strict=True):
            self.rows, self._right = self.rows + 1, self._right + (own == given)
            self.true.update(own)
            self._predicted.update(given)
            self._hits.update(own & given)
        if not self._multilabel:
            pairs = zip(truth, predicted, strict=True)
            self._confused.update((a, b) for (a,), (b,) in pairs if b not in (a, self._fallback))
        if probabilities is not None:
            self._add_probabilities(probabilities, self._flags(sides[0]))
        if scores is not None:
            self._kept.append((scores.reshape(len(truth), -1), *map(self._flags, sides)))

    def _flags(self, rows: list[set[str]]) -> np.ndarray:
        known = set(self._names)
        return indicator([list(row & known) for row in rows], self._names).toarray()

    def _add_probabilities(self, given: np.ndarray, present: np.ndarray) -> None:
        if self._is_binary:
            given, present = given[:, self._positive], present[:, self._positive]
        elif not self._multilabel:
            given, present = top_class(given, present)
        before = 0 if self._reliability is None else self._reliability
        self._reliability = before + reliability_sums(given, present)

    def report(self) -> dict[str, Any]:
        names = list(dict.fromkeys([*self._names, *sorted(self.true)]))
        counts = np.array(
            [[x[name] for name in names] for x in (self._hits, self._predicted, self.true)]
        )
        rates, seen = _rates(counts), counts[1:].any(axis=0)
        report = {
            "rows": self.rows,
            "accuracy": self._right / self.rows,
            "classes": {name: _entry(rates[:, i], counts[2, i]) for i, name in enumerate(names)},
            "macro": _entry(rates[:, seen].sum(axis=1) / max(seen.sum(), 1), counts[2].sum()),
            "micro": _entry(_rates(counts.sum(axis=1)), counts[2].sum()),
        }
        if self._fallback is not None:
            answered = self.rows - self._predicted[self._fallback]
            right = sum(self._hits[name] for name in self._names)
            report["coverage"] = answered / self.rows
            report["answered_precision"] = right / max(answered, 1)
        if self._reliability is not None:
            report["calibration_error"] = calibration_error(self._reliability)
        if self._multilabel:
            report |= self.ranks.report()
        if len(names) >= MANY_CLASSES:
            report["by_rows"] = _by_rows(counts)
        if not self._multilabel:
            report["confused"] = [
                {"label": label, "prediction": prediction, "rows": rows}
                for (label, prediction), rows in self._confused.most_common(_CONFUSED_PAIRS)
            ]
        return report

    def draw(self, ax: Any) -> None:
        scores, present, predicted = map(np.concatenate, zip(*self._kept, strict=True))
        columns = slice(None)
        if self._is_binary:
            columns = slice(self._positive, self._positive + 1)
            scores = scores if self._positive else -scores
            if self._chosen is None:
                labels = Labels(np.array(self._names), present[:, 1].astype(int))
                labels.warn_if_common(1, "The curve")
        names = self._names[columns]
        draw_precision_recall(ax, names, scores, present[:, columns], predicted[:, columns])

    def draw_reliability(self, ax: Any) -> None:
        name = "All labels" if self._multilabel else "Best class"
        name = self._names[self._positive] if self._is_binary else name
        draw_reliability(ax, name, self._reliability)


def _by_rows(counts: np.ndarray) -> dict[str, Any]:
    """Micro averages of the classes that are true of 0 rows, of 1 to 9, of 10 to 99, and so on."""
    digits, entries = np.array([len(str(x)) if x else 0 for x in counts[2].tolist()]), {}
    for length in np.unique(digits)[::-1].tolist():
        own = counts[:, digits == length]
        rows = f"{10 ** (length - 1):,} to {10**length - 1:,} rows" if length else "no row"
        entries[f"{own.shape[1]:,} in {rows}"] = _entry(_rates(own.sum(axis=1)), own[2].sum())
    return entries


def _rates(counts: np.ndarray) -> np.ndarray:
    """Precision, recall and F1, each 0 where it is undefined."""
    hits, predicted, true = counts
    return hits / np.maximum([predicted, true, (predicted + true) / 2], 0.5)


def _entry(rates: np.ndarray, support: int) -> dict[str, Any]:
    return dict(
        zip(("precision", "recall", "f1"), rates.tolist(), strict=True), support=int(support)
    )
