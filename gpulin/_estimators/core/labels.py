"""Labels of any type, as classes and targets of +1 and -1 for each output.

Arrays with a row for each sample stay on the device where they came. Classes are on the host,
and so is a sparse indicator matrix.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from gpulin import _validation as rules
from gpulin._arrays import (
    Array,
    Ops,
    backend_of,
    dense_array,
    device_of,
    namespace,
    sparse_columns,
    to_numpy,
)
from gpulin._arrays.host.memory import require_host_memory
from gpulin._solvers import OneHot

_POS_LABEL = rules.option("pos_label", flag="positive")
COLUMN_VECTOR = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."


@dataclass(frozen=True)
class Labels:
    classes: np.ndarray
    by_row: Any
    """The `codes`, or the same indicator matrix as SciPy's CSC."""

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.by_row, "nnz")

    @functools.cached_property
    def codes(self) -> Array:
        """(n,) positions in `classes`, or an (n, k) boolean indicator matrix."""
        if not self.is_sparse:
            return self.by_row
        rows, count = self.by_row.shape
        # Whoever needs it whole also holds a float for each cell.
        purpose = f"This job on {rows:,} rows x {count:,} labels"
        require_host_memory(8 * math.prod(self.by_row.shape), purpose, _IN_GROUPS)
        return self.by_row.toarray(order="C")

    @property
    def multilabel(self) -> bool:
        return self.by_row.ndim == 2

    def of_labels(self, labels: slice) -> "Labels":
        """Some columns of an indicator matrix."""
        return Labels(self.classes[labels], self.by_row[:, labels])

    @property
    def outputs(self) -> int:
        return 1 if len(self.classes) == 2 and not self.multilabel else len(self.classes)

    @property
    def values(self) -> np.ndarray:
        """On the host."""
        codes = to_numpy(self.codes)
        return codes.astype(np.int64) if self.multilabel else self.classes[codes]

    def with_rows(self, by_row: Array) -> "Labels":
        return replace(self, by_row=by_row)

    def positive(self, pos_label: Any) -> int:
        """The position of the class that matters, of two."""
        names = self.classes.tolist()
        if pos_label is None:
            return 1
        if self.outputs > 1:
            raise ValueError(
                f"{_POS_LABEL} is for two classes, with one to a row, but there are {len(names)} "
                f"{'labels' if self.multilabel else 'classes'}."
            )
        if np.ndim(pos_label) or pos_label not in names:
            raise ValueError(f"{_POS_LABEL} must be one of the classes {names}, not {pos_label!r}.")
        return names.index(pos_label)

    def read_alike(self, y: Any, rows: int) -> "Labels":
        """Other rows' labels, under these classes."""
        return read_labels(y, rows, self.classes)

    def class_totals(self, weights: Array) -> np.ndarray:
        """Each class's weight or, as (k, 2), that of the rows without each label, and with it."""
        if not isinstance(weights, np.ndarray):
            return self._totals_on_gpu(weights)
        if not self.multilabel:
            return np.bincount(self.codes, weights, len(self.classes))
        if self.is_sparse:
            # A difference of sums would leave a speck where every row with a weight has the label.
            present, counts = weights @ self.by_row, (weights > 0).astype(float) @ self.by_row
            absent = np.maximum(weights.sum() - present, 0) * (counts < np.count_nonzero(weights))
            return np.column_stack([absent, present])
        return np.column_stack(
            [np.einsum("i,ij->j", weights, x) for x in (~self.codes, self.codes)]
        )

    def _totals_on_gpu(self, weights: Array) -> np.ndarray:
        """CuPy's `bincount` adds in no fixed order, so a fit's bits would not repeat."""
        backend, count = backend_of(weights), len(self.classes)
        with backend.active():
            xp = backend.xp
            grid = xp.broadcast_to(weights[:, None], (len(weights), count))
            sums = xp.empty((2, count))
            if self.multilabel:
                backend.apply(_split_weights, grid, self.codes, 1.0, sums=sums)
                return backend.to_host(sums).T
            codes, own = self.codes.astype(float)[:, None], xp.arange(count, dtype=float)[None]
            backend.apply(_split_weights, grid, codes, own, sums=sums)
            return backend.to_host(sums[1])

    def compact(self) -> Array | OneHot:
        """`encoded`, without making an array of rows x classes."""
        if self.multilabel or self.outputs == 1:
            return 2 * self.codes.astype(np.int8, order="C").reshape(len(self.codes), -1) - 1
        return OneHot(self.codes, np.arange(self.outputs))

    def encoded(self) -> Array:
        """(n, outputs) in int8: +1 where the row has the output's class or label, and else -1."""
        targets = self.compact()
        return targets.encoded() if isinstance(targets, OneHot) else targets


def _split_weights(ops: Ops, weights: Array, codes: Array, own: Array) -> tuple[Array, Array]:
    others = ops.where((codes < own) | (codes > own), weights, 0.0)
    return others, weights - others


def read_labels(y: Any, rows: int, classes: Any = None) -> Labels:
    """`classes` fixes the classes in advance, for `partial_fit`."""
    if (matrix := sparse_columns(y)) is not None:
        _check_shape(matrix.shape, rows)
        return _read_indicator(matrix, classes)
    values = label_array(y, rows)
    with device_of(values):
        return (_read_indicator if values.ndim == 2 else _read_vector)(values, classes)


def extended_classes(classes: np.ndarray, multilabel: bool, y: Any, rows: int) -> np.ndarray:
    """Those of a model, and any others that `y` has."""
    values = label_array(y, rows)
    if multilabel or values.ndim == 2:
        is_wider = multilabel and values.ndim == 2 and values.shape[1] > len(classes)
        return np.arange(values.shape[1]) if is_wider else classes
    found = distinct_labels(values)
    _check_objects(np.append(classes.astype(object), found.astype(object)))
    new = [label for label in found.tolist() if label not in classes.tolist()]
    return np.union1d(classes, np.array(new, found.dtype)) if new else classes


def _read_vector(values: Array, classes: Any) -> Labels:
    xp = namespace(values)
    known = found = distinct_labels(values if classes is None else to_numpy(classes))
    if len(known) < 2:
        raise ValueError(
            f"Training needs two classes or more, but there is only one class: {known.tolist()}."
            + ("" if classes is None else " List every class in `classes`.")
        )
    if classes is not None:
        found = distinct_labels(values)
        unknown = set(found.tolist()) - set(known.tolist())
        if unknown:
            raise ValueError(
                f"y has labels that are not among the classes {known.tolist()}: "
                f"{sorted(unknown)[:5]}. For partial_fit, list every class in the first call, or "
                "pass extend=True."
            )
    if len(found) <= 2:
        codes = (values != found[0]).astype(np.intp)
    elif values.dtype.kind == "O":  # a search would compare objects several times a row
        places = {label: place for place, label in enumerate(found.tolist())}
        codes = np.fromiter(map(places.__getitem__, values.tolist()), np.intp, len(values))
    else:
        codes = xp.searchsorted(xp.asarray(found), values)
    if len(found) < len(known):
        codes = xp.asarray(np.searchsorted(known, found))[codes]
    return Labels(known, codes)


def row_count(values: Any) -> int:
    """Of an array of any library, dense or sparse, or of a sequence."""
    if hasattr(values, "shape"):
        return values.shape[0]
    return len(values if hasattr(values, "__len__") else np.asarray(values))


def label_array(y: Any, rows: int) -> Array:
    """A vector of labels or an indicator matrix, with the right number of rows."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    try:
        values = dense_array(y)
    except ValueError:
        raise ValueError(_AS_INDICATOR) from None
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        _check_objects(np.array(y, dtype=object).ravel())  # NumPy turns None and 1 into strings
    _check_shape(values.shape, rows)
    if values.ndim == 2 and values.shape[1] == 1:
        rules.warn(COLUMN_VECTOR, DataConversionWarning)
        return values[:, 0]
    return values


def _check_shape(shape: tuple[int, ...], rows: int) -> None:
    if len(shape) not in (1, 2) or shape[0] != rows or 0 in shape:
        raise ValueError(
            f"X has {rows} rows, so y must have shape ({rows},) or ({rows}, n_labels), but it has "
            f"shape {shape}."
        )


_IN_GROUPS = "LinearSVC, LogisticRegression and RidgeClassifier need far less, on their own."
_AS_INDICATOR = (
    "For several labels a row, y must be an indicator matrix of 0 and 1, with a column for each "
    "label; sklearn.preprocessing.MultiLabelBinarizer makes one."
)


def _read_indicator(values: Array, classes: Any) -> Labels:
    present, cells = values == 1, values.data if hasattr(values, "nnz") else values
    if values.dtype.kind not in "biufO" or not ((cells == 1) | (cells == 0)).all():
        raise ValueError(f"Unknown label type: y is a matrix with other values. {_AS_INDICATOR}")
    columns = np.arange(values.shape[1])
    if classes is not None and not np.array_equal(to_numpy(classes), columns):
        raise ValueError(
            f"y is an indicator matrix of {len(columns)} labels, so the classes must be the "
            f"numbers 0 to {len(columns) - 1}, not {to_numpy(classes).tolist()}."
        )
    return Labels(columns, present)


def distinct_labels(values: Array) -> np.ndarray:
    kind = values.dtype.kind
    if kind == "O":
        return np.array(sorted(_check_objects(values)), dtype=object)
    if kind == "c":
        raise ValueError("Complex data not supported: labels must be integers or strings.")
    xp = namespace(values)
    is_countable = xp is np and kind == "i" and values.ndim == 1 and len(values)
    if is_countable and 0 <= values.min() <= values.max() < len(values):
        return np.bincount(values).nonzero()[0].astype(values.dtype)  # quicker than `unique`
    with device_of(values):
        distinct = xp.unique(values)
        if kind in "fmM" and not xp.isfinite(distinct).all():
            row = int(xp.argmin(xp.isfinite(values)))
            raise ValueError(f"y contains NaN or infinity, in row {row}. Drop or label those rows.")
        if kind == "f" and (distinct != xp.rint(distinct)).any():
            raise ValueError(_CONTINUOUS)
    return to_numpy(distinct)


_CONTINUOUS = (
    "Unknown label type: continuous. A classifier needs discrete labels, such as integers or "
    "strings, but y has fractions."
)


def _check_objects(values: np.ndarray) -> set[Any]:
    try:
        distinct = set(values.tolist())
    except TypeError:
        raise ValueError(f"Unknown label type: y holds collections. {_AS_INDICATOR}") from None
    for label in distinct:
        is_float = isinstance(label, float | np.floating)
        if label is None or type(label).__name__ == "NAType" or (is_float and label != label):
            raise ValueError(f"y contains a missing label ({label}). Drop or label those rows.")
        if isinstance(label, tuple | frozenset):
            raise ValueError(f"Unknown label type: y holds collections. {_AS_INDICATOR}")
        if is_float and not float(label).is_integer():
            raise ValueError(_CONTINUOUS)
    try:
        sorted(distinct)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in distinct}))
        raise ValueError(f"Unknown label type: y mixes {kinds}. Use one type.") from None
    return distinct
