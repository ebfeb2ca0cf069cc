"""The features of a column of numbers, dates, vectors or text.

An encoder keeps what it has learnt in a dict of plain values, whose keys are part of the format of
model files.
"""

from typing import Any

import numpy as np
import scipy.sparse

from gpulin._tables.blocks import Slot
from gpulin._validation import warn
from gpulin.io._values import Cells

State = dict[str, Any]
MISSING_NAME = "=(missing)"

# In standard deviations. Beyond the first, values are squeezed in under the second.
_LINEAR_RANGE, _FULL_RANGE = 4, 8
# A column is heavy-tailed if one value in a hundred is this many times the median.
_HEAVY_TAIL = 10
# With fewer rows, all may be unlike those of the fit by chance.
MIN_COMPARED_ROWS = 20
_SCALED_BY_ROWS = 100_000
_DAY = 86_400
_CYCLES = {
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "hour": list(map(str, range(24))),
}


class Encoder:
    """Its steps share the values that `read` gives, so that a fit reads a column once."""

    def __init__(self, state: State) -> None:
        self.state = state

    def read(self, *columns: Cells) -> Any:
        raise NotImplementedError

    def fit_encode(self, values: Any) -> list[Any] | None:
        """None if the column cannot tell rows apart."""
        raise NotImplementedError

    def encode(self, values: Any) -> list[Any]:
        """Slots and CSR matrices, to be put side by side."""
        raise NotImplementedError

    def names(self, given: dict[str, str]) -> list[str]:
        """Of the features, with the columns' names as they are `given`."""
        return [f"{given[self.state['name']]}{suffix}" for suffix in self.suffixes()]

    def suffixes(self) -> list[str]:
        """What follows the column's name in the name of each feature."""
        raise NotImplementedError

    def _mark(self, is_missing: np.ndarray) -> list[Any]:
        return [Slot(1, None, is_missing)] if self.state["marks_missing"] else []


class Numbers(Encoder):
    def read(self, *columns: Cells) -> np.ndarray:
        is_second, in_utc = bool(self.state["second_reading"]), not self.state.get("local_time")
        return columns[0].values(self.state["kind"], is_second, in_utc=in_utc)

    def fit_encode(self, values: np.ndarray) -> list[Any] | None:
        present = values[~np.isnan(values)]
        if not len(present):
            return None
        low, high, marks = float(present.min()), float(present.max()), len(present) < len(values)
        if low == high and not marks:
            return None
        # A column that is mostly zero keeps its zeros.
        is_sparse = 2 * int(np.count_nonzero(present)) <= len(present)
        present = present[present != 0] if is_sparse and (low or high) else present
        present = present[:: len(present) // _SCALED_BY_ROWS | 1]
        self.state |= {
            "marks_missing": marks,
            "range": [low, high],
            "log_unit": self._unit(present),
        }
        self.state |= _centre_and_scale(self._compressed(present), is_sparse)
        return self.encode(values)

    def encode(self, values: np.ndarray) -> list[Any]:
        is_missing, state = np.isnan(values), self.state
        self._compare(values, len(values) - int(is_missing.sum()))
        with np.errstate(over="ignore"):
            scaled = self._compressed(values) / state["scale"] - state["centre"] / state["scale"]
        scaled[is_missing] = 0
        far = np.flatnonzero(np.abs(scaled) > _LINEAR_RANGE)
        squeezed = _FULL_RANGE - (_FULL_RANGE - _LINEAR_RANGE) * _LINEAR_RANGE / np.abs(scaled[far])
        scaled[far] = np.sign(scaled[far]) * squeezed
        return [Slot(1, None, scaled.astype(np.float32)), *self._mark(is_missing)]

    def suffixes(self) -> list[str]:
        return ["", *[MISSING_NAME] * self.state["marks_missing"]]

    def _unit(self, present: np.ndarray) -> float | None:
        """For a heavy tail, the size above which values count by their logarithm."""
        sizes = np.abs(present[present != 0])
        if not len(sizes):
            return None
        low, median, high = np.quantile(sizes, [0.05, 0.5, 0.99], method="lower")
        return float(low) if high / _HEAVY_TAIL > median else None

    def _compressed(self, values: np.ndarray) -> np.ndarray:
        if not (unit := self.state["log_unit"]):
            return values
        with np.errstate(over="ignore"):
            return np.arcsinh(np.clip(values / unit, -1e300, 1e300))

    def _compare(self, values: np.ndarray, rows: int) -> None:
        low, high = self.state["range"]
        if len(values) >= MIN_COMPARED_ROWS and not rows and not self.state["marks_missing"]:
            warn(f"In {self.state['name']!r}, every value is missing.")
        outside = np.count_nonzero((values < low) | (values > high))
        if rows >= MIN_COMPARED_ROWS and outside > 0.9 * rows:
            warn(
                f"In {self.state['name']!r}, nearly all values are outside the range of the "
                f"training rows, {low:.6g} to {high:.6g}. Check their unit."
            )


class Dates(Numbers):
    """The time as a number, and its place in each cycle as a category."""

    def fit_encode(self, values: np.ndarray) -> list[Any] | None:
        present = values[~np.isnan(values)]
        self.state["cycles"] = [x for x in _CYCLES if len(present) and np.ptp(_places(x, present))]
        return super().fit_encode(values)

    def encode(self, values: np.ndarray) -> list[Any]:
        seconds, is_present = np.nan_to_num(values), ~np.isnan(values)
        cycles = (
            Slot(len(_CYCLES[x]), _places(x, seconds), is_present) for x in self.state["cycles"]
        )
        return [*super().encode(values), *cycles]

    def suffixes(self) -> list[str]:
        cycles = (f": {name}={x}" for name in self.state["cycles"] for x in _CYCLES[name])
        return [*super().suffixes(), *cycles]

    def _unit(self, present: np.ndarray) -> None:
        return None

    def _compare(self, values: np.ndarray, rows: int) -> None:
        """Later rows have later dates."""


class Vectors(Encoder):
    """An embedding's numbers as they are, since its distances have a meaning."""

    def read(self, *columns: Cells) -> np.ndarray:
        return np.nan_to_num(columns[0].vectors().astype(np.float32), copy=False)

    def fit_encode(self, values: np.ndarray) -> list[Any] | None:
        self.state["size"] = values.shape[1]
        return self.encode(values) if values.size else None

    def encode(self, values: np.ndarray) -> list[Any]:
        name, size = self.state["name"], self.state["size"]
        if values.shape[1] not in (0, size):
            raise ValueError(f"{name!r} has vectors of {values.shape[1]} numbers, and not {size}.")
        return [scipy.sparse.csr_matrix(values if values.size else (len(values), size))]

    def suffixes(self) -> list[str]:
        return [f"[{i}]" for i in range(self.state["size"])]


class Texts(Encoder):
    def read(self, *columns: Cells) -> list[str]:
        return columns[0].documents()

    def fit_encode(self, values: list[str]) -> list[Any] | None:
        if values.count(values[0]) == len(values):
            return None
        self.state["marks_missing"] = "" in values
        try:
            terms = self.state["vectorizer"].fit_transform(values)
        except ValueError as error:
            if "empty vocabulary" in str(error) or "no terms remain" in str(error).lower():
                return None
            raise
        return self._blocks(terms, values)

    def encode(self, values: list[str]) -> list[Any]:
        return self._blocks(self.state["vectorizer"].transform(values), values)

    def suffixes(self) -> list[str]:
        try:
            terms = [f": {term}" for term in self.state["vectorizer"].get_feature_names_out()]
        except AttributeError:
            raise ValueError(f"The features of {self.state['name']!r} have no names.") from None
        return terms + [MISSING_NAME] * self.state["marks_missing"]

    def _blocks(self, terms: Any, values: list[str]) -> list[Any]:
        is_missing = np.array([not text for text in values], bool)
        return [scipy.sparse.csr_matrix(terms, dtype=np.float32), *self._mark(is_missing)]


def _centre_and_scale(values: np.ndarray, is_sparse: bool) -> State:
    """The most extreme values don't count."""
    size = float(np.abs(values).max()) or 1.0
    values = values / size
    low = np.quantile(values, 0.01, method="higher")
    high = np.quantile(values, 0.99, method="lower")
    if len(values) >= MIN_COMPARED_ROWS and low < high:
        values = np.clip(values, low, high)
    # A second division, as the squares of what is left beside a huge value could underflow.
    left = float(np.abs(values).max()) or 1.0
    values, size = values / left, size * left
    centre = 0.0 if is_sparse else float(values.mean())
    scale = float(np.sqrt(np.mean((values - centre) ** 2)))
    return {"centre": centre * size, "scale": scale * size or size}


def _places(cycle: str, seconds: np.ndarray) -> np.ndarray:
    days, rest = np.divmod(np.floor(seconds).astype(np.int64), _DAY)
    if cycle == "month":
        return (days.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12).astype(np.int8)
    return ((days + 3) % 7 if cycle == "weekday" else rest // 3600).astype(np.int8)
