"""The perceptron's rule, as a loss."""

from gpulin._arrays import Array, Ops
from gpulin._losses.base import Loss


class PerceptronLoss(Loss):
    """The derivative is that of `max(0, -margin)`. The value is the 0-1 loss, to stop by."""

    dual_bound = 1.0
    step_curvature = 0.0  # the weights' scale changes no decision

    def value(self, ops: Ops, scores: Array, targets: Array) -> Array:
        return targets * targets * (targets * scores <= 0)

    def derivative(self, ops: Ops, scores: Array, targets: Array) -> Array:
        return -targets * (targets * scores <= 0)
