"""Penalties on the weights. Methods are formulas (see `Backend.apply`), for one weight each."""

import math
from dataclasses import dataclass
from numbers import Real

from gpulin._arrays import Array, Ops


@dataclass(frozen=True)
class Penalty:
    """The elastic net, `l1 * |w| + l2 * w**2 / 2`, where `l2 = 1 - l1`."""

    l1: float = 0.0
    positive: bool = False
    """Whether a negative weight is ruled out. `value` leaves it to its callers to see to that."""

    @property
    def l2(self) -> float:
        return 1 - self.l1

    @property
    def smooth(self) -> bool:
        # A traced `l1` may be anything.
        return isinstance(self.l1, Real) and self.l1 == 0 and not self.positive

    @property
    def bounds(self) -> tuple[float, float]:
        """Of the subgradients at zero."""
        return -math.inf if self.positive else -self.l1, self.l1

    def clipped(self, ops: Ops, values: Array, step: Array = 1.0) -> Array:
        """To `step` times those bounds."""
        limit = step * self.l1
        return ops.minimum(values if self.positive else ops.maximum(values, -limit), limit)

    def pull(self, ops: Ops, gradient: Array) -> Array:
        """How hard the loss's gradient draws a weight away from zero. Up to `l1`, it stays."""
        return ops.maximum(-gradient, 0) if self.positive else ops.abs(gradient)

    def value(self, ops: Ops, weights: Array) -> Array:
        squares = 0.5 * self.l2 * weights * weights
        return squares if self.smooth else squares + self.l1 * ops.abs(weights)

    def conjugate(self, ops: Ops, gradient: Array) -> Array:
        """At `-gradient`. Without `l2` it is 0, and callers must keep the `pull` within `l1`."""
        excess = gradient if self.smooth else ops.maximum(self.pull(ops, gradient) - self.l1, 0)
        return excess * excess * (self.l2 and 0.5 / self.l2)

    def prox(self, ops: Ops, weights: Array, step: Array) -> Array:
        """The minimiser of `step * value(w) + (w - weights)**2 / 2`."""
        if not self.smooth:
            weights = weights - self.clipped(ops, weights, step)
        return weights / (1 + step * self.l2)
