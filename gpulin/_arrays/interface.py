"""What the layers above may ask of a device and of a matrix.

Shapes: `X` is (n, d), weights are (d, k) and scores are (n, k), for n rows, d features and k
outputs. `A` is `X` with a last, constant feature of `bias`, so its weights are (d + 1, k).
Dense operands of products are row-major and contiguous.
"""

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpulin._arrays.host.memory import MIN_CHECKED_BYTES, require_room

Array: TypeAlias = Any
"""A NumPy or CuPy array or, inside a formula, a stand-in for one."""

# Gathering and scaling it, in the units of `Matrix.gram_cost`.
_COST_OF_SAMPLING_A_CELL = 100


class CsrParts(NamedTuple):
    """A CSR matrix with valid indices. Unless known to be canonical, a row may repeat a column."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    canonical: bool = False

    def take_run(self, rows: slice) -> "CsrParts":
        """With no copy of the values or the columns."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        first, last = int(indptr[0]), int(indptr[-1])
        data, indices = self.data[first:last], self.indices[first:last]
        shape = (len(indptr) - 1, self.shape[1])
        return CsrParts(data, indices, indptr - first, shape, self.canonical)


class Ops(Protocol):
    """The functions that a formula may use, besides arithmetic, comparisons, `&` and `|`."""

    def abs(self, x: Array, /) -> Array: ...
    def sign(self, x: Array, /) -> Array: ...
    def exp(self, x: Array, /) -> Array: ...
    def log(self, x: Array, /) -> Array: ...
    def log1p(self, x: Array, /) -> Array: ...
    def maximum(self, x: Array, y: Array, /) -> Array: ...
    def minimum(self, x: Array, y: Array, /) -> Array: ...
    def where(self, condition: Array, x: Array, y: Array, /) -> Array: ...
    def row_sum(self, x: Array, /) -> Array: ...
    def row_max(self, x: Array, /) -> Array: ...


Formula: TypeAlias = Callable[..., Any]
"""A function of `Ops` and operands, which never branches on an array or a float."""


def weigh(_ops: Ops, values: Array, weights: Array) -> Array:
    return values * weights


class Backend(ABC):
    """One device, for the length of one call. It owns scratch space, so threads don't share one."""

    name: str
    xp: Any
    is_host: bool
    threads: int = 1
    """How many items `map` takes at once."""
    reserved: int = 0
    """Bytes that the job has said it needs, besides its matrix."""
    allowance: int = 2**62
    """Bytes that the job may take, where others share the device."""
    rounds: bool = False
    """See `rounding`."""
    steps_per_sync: int
    """How many small steps a loop should queue before it reads a result to decide on stopping."""
    block_cells: int
    """The size of an array that repays a call's overhead, and is still small beside memory."""
    has_cheap_calls: bool
    """Whether a loop over the outputs costs little more than one call for them all."""
    has_lapack: bool
    """Whether its arrays can go to LAPACK as they are."""
    fuses_formulas: bool
    """Whether a formula has no temporary arrays, so that it is quicker redone than read back."""

    @abstractmethod
    def active(self) -> AbstractContextManager[Any]:
        """The context in which all of this backend's work must run."""

    @abstractmethod
    def matrix(self, values: Any, *, reused: bool = True) -> "Matrix":
        """Wrap or upload `Features.values`. One not `reused` is unchecked, and only multiplies."""

    @abstractmethod
    def from_host(self, array: Array, dtype: Any = None) -> Array:
        """A row-major array on the device. `array` may be there already, and share its memory."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """A NumPy copy. It waits for the device."""

    @abstractmethod
    def apply(
        self,
        formula: Formula,
        *operands: Any,
        out: Sequence[Array] = (),
        sums: Array | None = None,
    ) -> None:
        """Evaluate `formula(ops, *operands)` over a grid, as one fused step.

        The first operand gives the grid's shape (m, k) and the float type. Other arrays are 2-D
        and broadcast to it; floats may vary between calls; anything else is a hashable constant.
        The first results are stored in `out`, which may be operands. The rest are summed over
        rows, in float64, into the rows of `sums`, and over columns too if it has one column (which
        it must, if the formula reduces along rows).
        """

    @abstractmethod
    def multiply(self, matrix: Array, operand: Array, out: Array, *, add: bool = False) -> None:
        """`out = matrix @ operand`, or `+=`, for dense arrays."""

    @abstractmethod
    def invert(self, matrix: Array) -> Array:
        """The inverse of a symmetric positive definite matrix."""

    @abstractmethod
    def free_bytes(self, wanted: float) -> int | None:
        """Memory that could still be allocated, if known. It may not look further than `wanted`."""

    @contextmanager
    def rounding(self, allowed: bool) -> Iterator[None]:
        """If allowed, dense float32 products in it may round their operands to 11 bits."""
        self.rounds = allowed
        try:
            yield
        finally:
            self.rounds = False

    def finish(self) -> None:  # noqa: B027
        """Wait for all queued work."""

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Call a function on independent items, in parallel where that helps."""
        return [function(item) for item in items]

    def grouping(self, groups: Array, weights: Array, count: int) -> "Matrix":
        """The (count, n) matrix whose product adds up the weighted rows of each group."""
        rows = np.argsort(groups, kind="stable")  # NumPy's functions hand CuPy's arrays to CuPy
        indptr = np.cumsum(np.bincount(groups + 1, minlength=count + 1))
        parts = CsrParts(weights[rows], rows, indptr, (count, len(groups)), canonical=True)
        return self.matrix(parts, reused=False)

    def require_memory(self, size: int, purpose: str) -> None:
        """Refuse a job before it allocates, because the system may kill it and raise nothing."""
        self.reserved = size
        if size >= MIN_CHECKED_BYTES:
            elsewhere = "" if self.is_host else ', or pass device="cpu"'
            advice = f"Use fewer features, classes or rows, or float32 input{elsewhere}."
            require_room(size, self.free_bytes(size), purpose, advice, self.name)


class Batches(ABC):
    """Rows of a matrix in a fixed order, cut into batches of one size (but for the last)."""

    @abstractmethod
    def product(self, batch: int, weights: Array, out: Array) -> None:
        """`out = X[batch] @ weights`."""

    @abstractmethod
    def transposed_product(self, batch: int, residuals: Array, out: Array) -> None:
        """`out = X[batch].T @ residuals`, for the batch of the latest `product`."""


class Matrix(ABC):
    """A dense or CSR matrix on one device. Products run in the float type of their operand."""

    backend: Backend
    shape: tuple[int, int]
    dtype: np.dtype
    """The float type in which steps run."""
    entries: int
    is_sparse: bool
    feature_squares: np.ndarray
    """Each feature's squared norm, (d,), in float64 on the host. Set by `prepare`."""
    kernel_arrays: tuple[np.ndarray, ...] | None = None
    """The values, or the three CSR arrays, for Numba, where that is worth the wait for it."""
    source: "Matrix | None" = None
    """If it is a fold of another, that one, whose set-up all its folds can share."""
    min_batches: int = 1
    """Above 1 if the device cannot hold it whole, and each read is then an upload."""

    @property
    @abstractmethod
    def values(self) -> Any:
        """An array on this device, or `CsrParts` with no repeats once prepared.

        The host gives what is stored. A GPU gives `dtype`, and so a copy of half precision.
        """

    @functools.cached_property
    def memo(self) -> dict[Any, Any]:
        """For what is worked out from these values alone, so that several fits can share it."""
        return {}

    def prepare(self) -> None:  # noqa: B027
        """Set `feature_squares`, and make the matrix ready for every operation."""

    def on(self, backend: Backend) -> "Matrix":
        """The same host matrix, worked on by another backend's threads."""
        twin = copy.copy(self)
        twin.backend = backend
        return twin

    @property
    def can_compress(self) -> bool:
        """Whether it is dense, and `compressed_arrays` has an answer that takes little memory."""
        return False

    @property
    def compressed_arrays(self) -> tuple[np.ndarray, ...] | None:
        """`sequential_arrays`, or a dense matrix's values in that form."""
        return self.sequential_arrays

    @property
    def sequential_arrays(self) -> tuple[np.ndarray, ...] | None:
        """The CSR arrays for a kernel that goes row by row, which pays on less data."""
        return None

    @abstractmethod
    def product(self, weights: Array, out: Array) -> None:
        """`out = X @ weights`."""

    @abstractmethod
    def transposed_product(self, residuals: Array, out: Array) -> None:
        """`out = X.T @ residuals`."""

    @abstractmethod
    def row_squares(self, feature_weights: Array) -> Array:
        """`X**2 @ feature_weights`, from (d, 1) to (n, 1)."""

    @abstractmethod
    def gram(self, row_weights: Array, bias: float, sample_size: int) -> Array:
        """An estimate of `A.T @ diag(row_weights) @ A` from `sample_size` rows or more."""

    @abstractmethod
    def take_rows(self, rows: np.ndarray) -> "Matrix":
        """A copy of some rows, not yet prepared. Half precision stays so."""

    def take_run(self, rows: slice) -> "Matrix":
        """Likewise, or a view. No kernel of ours takes part, so a certificate can trust it."""
        return self.take_rows(np.arange(rows.start, rows.stop))

    @abstractmethod
    def batches(self, order: np.ndarray, size: int) -> Batches:
        """Cut the rows listed in `order` into batches."""

    @property
    def gram_cost(self) -> float:
        """What a row costs `gram`, in multiply-adds of a large dense matrix product."""
        return self.shape[1] * (self.shape[1] / 2 + _COST_OF_SAMPLING_A_CELL)

    def gram_product(
        self, direction: Array, bias: float, out: Array, scratch: Array, *weighting: Any
    ) -> None:
        """`out = A.T @ formula(ops, A @ direction, *operands)`, in one read of `X` if it can.

        `weighting` is the formula, such as `weigh`, and its operands. `scratch` is (n, k).
        """
        self.product(direction[:-1], scratch)
        self.backend.apply(_weighted, scratch, direction[-1:], bias, *weighting, out=[scratch])
        self.biased_transposed_product(scratch, bias, out)

    def cell_cost(self, outputs: int) -> float:
        """How many outputs of `gram_product` cost as much as a cell a row in `cell_product`."""
        return math.inf

    def cell_product(
        self, cells: CsrParts, coupled: bool, direction: Array | None, bias: float, out: Array
    ) -> None:
        """`gram_product` for (n, k) weights that are sparse, where `cell_cost` is finite.

        A row's scores are multiplied by `diag(h)` for its cells `h`, less `outer(h, h) / sum(h)` if
        they are coupled. With no direction, that matrix's diagonal takes the product's place.
        """
        raise NotImplementedError

    def biased_product(self, weights: Array, bias: float, out: Array) -> None:
        """`out = A @ weights`."""
        self.product(weights[:-1], out)
        if bias:
            self.backend.apply(_add_intercept, out, weights[-1:], bias, out=[out])

    def biased_transposed_product(self, residuals: Array, bias: float, out: Array) -> None:
        """`out = A.T @ residuals`."""
        self.transposed_product(residuals, out[:-1])
        if bias:
            self.backend.apply(_scaled, residuals, bias, sums=out[-1:])
        else:
            out[-1:] = 0


def _add_intercept(_ops: Ops, products: Array, intercept: Array, bias: Array) -> tuple[Array]:
    return (products + bias * intercept,)


def _scaled(_ops: Ops, values: Array, factor: Array) -> tuple[Array]:
    return (values * factor,)


def _weighted(
    ops: Ops, products: Array, intercept: Array, bias: Array, formula: Formula, *operands: Any
) -> tuple[Array]:
    return (formula(ops, products + bias * intercept, *operands),)


def take_run(operands: Sequence[Any], rows: slice) -> list[Any]:
    """A formula's operands for some of the grid's rows."""
    return [x[rows] if getattr(x, "shape", (1,))[0] > 1 else x for x in operands]
