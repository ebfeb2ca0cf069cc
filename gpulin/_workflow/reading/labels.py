"""The labels of chunks of rows: each in one spelling, and without the rows that have none."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpulin._estimators.selection.folds import take_rows
from gpulin._storage.record import ModelRecord, name_of
from gpulin._validation import warn
from gpulin._workflow.reading.options import Reading
from gpulin._workflow.reading.rows import Chunks, Origins, joined_rows
from gpulin.io._fields import listing
from gpulin.io._labels import Labels
from gpulin.io._roles import Batch

NO_LABEL = ("?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n")
# With a zero in front, it would be a code.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+][0-9]{1,2})?")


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
    others = [rows for label, rows in counts.items() if label and label.lower() not in NO_LABEL]
    least = min(statistics.median_low(others or [0]), counts.total() / 5)
    return [x for x, rows in counts.items() if x.lower() in NO_LABEL and rows >= least]


def _labelled(batch: Any, classes: list[str]) -> Batch:
    texts = list(map(_text, batch.labels.distinct))
    is_lost = np.array([not x or (x.lower() in NO_LABEL and x not in classes) for x in texts])
    if not (lost := is_lost[batch.labels.codes]).any():
        return batch
    first, rows = int(lost.argmax()), np.flatnonzero(~lost)
    marker = texts[batch.labels.codes[first]]
    place = f"line {batch.lines[first]}" + (f", which has {marker!r}" if marker else "")
    warn(f"{batch.name}: rows with no label are skipped, such as {place}.")
    ids = take_rows(batch.ids, rows) if batch.ids else ()
    weights = None if batch.weights is None else batch.weights[rows]
    labels = batch.labels.of_rows(rows)
    return Batch(batch.name, labels.lines, take_rows(batch.X, rows), labels, ids, weights)


def _text(label: Any) -> str:
    return (label if isinstance(label, str) else " ".join(label)).strip()


def distinct_labels(y: Any) -> set[Any]:
    return {label for row in y for label in row} if isinstance(y[0], list) else set(y)


def _strict_key(label: str) -> str:
    """The same for spellings that cannot mean two things."""
    if _NUMBER.fullmatch(label) and float(label).is_integer():
        return name_of(float(label))
    is_truth = label.lower() in ("true", "false")
    return label.lower() if is_truth else unicodedata.normalize("NFC", label)


def _loose_key(label: str) -> str:
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".,").split())
    if _NUMBER.fullmatch(number := key.replace(",", ".")):
        return name_of(float(number))
    return {"true": "1", "false": "0"}.get(key, key or label)


def _groups(labels: Iterable[str], key: Any) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for label in labels:
        groups.setdefault(key(label), []).append(label)
    return groups


def known_spelling(given: str, names: list[str], flag: str) -> str:
    """The one of the `names` that a flag means."""
    for key in (str, _strict_key, _loose_key):
        if len(found := _groups(names, key).get(key(given.strip()), [])) == 1:
            return found[0]
    raise ValueError(f"{flag} names {given!r}, which is not among {listing(names)}.")


def one_spelling(chunks: Chunks, name: str, known: list[str]) -> Chunks:
    """The same chunks, with each label spelled as the model has it, or as it first came."""
    chosen = {_strict_key(label): label for label in known}
    alike = {key: group[0] for key, group in _groups(known, _loose_key).items() if len(group) == 1}
    spellings, said = {label: label for label in known}, False
    for X, y in chunks:
        labels = set() if isinstance(y, np.ndarray) else distinct_labels(y)
        for label in sorted(labels - spellings.keys(), key=lambda x: (len(x), x)):
            key = _strict_key(label)
            spellings[label] = chosen.setdefault(key, alike.get(_loose_key(label), label))
        if changed := sorted(label for label in labels if spellings[label] != label):
            if not said:
                pairs = ", ".join(f"{x[:30]!r} as {spellings[x][:30]!r}" for x in changed[:4])
                warn(f"{name}: labels are respelled: {pairs}{', ...' if len(changed) > 4 else ''}.")
            said, respell = True, spellings.__getitem__
            if isinstance(y[0], list):
                y = [list(dict.fromkeys(map(respell, row))) for row in y]
            else:
                y = list(map(respell, y))
        yield X, y


def look_alikes(labels: Iterable[str]) -> list[str] | None:
    """The first labels that may be spellings of one."""
    return next((x for x in _groups(sorted(labels), _loose_key).values() if len(x) > 1), None)
