"""What a model got right and wrong, added up over chunks."""

import itertools
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import scipy.sparse

from gpulin._estimators.core.labels import Labels
from gpulin._estimators.selection.scorers import positive_class
from gpulin._storage.record import ModelRecord, name_of
from gpulin._workflow.labels import MANY_CLASSES
from gpulin._workflow.saved import Answers
from gpulin.metrics import ndcg_at_k, precision_at_k, roc_auc_score
from gpulin.metrics._calibration import calibration_error, reliability_sums, top_class
from gpulin.plots._figures import draw_precision_recall, draw_reliability, own_positive

RANKS = (1, 3, 5)
_CONFUSED_PAIRS = 5
_LEAST_PROBABILITY = 1e-15


class Tally:
    """Sums by label, which take no more memory as rows go by. Only curves need each row's score."""

    def __init__(self, record: ModelRecord, keeps_scores: bool) -> None:
        self._names, self._multilabel, self.rows = record.names, record.multilabel, 0
        self._is_binary = len(self._names) == 2 and not record.multilabel
        self._keeps_scores = keeps_scores or self._is_binary
        # The model's classes come first, and then other labels and answers as they are met.
        self._places: dict[str, int] = defaultdict(lambda: len(self._places))
        self._places.update(zip(self._names, itertools.count()))
        self._counts = np.zeros((4, 0))
        """By place: the weight of its hits, answers and rows, and the number of its rows."""
        self._sums, self._confused = defaultdict[str, float](float), Counter[tuple[int, int]]()
        self._kept: list[tuple[np.ndarray, ...]] = []
        self._reliability: Any = None
        fallback, own = getattr(record.final, "fallback", None), own_positive(record.model)
        is_apart = fallback is not None and name_of(fallback) not in self._names
        self._fallback = self._places[name_of(fallback)] if is_apart else None
        self._chosen = record.positive or (None if own is None else name_of(own))

    @property
    def unknown(self) -> list[str]:
        """The labels that the model lacks."""
        pairs = zip(self._places, self._counts[3], strict=True)
        return sorted(name for name, rows in list(pairs)[len(self._names) :] if rows)

    def add(self, truth: list[list[str]], answers: Answers, weights: np.ndarray | None) -> None:
        weights = np.ones(len(truth)) if weights is None else weights
        true, given = self._indicators(truth, answers.names)
        hits, known = true.multiply(given), len(self._names)
        self._counts = np.pad(self._counts, ((0, 0), (0, true.shape[1] - self._counts.shape[1])))
        self._counts += [*(weights @ x for x in (hits, given, true)), true.sum(axis=0)]
        self.rows += len(truth)
        self._sums["weight"] += weights.sum()
        self._sums["accuracy"] += weights @ (np.diff((true != given).indptr) == 0)
        if self._multilabel:
            self._add_ranks(true, answers.best(max(RANKS))[0], weights)
        else:
            self._add_classes(true.indices, given.indices, answers, weights)
        if answers.probabilities is not None:
            self._add_probabilities(answers.probabilities, true[:, :known].toarray(), weights)
        if self._keeps_scores:
            flags = (x[:, :known].toarray() for x in (true, given))
            self._kept.append((answers.scores.reshape(len(truth), -1), *flags, weights))

    def _indicators(self, *sides: list[list[str]]) -> list[Any]:
        parts = []
        for rows in sides:
            places = np.fromiter(map(self._places.__getitem__, itertools.chain(*rows)), np.int32)
            parts.append((np.ones(len(places), bool), places, np.cumsum([0, *map(len, rows)])))
        return [scipy.sparse.csr_array(x, (len(sides[0]), len(self._places))) for x in parts]

    def _add_classes(self, true: Any, given: Any, answers: Answers, weights: np.ndarray) -> None:
        wrong = (true != given) & (given != self._fallback)
        self._confused.update(zip(true[wrong].tolist(), given[wrong].tolist(), strict=True))
        if len(self._names) > max(RANKS):
            is_near = (answers.best(max(RANKS))[0] == true[:, None]).any(axis=1)
            self._sums["top_5_accuracy"] += weights @ is_near
        if (table := answers.probabilities) is not None:
            own = table[np.arange(len(true)), true % table.shape[1]] * (true < table.shape[1])
            own = np.maximum(own, _LEAST_PROBABILITY, dtype=float)
            self._sums["log_loss"] -= weights @ np.log(own)

    def _add_ranks(self, true: Any, best: np.ndarray, weights: np.ndarray) -> None:
        # A model with too few labels fills the last ranks with some that no row has.
        (rows, width), true = true.shape, true.copy()
        true.resize(rows, width + max(RANKS))
        best = np.hstack([best, np.tile(width + np.arange(max(RANKS)), (rows, 1))])
        for name, metric in (("precision", precision_at_k), ("ndcg", ndcg_at_k)):
            for k in RANKS if weights.any() else ():
                mean = metric(true, best, k, sample_weight=weights)
                self._sums[f"{name}_at_{k}"] += weights.sum() * mean

    def _add_probabilities(
        self, given: np.ndarray, present: np.ndarray, weights: np.ndarray
    ) -> None:
        if self._is_binary:
            given, present = given[:, 1], present[:, 1]
        elif not self._multilabel:
            given, present = top_class(given, present)
        before = 0 if self._reliability is None else self._reliability
        self._reliability = before + reliability_sums(given, present, weights)

    def report(self) -> dict[str, Any]:
        every, sums = list(self._places), dict(self._sums)
        if not (total := sums.pop("weight")):
            raise ValueError("Every row has a weight of zero.")
        names = self._names + self.unknown
        counts = self._counts[:, [self._places[name] for name in names]]
        rates, seen, pooled = _rates(counts), counts[1:3].any(axis=0), counts.sum(axis=1)
        report: dict[str, Any] = {"rows": self.rows}
        report |= {name: float(x / total) for name, x in sums.items()}
        report |= {
            "classes": {name: _entry(rates[:, i], counts[3, i]) for i, name in enumerate(names)},
            "macro": _entry(rates[:, seen].sum(axis=1) / max(seen.sum(), 1), pooled[3]),
            "micro": _entry(_rates(pooled), pooled[3]),
        }
        if self._fallback is not None:
            answered = total - self._counts[1, self._fallback]
            hits = counts[0, : len(self._names)].sum()
            report["coverage"] = float(answered / total)
            report["answered_precision"] = float(hits / (answered or 1))
        if self._reliability is not None:
            report["calibration_error"] = calibration_error(self._reliability)
        if self._is_binary and counts[2, :2].all():
            scores, present, _, weights = map(np.concatenate, zip(*self._kept, strict=True))
            rows = present.any(axis=1)
            given = (present[rows, 1], scores[rows, -1])
            report["roc_auc"] = float(roc_auc_score(*given, sample_weight=weights[rows]))
        if len(names) >= MANY_CLASSES:
            report["by_rows"] = _by_rows(counts)
        if not self._multilabel:
            report["balanced_accuracy"] = float(rates[1, counts[2] > 0].mean())
            share = float(counts[2].max() / total)
            report["baseline"] = {"class": names[counts[2].argmax()], "accuracy": share}
            report["confused"] = [
                {"label": every[label], "prediction": every[prediction], "rows": rows}
                for (label, prediction), rows in self._confused.most_common(_CONFUSED_PAIRS)
            ]
        return report

    def _positive(self) -> int:
        codes = np.concatenate([x[1][x[1].any(axis=1), 1] for x in self._kept]).astype(int)
        return positive_class(Labels(np.array(self._names), codes), self._chosen)

    def draw(self, ax: Any) -> None:
        scores, present, predicted, _ = map(np.concatenate, zip(*self._kept, strict=True))
        columns = slice(None)
        if self._is_binary:
            positive = self._positive()
            columns = slice(positive, positive + 1)
            scores = scores if positive else -scores
        names = self._names[columns]
        draw_precision_recall(ax, names, scores, present[:, columns], predicted[:, columns])

    def draw_reliability(self, ax: Any) -> None:
        name, sums = "All labels" if self._multilabel else "Best class", self._reliability
        if self._is_binary:
            positive = self._positive()
            name = self._names[positive]
            sums = sums if positive else np.vstack([sums[0], sums[0] - sums[1:]])[:, ::-1]
        draw_reliability(ax, name, sums)


def _by_rows(counts: np.ndarray) -> dict[str, Any]:
    """Micro averages of the classes that are true of 0 rows, of 1 to 9, of 10 to 99, and so on."""
    digits = np.array([len(str(x)) if x else 0 for x in counts[3].astype(int).tolist()])
    entries = {}
    for length in np.unique(digits)[::-1].tolist():
        own = counts[:, digits == length]
        rows = f"{10 ** (length - 1):,} to {10**length - 1:,} rows" if length else "no row"
        entries[f"{own.shape[1]:,} in {rows}"] = _entry(_rates(own.sum(axis=1)), own[3].sum())
    return entries


def _rates(counts: np.ndarray) -> np.ndarray:
    """Precision, recall and F1, each 0 where it is undefined."""
    hits, predicted, true = counts[:3]
    return hits / np.maximum([predicted, true, (predicted + true) / 2], 1e-300)


def _entry(rates: np.ndarray, support: int) -> dict[str, Any]:
    precision, recall, f1 = rates.tolist()
    return {"precision": precision, "recall": recall, "f1": f1, "support": int(support)}
