"""Targets of +1 and -1 that are kept as each row's class, until a device needs them."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from gpulin._arrays import Array, Backend, namespace


@dataclass(frozen=True)
class OneHot:
    """It stands for the (n, k) matrix that is +1 where `labels[i] == classes[j]`, and else -1."""

    labels: Array
    classes: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.labels), len(self.classes)

    def __getitem__(self, rows: np.ndarray | slice) -> "OneHot":
        return replace(self, labels=self.labels[rows])

    def take(self, outputs: np.ndarray, axis: int) -> "OneHot":
        assert axis == 1
        return replace(self, classes=self.classes[outputs])

    def encoded(self) -> Array:
        """The matrix itself, in int8, beside `labels`."""
        classes = namespace(self.labels).asarray(self.classes, self.labels.dtype)
        signs = (self.labels[:, None] == classes).view(np.int8)
        signs += signs
        signs -= 1
        return signs


TargetMatrix: TypeAlias = Array | OneHot


def place_targets(backend: Backend, targets: TargetMatrix) -> Array:
    if not isinstance(targets, OneHot):
        return backend.from_host(targets)
    return replace(targets, labels=backend.from_host(targets.labels, np.int32)).encoded()
