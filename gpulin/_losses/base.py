"""What solvers may ask of a loss.

Methods are formulas (see `Backend.apply`), so one definition runs in NumPy and as a CUDA kernel.
All arrays are (n, k). A sign is +1 where a row has the column's class or label, and otherwise -1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from gpulin._arrays import Array, Ops


class Loss(ABC):
    coupled: ClassVar[bool] = False
    """Whether the columns form one problem, rather than one problem each."""
    bounded_slope: ClassVar[bool] = True
    step_curvature: ClassVar[float] = 1.0
    """The curvature that a gradient step has to allow for."""
    scalar_slope: ClassVar[Callable[..., float]]
    """`slope` for one score and sign, in the Python that Numba compiles."""

    @abstractmethod
    def value(self, ops: Ops, scores: Array, signs: Array) -> Array:
        """Terms that add up, along a row, to that row's loss."""

    @abstractmethod
    def slope(self, ops: Ops, scores: Array, signs: Array) -> Array:
        """The derivative by the scores, or a subgradient."""

    # Losses have no state. Equal ones share their compiled kernels.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))


class ScalarDual(NamedTuple):
    """One row of the dual problem, in the Python that Numba compiles.

    The loss is the largest `earning(dual, sign) - dual * margin` over the duals in its domain,
    which starts at 0. A dual is `-sign * slope`. A coupled loss sums that over a row's columns,
    and its `step` and `gap` take vectors, as in `softmax.py`.
    """

    step: Callable[..., float]
    """From `(dual, margin, norm)`, a dual that raises the above less `norm * change**2 / 2`."""
    gap: Callable[..., float]
    """From `(dual, margin)`, roughly how far the above is below the loss."""
    earning: Callable[[float, float], float]


class CertifiedLoss(Loss):
    """A convex loss with a known conjugate, which gives a duality gap."""

    smooth: ClassVar[bool] = True
    typical_curvature: ClassVar[float] = 1.0
    """Roughly, the mean curvature of rows at an optimum."""
    quadratic: ClassVar[bool] = False
    """Whether the curvature is the same everywhere."""
    scalar_dual: ClassVar[ScalarDual | None] = None

    @abstractmethod
    def expand(
        self, ops: Ops, scores: Array, signs: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        """The slope and the curvature.

        A loss that is not smooth takes `smoothing = (anchor_slopes, sharpness)`, and expands its
        augmented Lagrangian. A coupled loss's Hessian is `diag(h) - outer(h, h) / sum(h)` for
        each row's curvature `h`.
        """

    @abstractmethod
    def feasible(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        """Slopes moved into the conjugate's domain. They stay in it when scaled towards zero."""

    @abstractmethod
    def conjugate(self, ops: Ops, slopes: Array, signs: Array) -> Array:
        """Terms of the convex conjugate, at feasible slopes."""

    def value_and_expansion(
        self, ops: Ops, scores: Array, signs: Array, *smoothing: Array
    ) -> tuple[Array, Array, Array]:
        """`value` and `expand`, for a loss to override if they share much work."""
        return self.value(ops, scores, signs), *self.expand(ops, scores, signs, *smoothing)

    def slope(self, ops: Ops, scores: Array, signs: Array) -> Array:
        return self.expand(ops, scores, signs)[0]


def x_log_x(ops: Ops, x: Array) -> Array:
    # The floor only keeps 0 * log(0) at 0; it moves no value by more than 1e-35.
    return x * ops.log(ops.maximum(x, 1e-37))
