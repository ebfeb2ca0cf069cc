"""The losses of support vector machines."""

from gpulin._arrays import Array, Ops
from gpulin._losses.base import clip
from gpulin._losses.margin import MarginLoss


class Hinge(MarginLoss):
    """`max(0, 1 - margin)`."""

    smooth = False
    dual_bound = 1.0
    dual_curvature = 0.0
    step_curvature = 0.25

    def margin_value(self, ops: Ops, margins: Array) -> Array:
        return ops.maximum(1 - margins, 0)

    def margin_derivatives(self, ops: Ops, margins: Array) -> tuple[Array, Array]:
        return ops.sign(self.margin_value(ops, margins)), 0.0

    def dual_value(self, ops: Ops, alpha: Array) -> Array:
        return alpha

    def dual_step(self, ops: Ops, alpha: Array, margins: Array, norms: Array) -> Array:
        return clip(ops, alpha + (1 - margins) / (norms + 1e-37), 0, 1)


class SquaredHinge(MarginLoss):
    """`max(0, 1 - margin) ** 2`."""

    dual_curvature = 0.5
    step_curvature = 2.0

    def margin_value(self, ops: Ops, margins: Array) -> Array:
        slack = ops.maximum(1 - margins, 0)
        return slack * slack

    def margin_derivatives(self, ops: Ops, margins: Array) -> tuple[Array, Array]:
        alpha = 2 * ops.maximum(1 - margins, 0)
        return alpha, 2 * ops.sign(alpha)

    def dual_value(self, ops: Ops, alpha: Array) -> Array:
        return alpha * (1 - 0.25 * alpha)

    def dual_step(self, ops: Ops, alpha: Array, margins: Array, norms: Array) -> Array:
        return clip(ops, alpha + (1 - margins - 0.5 * alpha) / (norms + 0.5), 0, self.dual_bound)
