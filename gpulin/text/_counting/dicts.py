"""From dicts to entries. Keys and values repeat, so each distinct pair is named only once."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from numbers import Number
from operator import itemgetter
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction import DictVectorizer

from gpulin._arrays import CsrParts

# A run of rows is numbered while it is in the cache. A block bounds what is held as objects.
_RUN_ENTRIES, _BLOCK_ENTRIES = 1 << 12, 1 << 21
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
    values, columns, indptr = _read(
        rows, separator, dtype, lambda names: map(vocabulary.get, names, unknown)
    )
    return _canonical(values, columns, indptr, len(vocabulary))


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
    names, sizes = [], {}
    values: list[Any] = []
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
        DictVectorizer().fit([{key: value}])  # it names the fault
    items = list(value) if isinstance(value, Iterable) else None
    if items is None or not all(isinstance(item, str) for item in items):
        DictVectorizer().fit_transform([{key: items or value}])
    return items or []


class _Numbering:
    """Numbers a stream of items, so that equal ones get equal numbers."""

    def __init__(self) -> None:
        self.distinct = defaultdict[Any, int](itertools.count().__next__)
        self._numbers: list[int] = []

    def extend(self, items: list[Any]) -> None:
        known = self.distinct
        self._numbers += itemgetter(*items)(known) if len(items) > 1 else [known[x] for x in items]

    def numbers(self) -> np.ndarray:
        return np.frombuffer(struct.pack(f"{len(self._numbers)}q", *self._numbers), np.int64)


def _read(rows: Any, separator: str, dtype: np.dtype, columns_of: Columns) -> list[np.ndarray]:
    """Values, columns and `indptr`, in the order in which they came."""
    # A generator may change a row's lists once the next row is asked for.
    run = _RUN_ENTRIES if isinstance(rows, Sized) else 0
    blocks = [_entries(*x, separator, dtype, columns_of) for x in _blocks(each_dict(rows), run)]
    values, columns, lengths = map(np.concatenate, zip(*blocks, strict=True))
    if not len(lengths):
        raise ValueError("Sample sequence X is empty.")
    return [values, columns, np.append(0, lengths.cumsum())]


def _blocks(
    rows: Iterator[Mapping[Any, Any]], run: int
) -> Iterator[tuple[_Numbering, _Numbering, list[int]]]:
    """The keys and the values of some rows, and those rows' lengths."""
    keys, values, lengths, size = _Numbering(), _Numbering(), list[int](), 0
    while True:
        new_keys, new_values, before = list[Any](), list[Any](), len(lengths)
        for row in rows:
            new_keys += row.keys()
            new_values += row.values()
            lengths.append(len(row))
            if len(new_keys) >= run:
                break
        keys.extend(new_keys)
        try:
            values.extend(new_values)
        except TypeError:  # a list cannot be hashed
            values.extend(list(map(_hashable, new_keys, new_values)))
        if (is_done := len(lengths) == before) or (size := size + len(new_keys)) >= _BLOCK_ENTRIES:
            yield keys, values, lengths
            keys, values, lengths, size = _Numbering(), _Numbering(), [], 0
        if is_done:
            return


def _hashable(key: Any, value: Any) -> Any:
    return value if isinstance(value, (str, *_NUMBERS)) else tuple(_strings(key, value))


def _first_uses(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct code first occurs, in order, and the rank among those of every code."""
    if codes.max(initial=0) > 4 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    table = np.full(codes.max(initial=0) + 1, len(codes))
    np.minimum.at(table, codes, np.arange(len(codes)))
    firsts = np.sort(table[table < len(codes)])
    table[codes[firsts]] = np.arange(len(firsts))
    return firsts, table.take(codes)


def _entries(
    keys: _Numbering,
    values: _Numbering,
    lengths: list[int],
    separator: str,
    dtype: np.dtype,
    columns_of: Columns,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    of_key, of_value, indptr = keys.numbers(), values.numbers(), np.cumsum([0, *lengths])
    all_keys, all_values = (np.fromiter(x.distinct, object) for x in (keys, values))
    numeric = {kind: issubclass(kind, _NUMBERS) for kind in set(map(type, all_values))}
    is_number = np.fromiter(map(numeric.__getitem__, map(type, all_values)), bool)
    amounts = np.array(np.where(is_number, all_values, 1).tolist(), dtype).take(of_value)
    # All of a key's numbers are one feature.
    kinds = np.cumsum(~is_number) * ~is_number
    firsts, picks = _first_uses(kinds.take(of_value) * len(all_keys) + of_key)
    pairs = zip(all_keys[of_key[firsts]], all_values[of_value[firsts]], strict=True)
    names, _, sizes = _features(pairs, separator)
    if sizes:
        counts = np.ones(len(firsts), np.intp)
        counts[list(sizes)] = list(sizes.values())
        lasts, counts = counts.cumsum()[picks], counts[picks]
        starts, amounts = np.append(0, counts.cumsum()), amounts.repeat(counts)
        picks, indptr = (lasts - starts[1:]).repeat(counts) + np.arange(starts[-1]), starts[indptr]
    columns = np.fromiter(columns_of(names), np.int32, len(names)).take(picks)
    if len(unknown := np.flatnonzero(columns < 0)):
        amounts, columns = np.delete(amounts, unknown), np.delete(columns, unknown)
        indptr = indptr - unknown.searchsorted(indptr)
    return amounts, columns, np.diff(indptr)


def _canonical(values: Any, columns: Any, indptr: Any, width: int) -> CsrParts:
    X = scipy.sparse.csr_matrix((values, columns, indptr), (len(indptr) - 1, width))
    X.sum_duplicates()
    return CsrParts(X.data, X.indices, X.indptr, X.shape, True)
