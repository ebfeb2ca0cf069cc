"""Losses of all a row's scores, whose duals are a distribution over the classes, less the label."""

from types import ModuleType

from gpulin._arrays import Array, Ops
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
