"""Count how often a CPU fit reads `X`, by wrapping the array layer from outside."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

from gpulin._arrays.host.csr import HostCsr
from gpulin._arrays.host.dense import HostDense
from gpulin._solvers.dual_cd import kernels, momentum

_READS = ("prepare", "product", "transposed_product", "gram_product", "row_squares")


def count_passes(model: Any, X: Any, y: Any) -> float:
    """A product serves all classes in one read. A coordinate pass serves one panel's."""
    products: list[int] = []
    coordinate_passes: list[float] = []

    def counted(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(matrix: Any, *arguments: Any) -> Any:
            before = len(products)
            result = method(matrix, *arguments)
            if len(products) == before:  # or else it was made of other reads
                products.append(matrix.shape == X.shape)
            return result

        return call

    run_passes = kernels.run_passes

    def counted_passes(*arguments: Any, **limits: Any) -> Any:
        result = run_passes(*arguments, **limits)
        coordinate_passes.append(result[2] / (X.nnz + 8 * X.shape[0]))
        return result

    extrapolate = momentum.Momentum.extrapolate

    def counted_momentum(*arguments: Any) -> int:
        entries = extrapolate(*arguments)
        coordinate_passes.append(entries / X.nnz)
        return entries

    with ExitStack() as patches:
        for kind in (HostCsr, HostDense):
            for name in _READS:
                patches.enter_context(mock.patch.object(kind, name, counted(getattr(kind, name))))
        patches.enter_context(mock.patch.object(kernels, "run_passes", counted_passes))
        patches.enter_context(mock.patch.object(momentum.Momentum, "extrapolate", counted_momentum))
        model.fit(X, y)
    return sum(products) + sum(coordinate_passes)
