"""A regressor's targets, which stay on the device where they came."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpulin._arrays import Array, dense_array, device_of, namespace, to_numpy


@dataclass(frozen=True)
class Targets:
    """The solver sees them centred and scaled, which keeps any units within float32's reach."""

    values: Array
    offsets: np.ndarray
    scale: float
    rows: int
    """How many the offsets and the scale were measured on."""

    @property
    def outputs(self) -> int:
        return 1 if self.values.ndim == 1 else self.values.shape[1]

    @property
    def by_row(self) -> Array:
        return self.values

    def with_rows(self, by_row: Array) -> "Targets":
        return replace(self, values=by_row)

    def read_alike(self, y: Any, rows: int) -> "Targets":
        """Other rows' targets, in these units."""
        return self.with_rows(target_array(y, rows))

    def class_totals(self, weights: Array) -> np.ndarray:
        with device_of(weights):
            return to_numpy(weights.sum(keepdims=True))

    def encoded(self) -> Array:
        xp = namespace(self.values)
        centred = self.values.reshape(len(self.values), -1) - xp.asarray(self.offsets)
        return xp.ascontiguousarray(centred / self.scale)

    compact = encoded


def read_targets(y: Any, rows: int) -> Targets:
    """At first the offsets are the medians, and the scale is the most that any differs."""
    values = target_array(y, rows)
    with device_of(values):
        table = values.reshape(rows, -1)
        medians = namespace(table).median(table, axis=0)
        return Targets(values, to_numpy(medians), float(abs(table - medians).max()), rows)


def target_array(y: Any, rows: int) -> Array:
    if y is None:
        raise ValueError("A regressor requires y to be passed, but the target y is None.")
    values = dense_array(y)
    with device_of(values):
        return _checked(values, rows)


def _checked(values: Array, rows: int) -> Array:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold real numbers.")
    try:
        values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers ({error}). For labels, use a classifier.") from None
    if values.ndim not in (1, 2) or len(values) != rows or not values.size:
        raise ValueError(
            f"X has {rows} rows, so y must have shape ({rows},) or ({rows}, n_targets), but it has "
            f"shape {values.shape}."
        )
    finite = namespace(values).isfinite(values).reshape(rows, -1).all(axis=1)
    if not finite.all():
        raise ValueError(
            f"y contains NaN or infinity, in row {int(finite.argmin())}. Drop those rows."
        )
    return values
