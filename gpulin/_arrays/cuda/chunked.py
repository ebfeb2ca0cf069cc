"""A host matrix too large for its GPU. Some rows stay there; the rest cross for each read."""

import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import cupy
import numpy as np

from gpulin._arrays.cuda.csr import CsrBatches, CudaCsr
from gpulin._arrays.cuda.cusparse import SparseOperator
from gpulin._arrays.cuda.dense import CudaDense, gram_product_by_blocks
from gpulin._arrays.cuda.staging import staged
from gpulin._arrays.intake import device_dtype
from gpulin._arrays.interface import Array, Backend, Batches, CsrParts, Matrix

# A copy reaches full speed at the larger size. Below the smaller, launches would be all of the
# time.
_MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES = 1 << 15, 1 << 27
# Of the room, in blocks: two are for staging, and the others for conversions, a transpose and work
# space.
_BLOCKS_IN_ROOM, _SPARE_BLOCKS = 12, 7
# A batch may take this share of the room, and those that are kept twice as much.
_BATCH_SHARE = 0.25
# What rounding and descriptors add to a batch, in bytes.
_BATCH_OVERHEAD = 4096


class ChunkedMatrix(Matrix):
    def __init__(self, backend: Backend, host: Matrix, room: int, *, resident: bool = True) -> None:
        """`host` is prepared, and does what needs no speed. `room` is device memory, in bytes."""
        self.backend, self._host, self._room = backend, host, room
        self.shape, self.dtype, self.entries = host.shape, host.dtype, host.entries
        self.is_sparse, self.feature_squares = host.is_sparse, host.feature_squares
        size = min(max(room // _BLOCKS_IN_ROOM, _MIN_BLOCK_BYTES), _MAX_BLOCK_BYTES)
        self._blocks = self._cut(size)
        self.min_batches = 2 + int(len(self._blocks) * size / max(_BATCH_SHARE * room, size))
        self._kept = max(room // size - _SPARE_BLOCKS, 0) if resident else 0
        self._resident: list[Matrix] = []
        self._live_batches: weakref.WeakSet[Batches] = weakref.WeakSet()
        self._fill_room()

    def _fill_room(self) -> None:
        for rows in self._blocks[len(self._resident) : self._kept]:
            self._resident.append(self._wrap(self._uploaded(self._parts(rows))))

    def _uploaded(self, parts: Sequence[np.ndarray]) -> list[Array]:
        return [self.backend.from_host(*pair) for pair in zip(parts, self._dtypes, strict=True)]

    @property
    def values(self) -> Any:
        return self._host.values

    @property
    def _dtypes(self) -> list[np.dtype]:
        stored, index = device_dtype(self.values), np.dtype(np.int32)
        return [stored, index, index] if self.is_sparse else [stored]

    def _cut(self, size: int) -> list[slice]:
        rows, itemsize = self.shape[0], self._dtypes[0].itemsize
        if self.is_sparse:
            ends = self.values.indptr.astype(np.int64) * (itemsize + 4) + 4 * np.arange(rows + 1)
            cuts = np.searchsorted(ends, np.arange(0, ends[-1], size)).tolist()
        else:
            cuts = range(0, rows, max(1, size // (self.shape[1] * itemsize)))
        return [slice(*pair) for pair in itertools.pairwise(sorted({*cuts, rows}))]

    def _parts(self, rows: slice) -> Sequence[np.ndarray]:
        return self.values.take_run(rows)[:3] if self.is_sparse else [self.values[rows]]

    def _wrap(self, parts: list[Array]) -> Matrix:
        if not self.is_sparse:
            return CudaDense(self.backend, parts[0])
        data, indices, indptr = parts
        block = CsrParts(data, indices, indptr, (len(indptr) - 1, self.shape[1]), True)
        return CudaCsr(self.backend, block, is_block=True)

    def _each_block(self) -> Iterator[tuple[slice, Matrix]]:
        if not self._live_batches:
            self._fill_room()
        yield from zip(self._blocks, self._resident, strict=False)
        if moving := self._blocks[len(self._resident) :]:
            sizes = np.max([[part.size for part in self._parts(rows)] for rows in moving], 0)
            copies = staged(map(self._parts, moving), sizes.tolist(), self._dtypes)
            yield from zip(moving, map(self._wrap, copies), strict=True)

    def product(self, weights: Array, out: Array) -> None:
        for rows, block in self._each_block():
            # Blocks use copies, since cuSPARSE needs arrays that start at aligned addresses.
            part = cupy.empty_like(out[rows])
            block.product(weights, part)
            out[rows] = part

    def transposed_product(self, residuals: Array, out: Array) -> None:
        part = cupy.empty_like(out)
        out.fill(0)
        for rows, block in self._each_block():
            block.transposed_product(residuals[rows].copy(), part)
            out += part

    def gram_product(
        self, direction: Array, bias: float, out: Array, scratch: Array, *weighting: Any
    ) -> None:
        gram_product_by_blocks(self._each_block(), direction, bias, out, scratch, *weighting)

    def row_squares(self, feature_weights: Array) -> Array:
        return self.backend.from_host(self._host.row_squares(feature_weights.get()))

    def gram(self, row_weights: Array, bias: float, sample_size: int) -> Array:
        return self.backend.from_host(self._host.gram(row_weights.get(), bias, sample_size))

    def take_rows(self, rows: np.ndarray) -> Matrix:
        taken = self._host.take_rows(rows)
        taken.prepare()
        return ChunkedMatrix(self.backend, taken, self._room // 4, resident=False)

    def batches(self, order: np.ndarray, size: int) -> Batches:
        self._resident = []  # the batches take their room
        batches = _UploadedBatches(self, order, size, int(2 * _BATCH_SHARE * self._room))
        self._live_batches.add(batches)
        return batches

    def upload_batch(self, rows: np.ndarray) -> tuple[Batches, int]:
        """As the only batch of its own, and its size in bytes."""
        values = self._host.take_rows(rows).values
        parts = self._uploaded(values[:3] if self.is_sparse else [values])
        size = sum(part.nbytes for part in parts) + _BATCH_OVERHEAD
        if self.is_sparse:
            return CsrBatches([SparseOperator(parts[0], parts[1], parts[2], self.shape[1])]), size
        return _WholeBatch(self._wrap(parts)), size


class _WholeBatch(Batches):
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    def product(self, batch: int, weights: Array, out: Array) -> None:
        self._matrix.product(weights, out)

    def transposed_product(self, batch: int, residuals: Array, out: Array) -> None:
        self._matrix.transposed_product(residuals, out)


class _UploadedBatches(Batches):
    """Shuffled rows lie in every block, so a batch is gathered on the host. Some are then kept."""

    def __init__(self, matrix: ChunkedMatrix, order: np.ndarray, size: int, room: int) -> None:
        self._matrix, self._order, self._size, self._room = matrix, order, size, room
        self._kept: dict[int, Batches] = {}

    def product(self, batch: int, weights: Array, out: Array) -> None:
        self._latest: Any = self._kept.get(batch)  # lets go of the one before, ahead of an upload
        if self._latest is None:
            self._latest, size = self._matrix.upload_batch(
                self._order[batch * self._size :][: self._size]
            )
            if size <= self._room:
                self._kept[batch], self._room = self._latest, self._room - size
        self._latest.product(0, weights, out)

    def transposed_product(self, batch: int, residuals: Array, out: Array) -> None:
        self._latest.transposed_product(0, residuals, out)
