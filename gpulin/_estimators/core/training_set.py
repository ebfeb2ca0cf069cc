"""A training set as parts that stay where they are: one in this process, or Dask's chunks."""

import copy
import math
import os
import platform
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import (
    Array,
    Backend,
    CsrParts,
    Features,
    Matrix,
    choose_backend,
    device_name,
    namespace,
    output_backend,
    to_numpy,
    together,
)
from gpulin._arrays.host.memory import MIN_CHECKED_BYTES
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.weights import (
    class_factors,
    read_sample_weight,
    require_weight,
    row_weights,
)
from gpulin._solvers import PANEL_WIDTH, OneHot, Rows, Shard

# Multiply-adds in a step, below which launching its kernels takes longer than a CPU's arithmetic.
_MIN_GPU_STEP_WORK = 1_000_000
# What a resident float64 sparse matrix asks for, and a little more.
_MAX_ENTRY_BYTES = 50
# Outputs in a group: fewer would waste reads of `X`.
MIN_GROUP = 32
# On a CPU, a group's state may take this many bytes or, if that is more, this many for each entry.
_GROUP_BYTES, _GROUP_BYTES_OF_AN_ENTRY = 1 << 27, 16
# On a GPU, the host's arrays for a group may take this many.
_GROUP_BYTES_FOR_A_GPU = 1 << 29

Home = tuple[str, int, str]
"""A machine, a process and a device."""


def fitting(rows: int, width: int, outputs: int) -> str:
    """A job, as a refusal names it."""
    classes = f" x {outputs:,} classes" if outputs > 1 else ""
    return f"Fitting {width:,} features{classes} on {rows:,} rows"


class Placement(NamedTuple):
    """What decides the device of a fit."""

    device: str
    n_jobs: int | None
    arrays: tuple[int, int]
    """Weight-sized and score-sized arrays that it holds at once."""
    fits: int = 1
    batch_size: int | None = None
    in_blocks: bool = False
    """Whether a GPU can do without the score-sized arrays, by taking the rows in blocks."""
    in_groups: bool = False
    """Whether the outputs can be trained a group at a time."""

    def state_bytes(self, shape: tuple[int, int], outputs: int, itemsize: int) -> int:
        (rows, width), (by_feature, by_row) = shape, self.arrays
        return outputs * (by_feature * width + by_row * rows) * itemsize + 40 * width


@dataclass(frozen=True)
class Part:
    features: Features
    targets: Any
    """`Labels`, or a regressor's `Targets`."""
    samples: Array
    """Each row's `sample_weight`, beside the targets. `on_device` leaves no other GPU's."""
    index: int = 0
    backend: Backend = output_backend("cpu", 1)  # noqa: RUF009
    matrix: Matrix | None = None
    group_size: int = 2**62
    """The most outputs that it has room to train at once."""

    @classmethod
    def of(cls, features: Features, targets: Any, sample_weight: Any, index: int = 0) -> "Part":
        own = targets.by_row
        if hasattr(own, "nnz"):
            samples = read_sample_weight(sample_weight, np.empty((own.shape[0], 0)))
            return cls(features, targets, to_numpy(samples), index)
        by_row, samples = together(own, read_sample_weight(sample_weight, own))
        return cls(
            features, targets if by_row is own else targets.with_rows(by_row), samples, index
        )

    def with_host_targets(self) -> "Part":
        if device_name(self.samples) == "cpu":
            return self
        targets = self.targets.with_rows(to_numpy(self.targets.by_row))
        return replace(self, targets=targets, samples=to_numpy(self.samples))

    def class_totals(self) -> np.ndarray:
        return self.targets.class_totals(self.samples)

    def on_device(self, placement: Placement) -> "Part":
        features, outputs, (rows, width) = self.features, self.targets.outputs, self.features.shape
        work = features.entries * outputs * placement.fits
        if placement.batch_size and work * placement.batch_size < _MIN_GPU_STEP_WORK * rows:
            work = 0
        sizes = (outputs, features.dtype.itemsize)
        state = placement.state_bytes(features.shape, *sizes)
        least = placement.state_bytes((0, width), *sizes) if placement.in_blocks else state
        if placement.in_groups:
            least = placement.state_bytes(features.shape, min(outputs, MIN_GROUP), sizes[1])
        backend = choose_backend(
            placement.device, features, work, placement.n_jobs, state_bytes=least
        )
        # Nothing here calls BLAS, and holding its threads takes a twentieth of a tiny fit's time.
        with nullcontext() if backend.is_host else backend.active():
            size = _group_size(placement, backend, features, outputs)
            if placement.in_groups:
                state = least = placement.state_bytes(features.shape, min(outputs, size), sizes[1])
            purpose = fitting(rows, width, outputs)
            backend.require_memory(state if backend.is_host else least, purpose)
            if least < state and not backend.is_host:
                scores = 3 * rows * math.prod(sizes)
                backend.reserved += min(scores, (backend.free_bytes(3 * scores) or 0) // 3)
        part = self if device_name(self.samples) == backend.name else self.with_host_targets()
        return replace(part, backend=backend, group_size=size)

    def group_room(self) -> list[tuple[Home, int]]:
        return [(self._home, self.group_size)]

    def describe(self) -> list[tuple[str, np.dtype, Home, int]]:
        return [(self.backend.name, self.features.dtype, self._home, self.features.entries)]

    @property
    def _home(self) -> Home:
        return platform.node(), os.getpid(), self.backend.name

    def share_device(self, entries: dict[Home, int]) -> "Part":
        """Parts on one GPU divide its memory by their entries, or the first would take it all."""
        backend, own = copy.copy(self.backend), self.features.entries + 1
        if not backend.is_host:
            total = entries.get(self._home, own)
            with backend.active():
                free = backend.free_bytes((_MAX_ENTRY_BYTES * own + backend.reserved) * total / own)
            backend.allowance = (free or 0) * own // total
        return replace(self, backend=backend)

    def uploaded(self) -> "Part":
        return (
            self if self.matrix else replace(self, matrix=self.backend.matrix(self.features.values))
        )

    def shard(
        self, factors: np.ndarray | None, bias: float, cost: Any, group: slice | None = None
    ) -> Shard:
        """Of all the outputs, or of a classifier's `group`."""
        matrix, labels = self.uploaded().matrix, self.targets
        if group and labels.multilabel:
            labels, factors = labels.of_labels(group), None if factors is None else factors[group]
        if np.ndim(cost):
            cost = namespace(self.samples).asarray(cost[group or slice(None)])
        costs, targets = cost * row_weights(labels, self.samples, factors), labels.compact()
        if isinstance(targets, OneHot):
            targets = replace(targets, classes=targets.classes[group or slice(None)])
            targets = targets if costs.shape[1] == 1 else targets.encoded()
        assert matrix
        return Shard(matrix, targets, costs, bias)


def _group_size(placement: Placement, backend: Backend, features: Features, outputs: int) -> int:
    if not placement.in_groups:
        return Part.group_size
    (rows, width), itemsize = features.shape, features.dtype.itemsize
    each = placement.state_bytes(features.shape, 1, itemsize) - 40 * width
    if backend.is_host:
        budget = max(_GROUP_BYTES, _GROUP_BYTES_OF_AN_ENTRY * features.entries)
        size = max(budget // each, MIN_GROUP, PANEL_WIDTH * backend.threads)
        if min(size, outputs) * each < MIN_CHECKED_BYTES:
            return size
        return max(min(size, (backend.free_bytes(0) or 2**62) // (2 * each)), 1)
    # The matrix may take up to half the room, and a group half of the rest.
    matrix = (
        _MAX_ENTRY_BYTES * features.entries
        if isinstance(features.values, CsrParts)
        else 2 * itemsize * features.entries
    )
    free = backend.free_bytes(matrix + 2 * outputs * each) or 0
    size = max(_GROUP_BYTES_FOR_A_GPU // (4 * width * itemsize + 9 * rows), MIN_GROUP)
    return max(min(size, (free - min(matrix, free // 2)) // (2 * each)), 1)


class TrainingSet(NamedTuple):
    parts: Rows[Part]
    targets: Any
    """They say what the outputs are, and need not have all the rows."""
    shape: tuple[int, int]
    dtype: np.dtype = np.dtype(np.float64)
    copies: tuple[int, int] | None = None
    """If each part is all the rows, on a worker of its own: how many, and each one's threads."""

    def map(self, *build: Any) -> "TrainingSet":
        return self._replace(parts=self.parts.map(*build))

    def weigh_classes(self, class_weight: Any) -> tuple[np.ndarray | None, np.ndarray]:
        """Each class's factor, if there are any, and its total weight under that."""
        totals = self.parts.total(Part.class_totals)
        factors = class_factors(self.targets, totals, class_weight)
        return factors, totals if factors is None else totals * factors

    def require_classes(self, class_weight: Any, count: int) -> None:
        """That so many classes have rows with a weight, where a row has one class."""
        totals = self.weigh_classes(class_weight)[1]
        require_weight(totals.T)
        if (
            isinstance(self.targets, Labels)
            and totals.ndim == 1
            and np.count_nonzero(totals) < count
        ):
            raise ValueError(
                "Training needs two classes or more, but only one class has rows with a weight "
                "above zero. Check sample_weight and class_weight."
            )

    def shards(self, class_weight: Any, bias: float, cost: Any = 1.0) -> Rows[Shard]:
        """`cost` is a number, or one for each output."""
        factors = None if class_weight is None else self.weigh_classes(class_weight)[0]
        return self.parts.map(Part.shard, factors, bias, cost)
