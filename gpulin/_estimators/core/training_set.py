"""A training set as parts that stay where they are: one in this process, or Dask's chunks."""

import math
import os
import platform
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import (
    Array,
    Backend,
    Features,
    Matrix,
    choose_backend,
    device_name,
    namespace,
    output_backend,
    room,
    to_numpy,
    together,
)
from gpulin._arrays.seconds import Effort
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.weights import (
    class_factors,
    host_weights,
    read_sample_weight,
    require_weight,
    row_weights,
)
from gpulin._solvers import PANEL_WIDTH, LocalRows, OneHot, Rows, Shard

# Outputs in a group: fewer would waste reads of `X`.
MIN_GROUP = 32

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
    effort: Effort | None = None
    """If it is not that of a certified fit."""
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
            return cls(features, targets, host_weights(sample_weight, own.shape[0]), index)
        by_row, samples = together(own, read_sample_weight(sample_weight, own))
        targets = targets if by_row is own else targets.with_rows(by_row)
        return cls(features, targets, samples, index)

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
        sizes = (outputs, features.dtype.itemsize)
        state = placement.state_bytes(features.shape, *sizes)
        least = placement.state_bytes((0, width), *sizes) if placement.in_blocks else state
        if placement.in_groups:
            least = placement.state_bytes(features.shape, min(outputs, MIN_GROUP), sizes[1])
        backend = choose_backend(
            placement.device,
            features,
            work,
            placement.n_jobs,
            state_bytes=least,
            effort=placement.effort,
        )
        size = Part.group_size
        if placement.in_groups:
            each = placement.state_bytes(features.shape, 1, sizes[1]) - 40 * width
            panels = max(MIN_GROUP, PANEL_WIDTH * backend.threads)
            size = room.outputs_at_once(backend, features, outputs, each, panels)
            state = least = placement.state_bytes(features.shape, min(outputs, size), sizes[1])
        blocks = 3 * rows * math.prod(sizes)
        room.reserve(backend, state, least, blocks, fitting(rows, width, outputs))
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
        own = self.features.entries + 1
        return replace(
            self, backend=room.with_share(self.backend, own, entries.get(self._home, own))
        )

    def uploaded(self) -> "Part":
        if self.matrix:
            return self
        return replace(self, matrix=self.backend.matrix(self.features.values))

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


class TrainingSet(NamedTuple):
    parts: Rows[Part]
    targets: Any
    """They say what the outputs are, and need not have all the rows."""
    shape: tuple[int, int]
    dtype: np.dtype = np.dtype(np.float64)
    copies: tuple[int, int] | None = None
    """If each part is all the rows, on a worker of its own: how many, and each one's threads."""

    @classmethod
    def of(cls, features: Features, targets: Any, sample_weight: Any) -> "TrainingSet":
        """In one part."""
        return cls(LocalRows(Part.of(features, targets, sample_weight)), targets, features.shape)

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
        has_classes = isinstance(self.targets, Labels) and not self.targets.multilabel
        if has_classes and np.count_nonzero(totals) < count:
            raise ValueError(
                "Training needs two classes or more, but only one class has rows with a weight "
                "above zero. Check sample_weight and class_weight."
            )

    def shards(self, class_weight: Any, bias: float, cost: Any = 1.0) -> Rows[Shard]:
        """`cost` is a number, or one for each output."""
        factors = None if class_weight is None else self.weigh_classes(class_weight)[0]
        return self.parts.map(Part.shard, factors, bias, cost)
