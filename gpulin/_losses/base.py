"""What solvers may ask of a loss.

Methods that take `ops` are formulas (see `Backend.apply`), so one definition runs in NumPy, inside
Numba kernels and on CUDA. Arrays are (n, k). A classifier's target is +1 where a row has the
output's class or label, and otherwise -1.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from gpulin._arrays import Array, Backend, Ops, weigh


class Loss(ABC):
    """Enough for gradient steps."""

    coupled = False
    """Whether the outputs form one problem, rather than one problem each. A row's Hessian is
    then `diag(h) - outer(h, h) / sum(h)`, for its curvature `h`."""
    dual_bound = math.inf
    """The largest size of a derivative, and so of a dual variable."""
    step_curvature = 1.0
    """The curvature that a gradient step has to allow for."""
    degree = 1
    """A regression's loss grows by this power of the unit in which its targets are measured."""
    log_probability: Callable[[Ops, Array], Array] | None = None
    """From scores, the logarithm of each output's probability, before any normalising."""

    @abstractmethod
    def value(self, ops: Ops, scores: Array, targets: Array) -> Array:
        """Terms that add up, along a row, to that row's loss."""

    @abstractmethod
    def derivative(self, ops: Ops, scores: Array, targets: Array) -> Array:
        """By the scores. A subgradient will do."""

    # Equal losses share their compiled kernels, which have any parameters built in.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *sorted(vars(self).items())))


class CertifiedLoss(Loss):
    """A convex loss with a known conjugate, which gives a duality gap.

    A dual variable stands where a derivative would, and equals it at the optimum.
    """

    smooth = True
    quadratic = False
    """Whether the Hessian is the same everywhere."""
    dual_curvature: float | None = None
    """For a sum of `hinges`, each the largest `alpha * t - dual_curvature * alpha**2 / 2`."""
    typical_curvature = 1.0
    """Roughly, the mean second derivative at an optimum."""

    @abstractmethod
    def derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array]:
        """The first derivative, and the curvature from which `hessian_product` works.

        Given `smoothing = (multipliers, sigma)`, a loss that is not smooth gives those of its
        augmented Lagrangian.
        """

    hessian_product = staticmethod(weigh)
    """Each row's Hessian times a change in its scores, from `(ops, change, costs * curvature)`."""

    def hessian_diagonal(self, ops: Ops, weighted_curvature: Array, costs: Array) -> Array:
        return weighted_curvature

    @abstractmethod
    def feasible(self, ops: Ops, duals: Array, targets: Array) -> Array:
        """Duals moved into the conjugate's domain. They stay in it when scaled towards zero."""

    @abstractmethod
    def conjugate(self, ops: Ops, duals: Array, targets: Array) -> Array:
        """Terms of the convex conjugate, at feasible duals."""

    def value_and_derivatives(
        self, ops: Ops, scores: Array, targets: Array, *smoothing: Array
    ) -> tuple[Array, Array, Array]:
        """For a loss to override if they share much work."""
        return self.value(ops, scores, targets), *self.derivatives(ops, scores, targets, *smoothing)

    def derivative(self, ops: Ops, scores: Array, targets: Array) -> Array:
        return self.derivatives(ops, scores, targets)[0]

    def signs(self, targets: Array) -> Array:
        """A dual method's variable is `alpha = -signs * dual`."""
        return targets

    def hinges(self, targets: np.ndarray) -> list[tuple[Array, Array]]:
        """Each one's `sign` and `offset`, where its argument is `t = offset - sign * score`."""
        return [(targets, 1.0)]

    @abstractmethod
    def compiled_dual(self) -> tuple[int, ...]:
        """Addresses of `dual_step`, `dual_gap` and `dual_value` (see `margin.py`)."""

    def constant_score(self, targets: np.ndarray, rows: int) -> np.ndarray:
        """The score for outputs whose rows all have one target."""
        # For a label no finite score is optimal, so it gets the odds of half a row.
        return targets * np.log(2 * rows + 1)

    # A free intercept needs duals whose weighted sum over rows is zero, in every output.

    def imbalance_shape(self, outputs: int) -> tuple[int, int]:
        return 2, outputs

    def imbalance(
        self, backend: Backend, duals: Array, targets: Array, costs: Array, out: Array
    ) -> None:
        """Sums over rows for `balancing_scales`: of the positive duals, and the negative."""
        backend.apply(_by_sign, duals, costs, sums=out)

    def balancing_scales(self, backend: Backend, imbalance: Array) -> Array:
        """For the positive duals and the negative, so that the heavier side comes down."""
        return imbalance.min(axis=0) / backend.xp.maximum(imbalance, 1e-300)

    def balance(self, backend: Backend, duals: Array, targets: Array, scales: Array) -> None:
        backend.apply(_balanced, duals, scales[:1], scales[1:], out=[duals])


def _by_sign(ops: Ops, duals: Array, costs: Array) -> tuple[Array, Array]:
    return costs * ops.maximum(duals, 0), costs * ops.maximum(-duals, 0)


def _balanced(ops: Ops, duals: Array, positive: Array, negative: Array) -> tuple[Array]:
    return (duals * ops.where(duals > 0, positive, negative),)


def clip(ops: Ops, x: Array, low: Array, high: Array) -> Array:
    return ops.maximum(x, low) if high is math.inf else ops.minimum(ops.maximum(x, low), high)
