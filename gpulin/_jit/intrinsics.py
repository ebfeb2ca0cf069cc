"""What Numba cannot say for itself: vector code for short rows, prefetches, calls by address."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

# By name, so that one that Numba drops fails here, and not in the middle of a fit.
from numba.core.cgutils import (
    alloca_once_value,
    for_range_slice,
    get_or_insert_function,
    unpack_tuple,
    voidptr_t,
)
from numba.extending import intrinsic

_WIDTHS = (16, 8, 4, 2, 1)
_FLAGS = ("contract",)
# Below this many entries, a second loop and the sum of its lanes cost more than they save.
_SHORT_ROW = 32
_VECTOR_BITS = 256
# Of four bytes, in a cache line.
_LINE_ENTRIES = 16
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _SparseRow:
    """Emits code for one CSR row against a row-major (d, k) matrix and a vector of length k.

    LLVM vectorises a loop over k only when k is large, and keeps no sum in a register. So the
    columns are cut into strips of 16, 8, 4, 2 and 1, and each strip is one vector value.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self._context, self._builder, self._types = context, builder, signature.args
        self._values = values
        self._data, self._indices, self._matrix = (self._array(i) for i in (0, 1, 4))
        self._start, self._stop = (
            context.cast(builder, values[i], self._types[i], types.int64) for i in (2, 3)
        )
        self._columns = builder.extract_value(self._matrix.shape, self._types[4].ndim - 1)
        self._float = self._types[4].dtype
        self._alignment = self._float.bitwidth // 8

    def _array(self, position: int) -> Any:
        make = self._context.make_array(self._types[position])
        return make(self._context, self._builder, self._values[position])

    def for_each_strip(self, emit: Callable[[Any, Any], None]) -> None:
        builder, first = self._builder, _INT64(0)
        for width in _WIDTHS:
            stop = builder.and_(self._columns, _INT64(-width))
            with for_range_slice(builder, first, stop, _INT64(width)) as (column, _):
                emit(ir.VectorType(self._context.get_value_type(self._float), width), column)
            first = stop

    def _entries(self) -> Any:
        return for_range_slice(self._builder, self._start, self._stop, _INT64(1))

    def _strip(self, array: Any, offset: Any, strip: Any) -> Any:
        return self._builder.bitcast(self._builder.gep(array.data, [offset]), strip.as_pointer())

    def _value_and_index(self, entry: Any) -> tuple[Any, Any]:
        builder, cast = self._builder, self._context.cast
        value = builder.load(builder.gep(self._data.data, [entry]))
        index = builder.load(builder.gep(self._indices.data, [entry]))
        return (
            cast(builder, value, self._types[0].dtype, self._float),
            cast(builder, index, self._types[1].dtype, types.int64),
        )

    def _read_entry(self, entry: Any, strip: Any, column: Any) -> tuple[Any, Any]:
        """The entry's value in every lane, and the address of its strip of the matrix."""
        builder, (value, index) = self._builder, self._value_and_index(entry)
        lanes = builder.insert_element(strip(ir.Undefined), value, _INT32(0))
        lanes = builder.shuffle_vector(lanes, lanes, ir.VectorType(_INT32, strip.count)(None))
        offset = builder.add(builder.mul(index, self._columns), column)
        return lanes, self._strip(self._matrix, offset, strip)

    def _add_product(self, address: Any, left: Any, right: Any) -> None:
        builder, flags = self._builder, _FLAGS
        term = builder.fmul(left, right, flags=flags)
        total = builder.fadd(builder.load(address, align=self._alignment), term, flags=flags)
        builder.store(total, address, align=self._alignment)

    def gather(self, strip: Any, column: Any) -> None:
        builder = self._builder
        total = alloca_once_value(builder, strip(None))
        with self._entries() as (entry, _):
            value, address = self._read_entry(entry, strip, column)
            self._add_product(total, value, builder.load(address, align=self._alignment))
        target = self._strip(self._array(5), column, strip)
        builder.store(builder.load(total), target, align=self._alignment)

    def scatter(self, strip: Any, column: Any) -> None:
        source = self._strip(self._array(5), column, strip)
        factors = self._builder.load(source, align=self._alignment)
        with self._entries() as (entry, _):
            value, address = self._read_entry(entry, strip, column)
            self._add_product(address, value, factors)

    def dot(self) -> Any:
        builder = self._builder
        total = alloca_once_value(builder, self._context.get_constant(self._float, 0))
        length = builder.sub(self._stop, self._start)
        with builder.if_else(builder.icmp_signed("<", length, _INT64(_SHORT_ROW))) as (short, long):
            with short:
                self._sum_singly(self._start, total)
            with long:
                self._sum_singly(self._sum_in_lanes(length, total), total)
        return builder.load(total)

    def _sum_singly(self, first: Any, total: Any) -> None:
        with for_range_slice(self._builder, first, self._stop, _INT64(1)) as (entry, _):
            self._add_product(total, *self._value_and_weight(entry))

    def _sum_in_lanes(self, length: Any, total: Any) -> Any:
        """Returns the first entry left over. Plain loads fill the lanes sooner than a gather."""
        builder, lanes = self._builder, _VECTOR_BITS // self._float.bitwidth
        kind = ir.VectorType(self._context.get_value_type(self._float), lanes)
        rest = builder.add(self._start, builder.and_(length, _INT64(-lanes)))
        sums = alloca_once_value(builder, kind(None))
        with for_range_slice(builder, self._start, rest, _INT64(lanes)) as (first, _):
            values = weights = kind(ir.Undefined)
            for lane in range(lanes):
                value, weight = self._value_and_weight(builder.add(first, _INT64(lane)))
                values = builder.insert_element(values, value, _INT32(lane))
                weights = builder.insert_element(weights, weight, _INT32(lane))
            self._add_product(sums, values, weights)
        terms = [builder.extract_element(builder.load(sums), _INT32(x)) for x in range(lanes)]
        while half := len(terms) // 2:
            terms = list(map(builder.fadd, terms[:half], terms[half:]))
        builder.store(terms[0], total)
        return rest

    def _value_and_weight(self, entry: Any) -> tuple[Any, Any]:
        value, index = self._value_and_index(entry)
        return value, self._builder.load(self._builder.gep(self._matrix.data, [index]))

    def add(self) -> None:
        factor = self._context.cast(self._builder, self._values[5], self._types[5], self._float)
        with self._entries() as (entry, _):
            value, index = self._value_and_index(entry)
            self._add_product(self._builder.gep(self._matrix.data, [index]), value, factor)


def _are_contiguous(*arrays: Any) -> bool:
    return all(array.layout == "C" for array in arrays)


def _row_intrinsic(emit: Callable[[_SparseRow, Any, Any], None]) -> Any:
    def define(
        _typing: Any, data: Any, indices: Any, start: Any, stop: Any, matrix: Any, vector: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            row = _SparseRow(context, builder, signature, values)
            row.for_each_strip(lambda strip, column: emit(row, strip, column))

        if not _are_contiguous(data, indices, matrix, vector) or matrix.dtype != vector.dtype:
            return None
        return types.void(data, indices, start, stop, matrix, vector), generate

    return intrinsic(define)


# With `row` the entries from `start` to `stop`: `vector[:] = row @ matrix`, and
# `matrix += outer(row, vector)`.
gather_row = _row_intrinsic(_SparseRow.gather)
scatter_row = _row_intrinsic(_SparseRow.scatter)


@intrinsic
def _sparse_dot(_typing: Any, data: Any, indices: Any, start: Any, stop: Any, column: Any) -> Any:
    def generate(*emitting: Any) -> Any:
        return _SparseRow(*emitting).dot()

    signature = column.dtype(data, indices, start, stop, column)
    return (signature, generate) if _are_contiguous(data, indices, column) else None


@intrinsic
def _sparse_add(
    _typing: Any, data: Any, indices: Any, start: Any, stop: Any, column: Any, factor: Any
) -> Any:
    def generate(*emitting: Any) -> None:
        _SparseRow(*emitting).add()

    signature = types.void(data, indices, start, stop, column, factor)
    return (signature, generate) if _are_contiguous(data, indices, column) else None


# The same for one column: `row @ column` as a number, and `column += factor * row`.
sparse_dot: Any = _sparse_dot
sparse_add: Any = _sparse_add


def _element_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.int64)])


def _emit_prefetch(builder: Any, address: Any, level: int) -> None:
    kind = ir.FunctionType(ir.VoidType(), [voidptr_t, _INT32, _INT32, _INT32])
    function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = builder.bitcast(address, voidptr_t)
    builder.call(function, [address, _INT32(0), _INT32(4 - level), _INT32(1)])


@intrinsic
def _prefetch(_typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _emit_prefetch(builder, _element_address(context, builder, signature, values), 1)

    return types.void(array, index), generate


@intrinsic
def _prefetch_row(_typing: Any, data: Any, indices: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        given = list(zip(values, signature.args, strict=True))
        arrays = [context.make_array(kind)(context, builder, x).data for x, kind in given[:2]]
        first, last = (context.cast(builder, x, kind, types.int64) for x, kind in given[2:])
        line = _INT64(_LINE_ENTRIES)
        for array in arrays:
            _emit_prefetch(builder, builder.gep(array, [first]), 1)
        with for_range_slice(builder, builder.add(first, line), last, line) as (entry, _):
            for array in arrays:
                _emit_prefetch(builder, builder.gep(array, [entry]), 2)

    return types.void(data, indices, start, stop), generate


@intrinsic
def _load_eight_bytes(_typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _element_address(context, builder, signature, values)
        return builder.load(builder.bitcast(address, _INT64.as_pointer()), align=1)

    return types.uint64(array, index), generate


@intrinsic
def _store_eight_bytes(_typing: Any, array: Any, index: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _element_address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, _INT64.as_pointer()), align=1)

    return types.void(array, index, types.uint64), generate


@intrinsic
def _call_address(_typing: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(unpack_tuple(builder, values[1]), signature.args[1], strict=True)
        passed = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.float64)
            for value, kind in given
        ]
        function = ir.FunctionType(ir.DoubleType(), [value.type for value in passed])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), passed)

    return types.float64(types.int64, arguments), generate


# `prefetch(array, flat_index)` never faults, whatever the index.
prefetch: Any = _prefetch
# `prefetch_row(data, indices, start, stop)` takes all but a row's start only to the second level of
# cache. The first can await few lines at once, and the weights need those places.
prefetch_row: Any = _prefetch_row
# `load_eight_bytes(array, flat_index)` reads a little-endian number. Neither checks a bound.
load_eight_bytes: Any = _load_eight_bytes
store_eight_bytes: Any = _store_eight_bytes
# `call_address(address, (x, ...))` calls a C function of doubles, and of float64 vectors.
call_address: Any = _call_address
