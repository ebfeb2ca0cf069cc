"""Count how often a CPU fit reads `X`, by wrapping the array layer from outside."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

from gpulin._arrays.host.csr import HostCsr
from gpulin._arrays.host.dense import HostDense

_READS = ("survey", "product", "transposed_product", "fused_curved_product", "row_squares")


def count_passes(model: Any, X: Any, y: Any) -> float:
    """A product serves all classes in one read. A coordinate pass serves one panel's."""
    products: list[int] = []
    coordinate_passes: list[float] = []

    def counted(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(matrix: Any, *arguments: Any) -> Any:
            result = method(matrix, *arguments)
            products.append(matrix.shape == X.shape and result is not False)
            return result

        return call

    bind_kernel = HostCsr.coordinate_kernel

    def counted_kernel(matrix: HostCsr, scalar_dual: Any) -> Callable[..., Any] | None:
        kernel = bind_kernel(matrix, scalar_dual)

        def call(*arguments: Any, **limits: Any) -> Any:
            assert kernel is not None
            result = kernel(*arguments, **limits)
            coordinate_passes.append(result[2] / (matrix.entries + 8 * matrix.shape[0]))
            return result

        return call if kernel else None

    with ExitStack() as patches:
        for kind in (HostCsr, HostDense):
            for name in _READS:
                patches.enter_context(mock.patch.object(kind, name, counted(getattr(kind, name))))
        patches.enter_context(mock.patch.object(HostCsr, "coordinate_kernel", counted_kernel))
        model.fit(X, y)
    return sum(products) + sum(coordinate_passes)
