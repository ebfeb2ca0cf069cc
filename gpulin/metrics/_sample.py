"""A metric's arguments, checked and on one device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from gpulin._arrays import Array, Place, namespace, to_numpy
from gpulin._validation import warn


class Sample:
    """True values, a model's answers, and weights. A single column counts as a vector."""

    def __init__(self, place: Place, truth: Any, answers: Any, weights: Any, name: str) -> None:
        self.place, self.xp, self._name = place, place.xp, name
        self.truth, self.answers = self._read(truth, "y_true"), self._read(answers, name)
        rows = len(self.truth)
        if len(self.answers) != rows:
            raise ValueError(f"y_true has {rows} rows, but {name} has {len(self.answers)}.")
        self.is_weighted = weights is not None
        self.weights = self.xp.ones(rows)
        if self.is_weighted:
            self.weights = self.numbers(self._read(weights, "sample_weight"), "sample_weight")
            if self.weights.shape != (rows,) or (self.weights < 0).any() or not self.weights.any():
                raise ValueError(f"sample_weight must be {rows} numbers from 0 up, not all zero.")

    def _read(self, values: Any, name: str) -> Array:
        array = self.place.put(values)
        if array.ndim not in (1, 2) or not array.size:
            raise ValueError(
                f"{name} must be a vector or matrix with rows, not of shape {array.shape}."
            )
        if array.dtype.kind == "O" and not isinstance(array.flat[0], str):
            array = self.place.put(array.tolist()) if str not in map(type, array.flat) else array
        if array.dtype.kind == "f" and not self.xp.isfinite(array).all():
            raise ValueError(f"{name} contains NaN or infinity.")
        return array[:, 0] if array.shape[1:] == (1,) else array

    def numbers(self, array: Array, name: str) -> Array:
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
        return array.astype(np.float64, copy=False)

    def scores(self) -> Array:
        return self.numbers(self.answers, self._name)

    def total(self, by_row: Array, normalize: bool = True) -> float:
        total = float((by_row * self.weights).sum())
        return total / float(self.weights.sum()) if normalize else total

    def indicator(self, array: Array, name: str) -> Array:
        if array.shape != self.truth.shape or self.truth.shape != self.answers.shape:
            raise ValueError(
                f"y_true has shape {self.truth.shape}, but {self._name} has {self.answers.shape}."
            )
        if array.dtype.kind not in "biuf" or not ((array == 0) | (array == 1)).all():
            raise ValueError(f"{name} is a matrix, so it must be an indicator of 0 and 1.")
        return array == 1

    def classes(self, *arrays: Array) -> np.ndarray:
        """The sorted labels of all the arrays, on the host."""
        try:
            found = [to_numpy(namespace(array).unique(array)) for array in arrays]
            texts = {isinstance(labels[0], str) for labels in found}
            classes = np.unique(np.concatenate(found)) if len(texts) == 1 else None
        except TypeError:
            classes = None
        if classes is None:
            raise ValueError("The labels mix strings, numbers or missing values. Use one type.")
        if classes.dtype.kind == "f" and (classes != classes.round()).any():
            raise ValueError(
                "The labels are continuous. Pass classes, not scores or probabilities."
            )
        return classes

    def positions(self, array: Array, classes: np.ndarray) -> Array:
        """Each label's position in `classes`, or one past the end if it is not there."""
        xp = namespace(array)
        if isinstance(classes[0], str) != (array.dtype.kind in "OU"):
            raise ValueError(f"labels holds {classes.dtype}, but the data holds {array.dtype}.")
        order = np.argsort(classes)
        known = xp.asarray(classes[order].astype(np.result_type(classes.dtype, array.dtype)))
        array = array.astype(known.dtype, copy=False)
        places = xp.minimum(xp.searchsorted(known, array), len(known) - 1)
        positions = xp.where(known[places] == array, xp.asarray(order)[places], len(known))
        return self.xp.asarray(positions)

    def class_columns(self, labels: Any) -> tuple[np.ndarray, Array]:
        """The sorted classes that the scores' columns stand for, and each row's among them."""
        if self.truth.ndim > 1:
            raise ValueError("y_true must hold one label for each row.")
        classes = self.classes(self.truth) if labels is None else np.sort(given_labels(labels))
        columns = 2 if self.answers.ndim == 1 else self.answers.shape[1]
        if len(classes) != columns:
            source = "y_true" if labels is None else "labels"
            raise ValueError(
                f"{self._name} is for {columns} classes, but {source} has {len(classes)}. "
                "List every class in labels."
            )
        codes = self.positions(self.truth, classes)
        if (codes == columns).any():
            raise ValueError(f"y_true has a class that is not in labels={classes.tolist()}.")
        return classes, codes


@contextmanager
def read_sample(truth: Any, answers: Any, weights: Any, name: str) -> Iterator[Sample]:
    place = Place(answers, truth, weights)
    with place.active():
        yield Sample(place, truth, answers, weights, name)


def given_labels(labels: Any) -> np.ndarray:
    array = to_numpy(labels)
    if array.ndim != 1 or not array.size or len(np.unique(array)) != len(array):
        raise ValueError(f"labels must list distinct classes, not {labels!r}.")
    return array


def warn_undefined(message: str) -> None:
    warn(message, UndefinedMetricWarning)
