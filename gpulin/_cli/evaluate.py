"""`gpulin evaluate`."""

import json
import os
import warnings
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np

from gpulin._arrays import to_numpy
from gpulin._cli.labels import indicator
from gpulin._cli.saved import load_trained, predict_names, read_for
from gpulin._storage.container import replacing
from gpulin._storage.record import ModelRecord, name_of
from gpulin.io._fields import listing
from gpulin.plots._figures import draw_precision_recall


def run(options: Namespace) -> None:
    record = load_trained(options.path, options.max_model_bytes)
    figure = _new_figure(options.plot) if options.plot else None
    tally = count_outcomes(record, options.data, options, keep_scores=figure is not None)
    print(json.dumps(tally.report(), indent=2) if options.json else format_report(tally.report()))
    if figure is not None:
        tally.draw(figure.subplots())
        with replacing(options.plot) as file:
            figure.savefig(file, format=_image_format(options.plot))


def count_outcomes(
    record: ModelRecord, path: str, options: Namespace, *, keep_scores: bool = False
) -> "Tally":
    if not record.names:
        raise ValueError("evaluate is for classifiers, and this model predicts numbers.")
    tally = Tally(record.names)
    for X, y in read_for(record, [path], options):
        if isinstance(y[0], list) != record.multilabel:
            raise ValueError(f"{path} has several labels a row, but the model predicts one.")
        features, truth = record.transform(X), y if record.multilabel else [[name_of(x)] for x in y]
        scores = record.final.decision_function(features) if keep_scores else None
        tally.add(truth, predict_names(record, features), scores)
    if not tally.rows:
        raise ValueError(f"{path}: no row has a label.")
    if unknown := sorted(set(tally.true) - set(record.names)):
        message = f"{path} has labels that the model never saw, and so misses: {listing(unknown)}."
        warnings.warn(message, stacklevel=1)
    return tally


class Tally:
    """Counts by label, which take no more memory as rows go by."""

    def __init__(self, names: list[str]) -> None:
        self._names, self.rows, self._right = names, 0, 0
        self.true, self._predicted, self._hits = Counter[str](), Counter[str](), Counter[str]()
        self._kept: list[tuple[np.ndarray, ...]] = []

    def add(self, truth: list[list[str]], predicted: list[list[str]], scores: Any) -> None:
        sides = [list(map(set, side)) for side in (truth, predicted)]
        for own, given in zip(*sides, strict=True):
            self.rows, self._right = self.rows + 1, self._right + (own == given)
            self.true.update(own)
            self._predicted.update(given)
            self._hits.update(own & given)
        if scores is not None:
            known = set(self._names)
            flags = [indicator([list(row & known) for row in side], self._names) for side in sides]
            self._kept.append((to_numpy(scores).reshape(len(truth), -1), *flags))

    def report(self) -> dict[str, Any]:
        names = list(dict.fromkeys([*self._names, *sorted(self.true)]))
        counts = np.array(
            [[x[name] for name in names] for x in (self._hits, self._predicted, self.true)]
        )
        rates, seen = _rates(counts), counts[1:].any(axis=0)
        return {
            "rows": self.rows,
            "accuracy": self._right / self.rows,
            "classes": {name: _entry(rates[:, i], counts[2, i]) for i, name in enumerate(names)},
            "macro": _entry(rates[:, seen].sum(axis=1) / max(seen.sum(), 1), counts[2].sum()),
            "micro": _entry(_rates(counts.sum(axis=1)), counts[2].sum()),
        }

    def draw(self, ax: Any) -> None:
        scores, present, predicted = map(np.concatenate, zip(*self._kept, strict=True))
        columns = slice(-scores.shape[1], None)
        names = self._names[columns]
        draw_precision_recall(ax, names, scores, present[:, columns], predicted[:, columns])


def _rates(counts: np.ndarray) -> np.ndarray:
    """Precision, recall and F1, each 0 where it is undefined."""
    hits, predicted, true = counts
    return hits / np.maximum([predicted, true, (predicted + true) / 2], 0.5)


def _entry(rates: np.ndarray, support: int) -> dict[str, Any]:
    return dict(
        zip(("precision", "recall", "f1"), rates.tolist(), strict=True), support=int(support)
    )


def format_report(report: dict[str, Any]) -> str:
    rows = [*report["classes"].items(), *((f"{x} average", report[x]) for x in ("macro", "micro"))]
    width = min(max(len(name) for name, _ in rows), 40)
    lines = [f"accuracy {report['accuracy']:.4f} on {report['rows']:,} rows", ""]
    lines.append(f"{'':{width}}  precision  recall      F1     rows")
    for name, entry in rows:
        cells = "{precision:9.4f}  {recall:6.4f}  {f1:6.4f}  {support:7,}".format(**entry)
        lines.append(f"{name:{width}}  {cells}")
    return "\n".join(lines)


def _image_format(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _new_figure(path: str) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError("--plot needs Matplotlib. Install gpulin's plot extra.") from None
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    if _image_format(path) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--plot needs the name of an image, such as curve.png, not {path}.")
    return figure
