"""From dicts to entries. Keys and values repeat, so each distinct pair is named only once."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction import DictVectorizer

from gpulin._arrays import CsrParts

# Rows of measurements repeat nothing. This bounds what is held of them as Python's objects.
_BLOCK_PAIRS = 1 << 17
_NUMBERS = (float, int, np.bool_, type(None), Number)

Columns = Callable[[list[Any]], Iterable[int]]
"""Gives each name's column, or -1."""


def each_dict(rows: Any) -> Iterator[Mapping[Any, Any]]:
    if hasattr(rows, "columns"):
        raise ValueError("X is a data frame. Pass its rows, as X.to_dict('records').")
    many: Any = [rows] if rows is None or isinstance(rows, (str, Mapping)) else rows
    for index, row in enumerate(many):
        if not hasattr(row, "items"):
            raise ValueError(f"Each row must be a dict, but row {index} is {row!r:.40}.")
        yield row


def learn(rows: Any, separator: str, dtype: np.dtype, sort: bool) -> tuple[CsrParts, list[Any]]:
    """The matrix, and its features' names."""
    numbers = defaultdict[Any, int](itertools.count().__next__)
    values, columns, indptr = _read(rows, separator, dtype, lambda x: map(numbers.__getitem__, x))
    if not (names := list(numbers)):
        raise ValueError("Fitting gave an empty vocabulary: no row has a feature.")
    if sort:
        names.sort()
        ranks = np.empty(len(names), np.int32)
        ranks[np.fromiter(map(numbers.__getitem__, names), np.intp)] = np.arange(len(names))
        columns = ranks.take(columns)
    return _canonical(values, columns, indptr, len(names)), names


def look_up(rows: Any, vocabulary: Mapping[Any, int], separator: str, dtype: np.dtype) -> CsrParts:
    row = rows[0] if type(rows) is list and len(rows) == 1 else rows
    if type(row) is dict and (parts := _one_row(row, vocabulary, separator, dtype)):
        return parts
    unknown = itertools.repeat(-1)
    entries = _read(rows, separator, dtype, lambda names: map(vocabulary.get, names, unknown))
    return _canonical(*entries, len(vocabulary))


def _one_row(
    row: dict[Any, Any], vocabulary: Mapping[Any, int], separator: str, dtype: np.dtype
) -> CsrParts | None:
    """With as few calls of NumPy as can be. None if some entries must be added up."""
    names, values, _ = _features(row.items(), separator)
    found = dict(zip(columns := list(map(vocabulary.get, names)), values, strict=True))
    found.pop(None, None)
    if len(found) + columns.count(None) < len(columns):
        return None
    known = sorted(found)  # type: ignore[type-var]
    data, indptr = np.array([found[x] for x in known], dtype), np.array((0, len(known)), np.int32)
    return CsrParts(data, np.array(known, np.int32), indptr, (1, len(vocabulary)), True)


def _features(
    pairs: Iterable[tuple[Any, Any]], separator: str
) -> tuple[list[Any], list[Any], dict[int, int]]:
    """Their names and values, and how many features each pair that holds a collection gave."""
    names, values, sizes = [], [], {}
    for place, (key, value) in enumerate(pairs):
        if isinstance(value, str):
            names.append(f"{key!s}{separator}{value!s}")
            values.append(1)
        elif isinstance(value, _NUMBERS):
            names.append(key)
            values.append(value)
        else:
            items = _strings(key, value)
            names += [f"{key!s}{separator}{item!s}" for item in items]
            values += [1] * len(items)
            sizes[place] = len(items)
    return names, values, sizes


def _strings(key: Any, value: Any) -> list[str]:
    if isinstance(value, Mapping):
        raise TypeError(f"Unsupported value type {type(value)} for {key}: it is a mapping.")
    items = list(value) if isinstance(value, Iterable) else None
    if items is None or not all(isinstance(item, str) for item in items):
        DictVectorizer().fit_transform([{key: items or value}])  # it names the fault
    return items or []


def _read(rows: Any, separator: str, dtype: np.dtype, columns_of: Columns) -> list[np.ndarray]:
    """Values, columns and `indptr`, in the order in which they came."""
    blocks = [_entries(*x, separator, dtype, columns_of) for x in _blocks(each_dict(rows))]
    values, columns, lengths = map(np.concatenate, zip(*blocks, strict=True))
    if not len(lengths):
        raise ValueError("Sample sequence X is empty.")
    return [values, columns, np.append(0, lengths.cumsum())]


def _blocks(rows: Iterator[Mapping[Any, Any]]) -> Iterator[tuple[Any, list[int], list[int]]]:
    """Distinct pairs, the number among them of each pair in some rows, and those rows' ends."""
    while True:
        pairs = defaultdict[Any, int](itertools.count().__next__)
        number_of, numbers, ends = pairs.__getitem__, list[int](), [0]
        for row in rows:
            try:
                numbers += map(number_of, row.items())
            except TypeError:  # a list cannot be hashed
                numbers[ends[-1] :] = map(number_of, _hashable(row))
            ends.append(len(numbers))
            if len(pairs) >= _BLOCK_PAIRS:
                break
        yield pairs, numbers, ends
        if len(pairs) < _BLOCK_PAIRS:
            return


def _hashable(row: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    return [
        (key, value if isinstance(value, (str, *_NUMBERS)) else tuple(_strings(key, value)))
        for key, value in row.items()
    ]


def _entries(
    pairs: Iterable[tuple[Any, Any]],
    numbers: list[int],
    ends: list[int],
    separator: str,
    dtype: np.dtype,
    columns_of: Columns,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    names, values, sizes = _features(pairs, separator)
    picks, indptr = np.fromiter(numbers, np.intp, len(numbers)), np.array(ends)
    if sizes:
        counts = np.ones(len(names) - sum(sizes.values()) + len(sizes), np.intp)
        counts[list(sizes)] = list(sizes.values())
        lasts, counts = counts.cumsum()[picks], counts[picks]
        starts = np.append(0, counts.cumsum())
        picks, indptr = (lasts - starts[1:]).repeat(counts) + np.arange(starts[-1]), starts[indptr]
    columns = np.fromiter(columns_of(names), np.int32, len(names)).take(picks)
    if len(unknown := np.flatnonzero(columns < 0)):
        picks, columns = np.delete(picks, unknown), np.delete(columns, unknown)
        indptr = indptr - unknown.searchsorted(indptr)
    return np.array(values, dtype).take(picks), columns, np.diff(indptr)


def _canonical(values: Any, columns: Any, indptr: Any, width: int) -> CsrParts:
    X = scipy.sparse.csr_matrix((values, columns, indptr), (len(indptr) - 1, width))
    X.sum_duplicates()
    return CsrParts(X.data, X.indices, X.indptr, X.shape, True)
