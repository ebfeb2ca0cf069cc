"""The labels of the commands' input: their spellings, and whether they can be a model's classes."""

import re
import unicodedata
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer

from gpulin._storage.record import name_of
from gpulin._streaming import Chunks
from gpulin._validation import warn
from gpulin.io._fields import listing
from gpulin.io._labels import are_joined

# With a zero in front, it would be a code.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+][0-9]{1,2})?")
# From this many, a report sums them up.
MANY_CLASSES = 200
_MAX_CLASSES, _MAX_LABELS = 10_000, 1_000_000
_NO_LABEL = ("?", "na", "n/a", "#n/a", "nan", "null")


def distinct_labels(y: Any) -> set[Any]:
    return {label for row in y for label in row} if isinstance(y[0], list) else set(y)


def indicator(rows: list[list[str]], names: list[str]) -> Any:
    """A CSR matrix."""
    binarizer = MultiLabelBinarizer(classes=names, sparse_output=True)
    return binarizer.fit_transform(rows).astype(bool)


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
                warn(f"{name}: labels are respelled: {pairs}{', ...' * (len(changed) > 4)}.")
            said, respell = True, spellings.__getitem__
            if isinstance(y[0], list):
                y = [list(dict.fromkeys(map(respell, row))) for row in y]
            else:
                y = list(map(respell, y))
        yield X, y


def checked_labels(
    chunks: Chunks, name: str, options: Namespace, known: Iterable[str] = ()
) -> Chunks:
    """The same chunks, if their labels and the `known` ones can be a model's classes."""
    names, several = set(known), False
    for X, y in chunks:
        names.update(map(name_of, distinct_labels(y)))
        several = isinstance(y[0], list)
        if len(names) > (most := options.max_classes or (_MAX_LABELS if several else _MAX_CLASSES)):
            raise ValueError(
                f"{name} has at least {len(names):,} distinct labels, above the limit of "
                f"{most:,}. Check --label and --label-separator, or raise "
                "--max-classes."
            )
        yield X, y
    if len(names) < 2:
        raise ValueError(f"{name} needs two classes or more, not {list(names)}.")
    if alike := next((x for x in _groups(sorted(names), _loose_key).values() if len(x) > 1), None):
        warn(f"{name} has labels that look alike, and stay apart: {alike}.")
    if marker := next((x for x in sorted(names) if x.lower() in _NO_LABEL), None):
        warn(f"{name}: {marker!r} is taken as a label. If it marks rows with none, remove those.")
    if not several and options.multilabel is None:
        _note_joined(name, sorted(names))


def _note_joined(name: str, labels: list[str]) -> None:
    for separator in ",|; ":
        verdict = are_joined(labels, separator)
        # Many names of classes share a word.
        if verdict == "clearly" or (verdict and separator != " "):
            example = next(x for x in labels if separator in x)
            warn(
                f"{name}: a label such as {example[:40]!r} is taken as one class. If it is "
                f"several, pass --label-separator {separator!r}."
            )
            return
