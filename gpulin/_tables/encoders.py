"""The features of one column, for each kind of column.

An encoder keeps what it has learnt in a dict of plain values, whose keys are part of the format of
model files.
"""

from typing import Any

import numpy as np
import scipy.sparse

from gpulin._tables.cells import Cells, category_key
from gpulin._validation import warn

State = dict[str, Any]
MISSING_NAME = "=(missing)"

# In standard deviations. Beyond the first, values are squeezed in under the second.
_LINEAR_RANGE, _FULL_RANGE = 4, 8
# A column is heavy-tailed if one value in a hundred is this many times the median.
_HEAVY_TAIL = 10
# With fewer rows, all may be unlike those of the fit by chance.
_MIN_COMPARED_ROWS = 20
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

    def read(self, cells: Cells) -> Any:
        raise NotImplementedError

    def fit_encode(self, values: Any) -> list[Any] | None:
        """None if the column cannot tell rows apart."""
        raise NotImplementedError

    def encode(self, values: Any) -> list[Any]:
        """CSR matrices, to be put side by side."""
        raise NotImplementedError

    def suffixes(self) -> list[str]:
        """What follows the column's name in the name of each feature."""
        raise NotImplementedError

    def _mark(self, is_missing: np.ndarray) -> list[Any]:
        return [_one_column(is_missing)] if self.state["marks_missing"] else []


class Numbers(Encoder):
    def read(self, cells: Cells) -> np.ndarray:
        return cells.values(self.state["kind"], bool(self.state["second_reading"]))

    def fit_encode(self, values: np.ndarray) -> list[Any] | None:
        present = values[~np.isnan(values)]
        if not len(present) or (len(present) == len(values) and present.min() == present.max()):
            return None
        self.state |= {"marks_missing": len(present) < len(values), "log_unit": self._unit(present)}
        self.state["range"] = [float(present.min()), float(present.max())]
        self.state |= _centre_and_scale(self._compressed(present))
        return self.encode(values)

    def encode(self, values: np.ndarray) -> list[Any]:
        is_missing, state = np.isnan(values), self.state
        self._compare(values, len(values) - int(is_missing.sum()))
        with np.errstate(over="ignore"):
            scaled = self._compressed(values) / state["scale"] - state["centre"] / state["scale"]
        scaled = np.nan_to_num(scaled, copy=False)
        far = np.flatnonzero(np.abs(scaled) > _LINEAR_RANGE)
        squeezed = _FULL_RANGE - (_FULL_RANGE - _LINEAR_RANGE) * _LINEAR_RANGE / np.abs(scaled[far])
        scaled[far] = np.sign(scaled[far]) * squeezed
        return [_one_column(scaled), *self._mark(is_missing)]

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
        if len(values) >= _MIN_COMPARED_ROWS and not rows and not self.state["marks_missing"]:
            warn(f"In {self.state['name']!r}, every value is missing.")
        outside = np.count_nonzero((values < low) | (values > high))
        if rows >= _MIN_COMPARED_ROWS and outside > 0.9 * rows:
            warn(
                f"In {self.state['name']!r}, nearly all values are outside the range of the "
                f"training rows, {low:.6g} to {high:.6g}. Check their unit."
            )


class Dates(Numbers):
    """The time as a number, and its place in each cycle as a category."""

    def fit_encode(self, values: np.ndarray) -> list[Any] | None:
        places = _places(values[~np.isnan(values)])
        self.state["cycles"] = [name for name, x in places.items() if len(x) and np.ptp(x)]
        return super().fit_encode(values)

    def encode(self, values: np.ndarray) -> list[Any]:
        places, is_missing = _places(np.nan_to_num(values)), np.isnan(values)
        return super().encode(values) + [
            _one_hot(np.where(is_missing, -1, places[name]), len(_CYCLES[name]))
            for name in self.state["cycles"]
        ]

    def suffixes(self) -> list[str]:
        cycles = (f": {name}={x}" for name in self.state["cycles"] for x in _CYCLES[name])
        return [*super().suffixes(), *cycles]

    def _unit(self, present: np.ndarray) -> None:
        return None

    def _compare(self, values: np.ndarray, rows: int) -> None:
        """Later rows have later dates."""


class Categories(Encoder):
    def read(self, cells: Cells) -> tuple[list[str], list[str], np.ndarray]:
        distinct, codes = cells.factorize()
        return list(map(category_key, distinct)), distinct, codes

    def fit_encode(self, values: Any) -> list[Any] | None:
        keys, distinct, codes = values
        commonest_last = np.argsort(np.bincount(codes), kind="stable").tolist()
        spellings = {keys[i]: " ".join(distinct[i].split()) for i in commonest_last}
        if len(spellings) < 2:
            return None
        self.state["positions"] = {key: i for i, key in enumerate(sorted(spellings))}
        self.state["spellings"] = [spellings[key] if key else "" for key in sorted(spellings)]
        return self.encode(values)

    def encode(self, values: Any) -> list[Any]:
        (keys, distinct, codes), known = values, self.state["positions"]
        positions = np.array([known.get(key, -1) for key in keys], np.int32)[codes]
        if len(codes) >= _MIN_COMPARED_ROWS and positions.max() < 0:
            warn(
                f"In {self.state['name']!r}, the training rows had none of the values, such as "
                f"{distinct[0][:40]!r}."
            )
        return [_one_hot(positions, len(known))]

    def suffixes(self) -> list[str]:
        return [f"={x}" if x else MISSING_NAME for x in self.state["spellings"]]


class Texts(Encoder):
    def read(self, cells: Cells) -> list[str]:
        return cells.documents()

    def fit_encode(self, values: list[str]) -> list[Any] | None:
        if len(values) > 1 and values.count(values[0]) == len(values):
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


ENCODERS: dict[str, type[Encoder]] = {
    "number": Numbers,
    "date": Dates,
    "category": Categories,
    "text": Texts,
}


def _centre_and_scale(values: np.ndarray) -> State:
    """The most extreme values don't count. A column that is mostly zero keeps its zeros."""
    size = float(np.abs(values).max()) or 1.0
    is_sparse = 2 * np.count_nonzero(values) <= len(values)
    values = (values[values != 0] if is_sparse and values.any() else values) / size
    low = np.quantile(values, 0.01, method="higher")
    high = np.quantile(values, 0.99, method="lower")
    if len(values) >= _MIN_COMPARED_ROWS and low < high:
        values = np.clip(values, low, high)
    # A second division, as the squares of what is left beside a huge value could underflow.
    left = float(np.abs(values).max()) or 1.0
    values, size = values / left, size * left
    centre = 0.0 if is_sparse else float(values.mean())
    scale = float(np.sqrt(np.mean((values - centre) ** 2)))
    return {"centre": centre * size, "scale": scale * size or size}


def _places(seconds: np.ndarray) -> dict[str, np.ndarray]:
    whole = np.floor(seconds).astype(np.int64)
    months = whole.astype("M8[s]").astype("M8[M]").astype(np.int64)
    return {"month": months % 12, "weekday": (whole // _DAY + 3) % 7, "hour": whole % _DAY // 3600}


def _one_column(values: np.ndarray) -> Any:
    values = values.astype(np.float32)
    is_kept = values != 0
    return _one_entry_a_row(is_kept, values[is_kept], np.zeros(is_kept.sum(), np.int32), 1)


def _one_hot(positions: np.ndarray, width: int) -> Any:
    """A row whose position is -1 has no entry."""
    is_kept = positions >= 0
    kept = positions[is_kept].astype(np.int32)
    return _one_entry_a_row(is_kept, np.ones(len(kept), np.float32), kept, width)


def _one_entry_a_row(has_one: np.ndarray, data: np.ndarray, indices: np.ndarray, width: int) -> Any:
    indptr = np.zeros(len(has_one) + 1, np.int32)
    np.cumsum(has_one, out=indptr[1:])
    return scipy.sparse.csr_matrix((data, indices, indptr), (len(has_one), width))
