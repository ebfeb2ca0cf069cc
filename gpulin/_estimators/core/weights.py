"""Sample and class weights, as one weight for each row, or for each row and label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpulin._arrays import Array, dense_array, device_of, namespace, to_numpy
from gpulin._estimators.core.labels import Labels
from gpulin._validation import NON_NEGATIVE, require


def read_sample_weight(sample_weight: Any, beside: Array) -> Array:
    """A float64 weight for each row of `beside`: where they were given, or else where that is."""
    rows = len(beside)
    if sample_weight is None:
        with device_of(beside):
            return namespace(beside).ones(rows)
    try:
        given = dense_array(sample_weight)
        with device_of(given):
            weights = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weights.ndim == 0:
        with device_of(beside):
            weights = namespace(beside).full(rows, float(to_numpy(weights)))
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    with device_of(weights):
        valid = namespace(weights).isfinite(weights) & (weights >= 0)
        if not valid.all():
            row = int(valid.argmin())
            raise ValueError(
                "sample_weight must be finite and not negative, but row "
                f"{row} has {float(weights[row])}."
            )
    return weights


def host_weights(sample_weight: Any, rows: int) -> np.ndarray:
    return to_numpy(read_sample_weight(sample_weight, np.empty((rows, 0))))


def class_factors(labels: Labels, totals: np.ndarray, class_weight: Any) -> np.ndarray | None:
    """What `class_weight` means for classes with these `Labels.class_totals`, in their shape."""
    if class_weight is None:
        return None
    if labels.multilabel:
        tables = _tables_by_label(class_weight, labels.outputs)
        return np.array([_factors([0, 1], *pair) for pair in zip(totals, tables, strict=True)])
    if isinstance(class_weight, list | tuple):
        raise ValueError("class_weight may be a list only when y is multilabel. Pass one dict.")
    return _factors(labels.classes.tolist(), totals, class_weight)


def row_weights(labels: Any, samples: Array, factors: np.ndarray | None) -> Array:
    """(n, 1), or (n, k) for class weights on multilabel data."""
    if factors is None:
        return samples[:, None]
    xp = namespace(samples)
    placed = xp.asarray(factors)
    if labels.multilabel:
        return samples[:, None] * xp.where(labels.codes, placed[:, 1], placed[:, 0]).copy("C")
    return (samples * placed[labels.codes])[:, None]


def require_weight(weights: Array) -> None:
    if not weights.any(axis=0).all():
        raise ValueError("Every row has a weight of zero. Check sample_weight and class_weight.")


def _tables_by_label(class_weight: Any, count: int) -> Any:
    if isinstance(class_weight, str):
        return [class_weight] * count
    if isinstance(class_weight, Mapping) or len(class_weight) != count:
        raise ValueError(
            f'With multilabel y, class_weight must be "balanced" or a list of {count} dicts, one '
            "for each label, such as {0: 1, 1: 5}."
        )
    return class_weight


def _factors(names: list[Any], totals: np.ndarray, table: Any) -> np.ndarray:
    if isinstance(table, str):
        return totals.sum() / (
            max(np.count_nonzero(totals), 1) * np.where(totals > 0, totals, np.inf)
        )
    known = set(names)
    unknown = [name for name in table if name not in known]
    # A table that covers every class may list more: a training fold can lack a rare one.
    if unknown and any(name not in table for name in names):
        raise ValueError(f"class_weight names {unknown}, but the classes are {names}.")
    for name, weight in table.items():
        require(f"class_weight[{name!r}]", weight, NON_NEGATIVE)
    return np.array([table.get(name, 1.0) for name in names], float)
