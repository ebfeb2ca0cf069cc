"""Batches as chunks of rows and labels, without the rows that have none."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpulin._storage.record import ModelRecord
from gpulin._validation import warn
from gpulin._workflow.reading.options import Reading
from gpulin._workflow.reading.rows import Origins, joined_rows, take_rows
from gpulin.io._labels import Labels
from gpulin.io._roles import Batch

_NO_LABEL = ("?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n")


def with_labels(
    groups: Iterable[list[Any]],
    options: Reading,
    settled: dict[str, Any],
    record: ModelRecord | None,
    origins: Origins,
) -> Iterator[tuple[Any, Any]]:
    """One chunk for each group of batches. How labels are written is added to `settled`."""
    separator, several, multi_hot = options.label_separator, options.multilabel, None
    if record:
        several = record.multilabel if several is None and not separator else several
        separator = separator or (settled.get("label_separator") if several else None)
        multi_hot = settled.get("multi_hot", None if record.multilabel and not settled else False)
    labels, classes = Labels(separator, several, multi_hot), record.names if record else None
    name, has_rows = "", False
    for group in filter(None, groups):
        labels.settle([batch.labels for batch in group])
        found = {"label_separator": labels.separator, "multi_hot": labels.multi_hot}
        settled |= {key: value for key, value in found.items() if value}
        name = group[0].name
        if not labels.several:
            classes = _common_markers(group) if classes is None else classes
            group = [x for x in (_labelled(batch, classes) for batch in group) if len(x.lines)]
        if group:
            origins.note(group)
            y, has_rows = joined_rows([labels.read(batch.labels) for batch in group]), True
            rows = [joined_rows([batch.X for batch in group])]
            group.clear()  # so that the caller can free the rows
            yield rows.pop(), y
    if name and not has_rows:
        raise ValueError(f"{name}: no row has a label.")


def _common_markers(group: list[Any]) -> list[str]:
    """Those of a missing value that are as common as a class, and so are one."""
    counts = Counter[str]()
    for written in (batch.labels for batch in group):
        for label, rows in zip(written.distinct, np.bincount(written.codes).tolist(), strict=True):
            counts[_text(label)] += rows
    others = [rows for label, rows in counts.items() if label and label.lower() not in _NO_LABEL]
    least = min(statistics.median_low(others or [0]), counts.total() / 5)
    return [x for x, rows in counts.items() if x.lower() in _NO_LABEL and rows >= least]


def _labelled(batch: Any, classes: list[str]) -> Batch:
    texts = list(map(_text, batch.labels.distinct))
    is_lost = np.array([not x or (x.lower() in _NO_LABEL and x not in classes) for x in texts])
    if not (lost := is_lost[batch.labels.codes]).any():
        return batch
    first, rows = int(lost.argmax()), np.flatnonzero(~lost)
    marker = texts[batch.labels.codes[first]]
    place = f"line {batch.lines[first]}" + f", which has {marker!r}" * bool(marker)
    warn(f"{batch.name}: rows with no label are skipped, such as {place}.")
    ids, weights = batch.ids and take_rows(batch.ids, rows), batch.weights
    X, labels = take_rows(batch.X, rows), batch.labels.of_rows(rows)
    return Batch(
        batch.name, labels.lines, X, labels, ids, None if weights is None else weights[rows]
    )


def _text(label: Any) -> str:
    return (label if isinstance(label, str) else " ".join(label)).strip()
