"""The ways in which one label can be spelled."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpulin._storage.record import name_of
from gpulin._validation import warn
from gpulin._workflow.reading.rows import Chunks
from gpulin.io._fields import listing

# With a zero in front, it would be a code.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+][0-9]{1,2})?")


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
                warn(f"{name}: labels are respelled: {pairs}{', ...' * (len(changed) > 4)}.")
            said, respell = True, spellings.__getitem__
            if isinstance(y[0], list):
                y = [list(dict.fromkeys(map(respell, row))) for row in y]
            else:
                y = list(map(respell, y))
        yield X, y


def look_alikes(labels: Iterable[str]) -> list[str] | None:
    """The first labels that may be spellings of one."""
    return next((x for x in _groups(sorted(labels), _loose_key).values() if len(x) > 1), None)
