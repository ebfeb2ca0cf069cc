"""The matrix interface and fused formulas, against plain NumPy."""

import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpulin._arrays import choose_backend, read_features, weigh
from gpulin._arrays.unused import on_used_features, touched_bytes, widened
from tests.support import each_storage, host

reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def open_backend(backend):
    return choose_backend(backend.device, read_features([[0.0]]), 0, 3)


def assert_close(actual, expected, dtype):
    scale = 1 + np.abs(expected).max(initial=0)
    np.testing.assert_allclose(
        host(actual), expected, rtol=0, atol=200 * np.finfo(dtype).eps * scale
    )


def _centred(ops, scores, weights):
    return weights * (scores - ops.row_sum(weights * scores) / ops.row_sum(weights))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("gpulin._arrays.host.matrix._MIN_SHARED_SPARSE_ENTRIES", 16)
    monkeypatch.setattr("gpulin._arrays.host.matrix._MIN_SHARED_DENSE_ENTRIES", 16)
    monkeypatch.setattr("gpulin._arrays.host.dense._BLOCK_ELEMENTS", 16)
    monkeypatch.setattr("gpulin._arrays.host.formulas._CHUNK_ELEMENTS", 64)


@each_storage
@pytest.mark.parametrize("types", ["ff", "dd", "fd"])
@reusing_fixtures
@given(
    rows=st.integers(1, 200),
    features=st.integers(1, 60),
    columns=st.sampled_from([1, 2, 7, 31, 37]),
    density=st.sampled_from([0, 0.05, 0.9]),
    order=st.sampled_from("CF"),
)
def test_products_and_norms(
    backend, small_blocks, store, types, rows, features, columns, density, order
):
    generator, (stored, dtype) = np.random.default_rng(rows), types
    dense = generator.normal(size=(rows, features)) * (generator.random((rows, features)) < density)
    X = dense.astype(stored, order=order)
    dense = X.astype(float)
    W, R, H = (
        generator.random((height, columns)).astype(dtype) for height in (features + 1, rows, rows)
    )
    device = open_backend(backend)
    with device.active():
        matrix, put = device.matrix(read_features(store(X)).values), device.from_host
        scores, gradient = put(np.full_like(R, np.nan)), put(np.full_like(W, np.nan))
        matrix.product(put(W[:-1]), scores)
        assert_close(scores, dense @ W[:-1], dtype)
        matrix.transposed_product(put(R), gradient[:-1])
        assert_close(gradient[:-1], dense.T @ R, dtype)
        assert_close(matrix.feature_squares, np.sum(dense**2, axis=0), stored)
        assert_close(matrix.row_squares(put(W[:-1, :1], stored)), dense**2 @ W[:-1, :1], stored)

        padded = np.column_stack([dense, np.full(rows, 2.0)])
        assert_close(matrix.gram(put(H[:, 0]), 2.0, rows), padded.T @ (H[:, :1] * padded), dtype)
        for formula in (weigh, _centred):
            matrix.gram_product(put(W), 2.0, gradient, scores, formula, put(H))
            moves, scale = formula(_PlainOps, padded @ W, H), np.abs(padded.T) @ np.abs(padded @ W)
            assert_close(host(gradient) / (1 + scale), padded.T @ moves / (1 + scale), dtype)

        picked = generator.permutation(rows)[: 1 + rows // 2]
        matrix.take_rows(picked).product(put(W[:-1]), scores[: len(picked)])
        assert_close(scores[: len(picked)], dense[picked] @ W[:-1], dtype)


@each_storage
@pytest.mark.parametrize("columns", [1, 3])
def test_batches_cover_their_rows_even_when_empty(backend, store, columns):
    generator = np.random.default_rng(0)
    X, W, R = (generator.normal(size=shape) for shape in ((11, 6), (6, columns), (4, columns)))
    order = generator.permutation(11)[:10]
    X[order[4:8]] = 0
    device = open_backend(backend)
    with device.active():
        batches, put = (
            device.matrix(read_features(store(X)).values).batches(order, 4),
            device.from_host,
        )
        for batch in (2, 0, 1):
            rows = X[order[4 * batch : 4 * batch + 4]]
            scores, gradient = put(np.ones((len(rows), columns))), put(np.ones_like(W))
            batches.product(batch, put(W), scores)
            batches.transposed_product(batch, put(R[: len(rows)]), gradient)
            assert_close(scores, rows @ W, float)
            assert_close(gradient, rows.T @ R[: len(rows)], float)


def test_a_sampled_gram_matrix_is_close_to_the_whole():
    generator = np.random.default_rng(0)
    X, weights = generator.normal(1, 1, (20_000, 4)), generator.random(20_000) ** 8
    features = read_features(scipy.sparse.csr_array(X))
    gram = choose_backend("cpu", features, 0, 1).matrix(features.values).gram(weights, 1.0, 2000)
    np.testing.assert_allclose(gram[:4, :4], X.T @ (weights[:, None] * X), rtol=0.1)


@pytest.mark.parametrize("bias", [0.0, 2.0])
def test_the_gram_matrix_of_short_unsorted_rows_is_exact(compiled, bias):
    generator = np.random.default_rng(0)
    X = scipy.sparse.random_array((500, 60), density=0.05, format="csr", rng=generator)
    X = X[:, generator.permutation(60)]
    weights = generator.random(500) * (generator.random(500) < 0.8)
    features = read_features(X)
    matrix = choose_backend("cpu", features, 0, 2).matrix(features.values)
    padded = np.column_stack([X.toarray(), np.full(500, bias)])
    assert not X.has_sorted_indices
    assert matrix.gram_cost < 60 * 60 / 2
    np.testing.assert_allclose(matrix.gram(weights, bias, 500), padded.T @ (weights * padded.T).T)


def test_only_a_small_and_full_csr_matrix_is_made_dense():
    def wrapped(rows, density):
        X = scipy.sparse.random_array((rows, 400), density=density, format="csr", rng=0)
        features = read_features(X)
        return X, choose_backend("cpu", features, 0, 1).matrix(features.values)

    X, matrix = wrapped(100, 0.5)
    assert not matrix.is_sparse
    np.testing.assert_array_equal(matrix.rows(np.arange(100)), X.toarray())
    assert wrapped(100, 0.1)[1].is_sparse
    assert wrapped(400, 0.5)[1].is_sparse


def _elementwise(ops, grid, by_row, by_column, factor):
    result = ops.where(grid > by_row, ops.exp(-ops.abs(grid)), ops.minimum(grid, 0.5)) * factor
    return result, result * by_column, grid


def _along_rows(ops, grid, by_row, by_column, factor):
    shifted = grid - ops.row_max(grid * by_column)
    return shifted / ops.row_sum(ops.abs(shifted) + factor), shifted * by_row, grid


class _PlainOps:
    abs, exp, minimum, where = np.abs, np.exp, np.minimum, staticmethod(np.where)
    row_max = staticmethod(lambda x: x.max(axis=1, keepdims=True))
    row_sum = staticmethod(lambda x: x.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("formula", "total"), [(_elementwise, False), (_elementwise, True), (_along_rows, True)]
)
@pytest.mark.parametrize("shape", [(1, 1), (3000, 1), (700, 3), (41, 32), (50, 33), (9, 100)])
def test_formulas_store_in_place_and_sum(backend, small_blocks, formula, total, shape):
    generator = np.random.default_rng(0)
    arrays = [generator.normal(size=size) for size in (shape, (shape[0], 1), (1, shape[1]))]
    stored, *summed = formula(_PlainOps, *arrays, 1.5)
    device = open_backend(backend)
    with device.active():
        operands = [device.from_host(array.copy()) for array in arrays]
        sums = device.from_host(np.full((2, 1 if total else shape[1]), np.nan))
        device.apply(formula, *operands, 1.5, out=operands[:1], sums=sums)
    assert_close(operands[0], stored, float)
    expected = np.sum(summed, axis=1)
    assert_close(sums, expected.sum(axis=1, keepdims=True) if total else expected, float)


@pytest.mark.parametrize("types", ["ff", "dd", "fd"])
@pytest.mark.parametrize("indices", [np.int32, np.int64])
def test_a_compiled_product_reads_rows_of_every_length(compiled, types, indices):
    generator, (stored, dtype) = np.random.default_rng(0), types
    is_set = generator.permuted(np.tri(150, k=-1), axis=1)  # row i has i entries
    X = scipy.sparse.csr_array((is_set * generator.normal(size=(150, 150))).astype(stored))
    X.indices, X.indptr = X.indices.astype(indices), X.indptr.astype(indices)
    weights, scores = generator.normal(size=(150, 1)).astype(dtype), np.empty((150, 1), dtype)
    features = read_features(X)
    matrix = choose_backend("cpu", features, 0, 1).matrix(features.values)
    assert matrix.kernel_arrays
    matrix.product(weights, scores)
    assert_close(scores, X.toarray().astype(float) @ weights, dtype)


@pytest.mark.parametrize("width", [1, 50, 5000, 10**9])
@pytest.mark.parametrize("entries", [0, 1, 300])
def test_a_matrix_on_its_used_features_keeps_its_values(width, entries):
    generator = np.random.default_rng(entries)
    columns, more = (generator.integers(width, size=size) for size in (entries, 3))
    rows = generator.integers(7, size=entries)
    X = scipy.sparse.csr_array((generator.random(entries), (rows, columns)), (7, width))
    used, narrow = on_used_features(X, more, more[:0])
    assert used.tolist() == sorted({*columns.tolist(), *more.tolist()})
    assert narrow.shape == (7, len(used))
    assert used[narrow.indices].tolist() == X.indices.tolist()
    assert narrow.data.tolist() == X.data.tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the whole width is counted")
@pytest.mark.parametrize("step", [1, 100, 5000, 500_000])
def test_a_widened_vector_allocates_no_more_than_is_counted_for_it(step):
    width = 1 << 20
    used = np.arange(0, width, step)
    values = np.ones(len(used))
    widened(values, used, width)  # the first call also fills Python's own caches
    tracemalloc.start()
    try:
        wide = widened(values, used, width)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held <= touched_bytes(used, width, wide.itemsize) + 10_000
    np.testing.assert_array_equal(np.flatnonzero(wide), used)
