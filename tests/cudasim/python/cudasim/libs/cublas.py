"""cuBLAS, on NumPy. Matrices are column-major. A compute type that lets tensor cores round
the operands does round them. Math modes are ignored.
"""

import numpy as np

from cudasim.errors import NotSupported, require
from cudasim.libs import handles, lapack, operands
from cudasim.libs.handles import letter, operate, update
from cudasim.libs.library import Library, data_type, store

library = Library("cublas", soname="libcublas.so.13", invalid=7, not_supported=15, internal=14)
handles.export_basics(library, "cublas{}_v2")
handles.export_setting(library, "cublas{}", "MathMode", "math_mode", "i")
library.export("cublasGetVersion_v2", "pp")(lambda handle, out: store(out, 130000, np.int32))

# cublasComputeType_t -> the real type that is computed in.
_COMPUTE_TYPES = {64: "float16", 65: "float16", 70: "float64", 71: "float64"}
_COMPUTE_TYPES |= dict.fromkeys((68, 69, 74, 75, 77), "float32")
# Those that round float32 operands: to float16, to bfloat16 and to TF32.
_ROUNDINGS = {
    74: lambda x: x.astype(np.float16).astype(np.float32),
    75: lambda x: _with_mantissa(x, 7),
    77: lambda x: _with_mantissa(x, 10),
}


def _with_mantissa(x, bits):
    """To nearest, with ties away from zero, as PTX's `cvt.rna.tf32.f32`."""
    dropped = 23 - bits
    rounded = (x.view(np.uint32) + np.uint32(1 << dropped - 1)) >> dropped << dropped
    return np.where(np.isfinite(x), rounded.view(np.float32), x)


def _begin(handle, name, **details):
    return handles.begin(library, handle, f"cublas.{name}", **details)


def _vector(address, count, step, dtype, what, writes=False):
    require(step != 0, f"the increment of {what} is zero")
    return operands.view(address, max(count, 0), dtype, what, writes=writes, step=step)


def _operand(address, operation, rows, columns, leading, dtype, what):
    """op(X), which is rows x columns."""
    shape = (columns, rows) if operation else (rows, columns)
    return operate(operands.matrix(address, *shape, leading, dtype, what), operation)


# ---- Level 1 ----


def _export_dot(pattern, prefixes, product):
    @library.export_typed(pattern, "pi pi pi p", prefixes)
    def dot(dtype, handle, n, x, incx, y, incy, out):
        state = _begin(handle, "dot", dtype=dtype)
        value = product(_vector(x, n, incx, dtype, "x"), _vector(y, n, incy, dtype, "y"))
        state.write(out, value, dtype, "cublas.dot")


def _export_summary(name, symbols, summarize, result_type=None):
    for prefix, symbol in zip("SDCZ", symbols.split(), strict=False):

        @library.export_typed(f"cublas{symbol}_v2", "pi pi p", prefix)
        def summary(dtype, handle, n, x, incx, out):
            state = _begin(handle, name, dtype=dtype)
            value = summarize(_vector(x, n, incx, dtype, "x")) if n > 0 and incx > 0 else 0
            state.write(out, value, result_type or dtype.char.lower(), f"cublas.{name}")


def _magnitudes(x):
    return np.abs(x.real) + np.abs(x.imag)


_export_dot("cublas{}dot_v2", "SD", np.dot)
_export_dot("cublas{}dotu_v2", "CZ", np.dot)
_export_dot("cublas{}dotc_v2", "CZ", np.vdot)
_export_summary(
    "nrm2",
    "Snrm2 Dnrm2 Scnrm2 Dznrm2",
    lambda x: np.sqrt(np.square(np.abs(x), dtype=np.longdouble).sum()),
)
_export_summary("asum", "Sasum Dasum Scasum Dzasum", lambda x: _magnitudes(x).sum())
_export_summary(
    "iamax", "Isamax Idamax Icamax Izamax", lambda x: _magnitudes(x).argmax() + 1, np.int32
)
_export_summary(
    "iamin", "Isamin Idamin Icamin Izamin", lambda x: _magnitudes(x).argmin() + 1, np.int32
)


@library.export_typed("cublas{}axpy_v2", "pi p pi pi")
def _axpy(dtype, handle, n, alpha, x, incx, y, incy):
    state = _begin(handle, "axpy", dtype=dtype)
    update(
        _vector(y, n, incy, dtype, "y", writes=True),
        state.read(alpha, dtype),
        _vector(x, n, incx, dtype, "x"),
        1,
    )


@library.export_typed("cublas{}scal_v2", "pi p pi")
def _scal(dtype, handle, n, alpha, x, incx):
    alpha = _begin(handle, "scal", dtype=dtype).read(alpha, dtype)
    _vector(x, n, incx, dtype, "x", writes=True)[...] *= alpha


# ---- Level 2 ----


@library.export_typed("cublas{}gemv_v2", "pi ii p pi pi p pi")
def _gemv(dtype, handle, op, m, n, alpha, a, lda, x, incx, beta, y, incy):
    state = _begin(handle, "gemv", op=letter(op), dtype=dtype)
    a = operate(operands.matrix(a, m, n, lda, dtype, "A"), op)
    if m and n:
        product = a @ _vector(x, a.shape[1], incx, dtype, "x")
        update(
            _vector(y, a.shape[0], incy, dtype, "y", writes=True),
            state.read(alpha, dtype),
            product,
            state.read(beta, dtype),
        )


def _export_ger(pattern, prefixes, prepare):
    @library.export_typed(pattern, "p ii p pi pi pi", prefixes)
    def ger(dtype, handle, m, n, alpha, x, incx, y, incy, a, lda):
        state = _begin(handle, "ger", dtype=dtype)
        product = np.outer(
            _vector(x, m, incx, dtype, "x"), prepare(_vector(y, n, incy, dtype, "y"))
        )
        update(
            operands.output_matrix(a, m, n, lda, dtype, "A"), state.read(alpha, dtype), product, 1
        )


_export_ger("cublas{}ger_v2", "SD", np.asarray)
_export_ger("cublas{}geru_v2", "CZ", np.asarray)
_export_ger("cublas{}gerc_v2", "CZ", np.conj)


# ---- Level 3 ----


def _multiply(
    handle, name, op_a, op_b, m, n, k, alpha, beta, addresses, leading, types, compute, code=None
):
    """C = alpha op(A) op(B) + beta C for each (A, B, C) in ``addresses``."""
    rounded = _ROUNDINGS.get(code) if types[0] == np.float32 else None
    details = {"tensor_cores": True} if rounded else {}
    state = _begin(handle, name, op=letter(op_a) + letter(op_b), dtype=types[0], **details)
    if (
        types[0] != types[1]
        or compute not in (types[2], np.float32)
        or types[2].itemsize < types[0].itemsize
    ):
        raise NotSupported(f"A, B, C of types {', '.join(map(str, types))}, computed in {compute}")
    alpha, beta = state.read(alpha, compute), state.read(beta, compute)
    wide = np.promote_types(compute, np.float32)
    for a, b, c in addresses:
        require(c not in (a, b) or 0 in (m, n, k), "C must not overlap A or B")
        a = _operand(a, op_a, m, k, leading[0], types[0], "A").astype(wide, copy=False)
        b = _operand(b, op_b, k, n, leading[1], types[1], "B").astype(wide, copy=False)
        if rounded:
            a, b = rounded(a), rounded(b)
        update(
            operands.output_matrix(c, m, n, leading[2], types[2], "C"), alpha, (b.T @ a.T).T, beta
        )


def _compute_type(code, result):
    if code not in _COMPUTE_TYPES:
        raise NotSupported(f"compute type {code}")
    real = np.dtype(_COMPUTE_TYPES[code])
    return np.promote_types(real, np.complex64) if result.kind == "c" else real


def _strided(a, stride_a, b, stride_b, c, stride_c, count, types):
    require(count >= 0, "negative batch count")
    steps = [
        stride * dtype.itemsize
        for stride, dtype in zip((stride_a, stride_b, stride_c), types, strict=False)
    ]
    return [(a + i * steps[0], b + i * steps[1], c + i * steps[2]) for i in range(count)]


def _pointers(address, count):
    return operands.view(address, count, np.uint64, "an array of pointers").tolist()


@library.export_typed("cublas{}gemm_v2", "p ii iii p pi pi p pi")
def _gemm(dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    _multiply(
        handle,
        "gemm",
        op_a,
        op_b,
        m,
        n,
        k,
        alpha,
        beta,
        [(a, b, c)],
        (lda, ldb, ldc),
        [dtype] * 3,
        dtype,
    )


@library.export("cublasGemmEx", "p ii iii p pii pii p pii ii")
def _gemm_ex(
    handle,
    op_a,
    op_b,
    m,
    n,
    k,
    alpha,
    a,
    type_a,
    lda,
    b,
    type_b,
    ldb,
    beta,
    c,
    type_c,
    ldc,
    compute,
    _algo,
):
    types = [data_type(code) for code in (type_a, type_b, type_c)]
    _multiply(
        handle,
        "gemm",
        op_a,
        op_b,
        m,
        n,
        k,
        alpha,
        beta,
        [(a, b, c)],
        (lda, ldb, ldc),
        types,
        _compute_type(compute, types[2]),
        compute,
    )


library.export("cublasSgemmEx", "p ii iii p pii pii p pii")(lambda *args: _gemm_ex(*args, 68, -1))


@library.export_typed("cublas{}gemmBatched", "p ii iii p pi pi p pi i")
def _gemm_batched(dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
    def addresses():  # read once the call has begun
        yield from zip(_pointers(a, count), _pointers(b, count), _pointers(c, count), strict=False)

    _multiply(
        handle,
        "gemmBatched",
        op_a,
        op_b,
        m,
        n,
        k,
        alpha,
        beta,
        addresses(),
        (lda, ldb, ldc),
        [dtype] * 3,
        dtype,
    )


@library.export_typed("cublas{}gemmStridedBatched", "p ii iii p pil pil p pil i")
def _gemm_strided(
    dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, count
):
    _multiply(
        handle,
        "gemmStridedBatched",
        op_a,
        op_b,
        m,
        n,
        k,
        alpha,
        beta,
        _strided(a, sa, b, sb, c, sc, count, [dtype] * 3),
        (lda, ldb, ldc),
        [dtype] * 3,
        dtype,
    )


@library.export("cublasGemmStridedBatchedEx", "p ii iii p piil piil p piil iii")
def _gemm_strided_ex(
    handle,
    op_a,
    op_b,
    m,
    n,
    k,
    alpha,
    a,
    type_a,
    lda,
    sa,
    b,
    type_b,
    ldb,
    sb,
    beta,
    c,
    type_c,
    ldc,
    sc,
    count,
    compute,
    _algo,
):
    types = [data_type(code) for code in (type_a, type_b, type_c)]
    _multiply(
        handle,
        "gemmStridedBatchedEx",
        op_a,
        op_b,
        m,
        n,
        k,
        alpha,
        beta,
        _strided(a, sa, b, sb, c, sc, count, types),
        (lda, ldb, ldc),
        types,
        _compute_type(compute, types[2]),
        compute,
    )


@library.export_typed("cublas{}syrk_v2", "p ii ii p pi p pi")
def _syrk(dtype, handle, upper, op, n, k, alpha, a, lda, beta, c, ldc):
    state = _begin(handle, "syrk", op=letter(op), dtype=dtype)
    a, c = _operand(a, op, n, k, lda, dtype, "A"), operands.output_matrix(c, n, n, ldc, dtype, "C")
    full = c.copy()
    update(full, state.read(alpha, dtype), a @ a.T, state.read(beta, dtype))
    np.copyto(c, full, where=lapack.triangle(n, upper))


@library.export_typed("cublas{}trsm_v2", "p iiii ii p pi pi")
def _trsm(dtype, handle, right, upper, op, unit, m, n, alpha, a, lda, b, ldb):
    alpha = _begin(handle, "trsm", op=letter(op), dtype=dtype).read(alpha, dtype)
    size = n if right else m
    a, b = (
        operands.matrix(a, size, size, lda, dtype, "A"),
        operands.output_matrix(b, m, n, ldb, dtype, "B"),
    )
    if b.size:
        b[...] = lapack.blas("trsm", dtype)(
            alpha, a, b, side=right, lower=not upper, trans_a=op, diag=unit
        )


@library.export_typed("cublas{}geam", "p ii ii p pi p pi pi")
def _geam(dtype, handle, op_a, op_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc):
    state = _begin(handle, "geam", op=letter(op_a) + letter(op_b), dtype=dtype)
    total = None
    for scale, address, op, leading, what in (
        (alpha, a, op_a, lda, "A"),
        (beta, b, op_b, ldb, "B"),
    ):
        if (scale := state.read(scale, dtype)) != 0:
            require(
                address != c or (op == 0 and leading == ldc),
                "an in-place operand must match C's layout",
            )
            term = _operand(address, op, m, n, leading, dtype, what)
            term = term if scale == 1 else scale * term
            total = term if total is None else total + term
    operands.output_matrix(c, m, n, ldc, dtype, "C")[...] = 0 if total is None else total


@library.export_typed("cublas{}dgmm", "p i ii pi pi pi")
def _dgmm(dtype, handle, right, m, n, a, lda, x, incx, c, ldc):
    _begin(handle, "dgmm", dtype=dtype)
    x = _vector(x, n if right else m, incx, dtype, "x") if incx else operands.view(x, 1, dtype, "x")
    scaled = operands.matrix(a, m, n, lda, dtype, "A") * (x if right else x[:, None])
    operands.output_matrix(c, m, n, ldc, dtype, "C")[...] = scaled


# ---- Batched LU ----


def _squares(address, count, n, leading, dtype, what, writes=False):
    return [
        operands.matrix(pointer, n, n, leading, dtype, what, writes=writes)
        for pointer in _pointers(address, count)
    ]


def _pivots(address, count, n, writes=False):
    return operands.view(address, count * n, np.int32, "the pivots", writes=writes).reshape(
        count, n
    )


@library.export_typed("cublas{}getrfBatched", "pi pi ppi")
def _getrf_batched(dtype, handle, n, a, lda, pivots, info, count):
    _begin(handle, "getrfBatched", dtype=dtype)
    factors = _squares(a, count, n, lda, dtype, "A", writes=True)
    pairs = zip(factors, _pivots(pivots, count, n, writes=True), strict=False)
    operands.output(info, count, np.int32, "info")[...] = [
        lapack.factor_lu(*pair) for pair in pairs
    ]


@library.export_typed("cublas{}getrsBatched", "piii pi p pi pi")
def _getrs_batched(dtype, handle, op, n, columns, a, lda, pivots, b, ldb, info, count):
    _begin(handle, "getrsBatched", dtype=dtype)
    for lu, order, sides in zip(
        _squares(a, count, n, lda, dtype, "A"),
        _pivots(pivots, count, n),
        _pointers(b, count),
        strict=False,
    ):
        lapack.solve_lu(lu, order, operands.output_matrix(sides, n, columns, ldb, dtype, "B"), op)
    store(info, 0, np.int32)


@library.export_typed("cublas{}getriBatched", "pi pi p pi pi")
def _getri_batched(dtype, handle, n, a, lda, pivots, c, ldc, info, count):
    _begin(handle, "getriBatched", dtype=dtype)
    info = operands.output(info, count, np.int32, "info")
    factors, inverses = (
        _squares(a, count, n, lda, dtype, "A"),
        _squares(c, count, n, ldc, dtype, "C", writes=True),
    )
    for i, order in enumerate(_pivots(pivots, count, n)):
        inverses[i][...] = np.eye(n)
        lapack.solve_lu(factors[i], order, inverses[i], 0)
        info[i] = next(iter(np.flatnonzero(factors[i].diagonal() == 0) + 1), 0)
