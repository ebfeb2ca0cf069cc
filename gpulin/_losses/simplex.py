"""Losses of all a row's scores, whose duals are a distribution over the classes, less the label."""

from types import ModuleType

import numpy as np

from gpulin._arrays import Array, Backend, Ops
from gpulin._losses.base import CertifiedLoss


class SimplexLoss(CertifiedLoss):
    coupled = True
    dual_bound = 1.0
    _dual: ModuleType
    """It holds the three functions of `compiled_dual`."""

    @staticmethod
    def hessian_product(ops: Ops, change: Array, curvature: Array) -> Array:
        weighted = curvature * change
        return weighted - curvature * (
            ops.row_sum(weighted) / ops.maximum(ops.row_sum(curvature), 1e-37)
        )

    def feasible(self, ops: Ops, duals: Array, targets: Array) -> Array:
        right = ops.maximum(targets, 0)
        wrong = ops.maximum(duals, 0) * (1 - right)
        total = ops.row_sum(wrong)
        return (wrong - total * right) * (1 / ops.maximum(total, 1))

    def compiled_dual(self) -> tuple[int, ...]:
        from gpulin._jit.compiler import callback

        functions = (self._dual.dual_step, self._dual.dual_gap, self._dual.dual_value)
        return tuple(callback(function).address for function in functions)

    # Only whole rows are scaled, so that each row's duals go on summing to zero.

    def imbalance_shape(self, outputs: int) -> tuple[int, int]:
        return outputs, outputs

    def imbalance(
        self, backend: Backend, duals: Array, targets: Array, costs: Array, out: Array
    ) -> None:
        """The probability that flows from each class's rows to each class."""
        labels, weights = backend.to_host(targets.argmax(axis=1)), backend.to_host(costs[:, 0])
        backend.grouping(labels, weights, duals.shape[1]).product(duals, out)

    def balancing_scales(self, backend: Backend, imbalance: Array) -> Array:
        """For each class's rows, so that it gives as much probability as it receives.

        The flows are the rates of a Markov chain, and the scales are its stationary distribution.
        At the optimum they are all 1.
        """
        rates, classes = backend.to_host(imbalance), len(imbalance)
        # A leak at the level of rounding keeps the system regular when some flows are zero.
        leak = 1e-14 * np.abs(rates).max() + 1e-300
        scales = np.linalg.solve(leak * np.eye(classes) - rates.T, np.full(classes, leak))
        return backend.from_host(np.clip(scales / scales[np.abs(scales).argmax()], 0, 1))

    def balance(self, backend: Backend, duals: Array, targets: Array, scales: Array) -> None:
        duals *= scales.take(targets.argmax(axis=1))[:, None]
