"""Newton's preconditioner and sampled Hessian, against plain NumPy."""

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import scipy.special
import scipy.stats

import gpulin
from gpulin._arrays import CsrParts, output_backend
from gpulin._losses.logistic import Logistic
from gpulin._losses.softmax import Softmax
from gpulin._penalties import Penalty
from gpulin._solvers import LocalRows, OneHot, Problem, Shard, Stopping, retry
from gpulin._solvers.newton import axes, preconditioner
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.newton.penalty_term import PenaltyTerm
from gpulin._solvers.newton.sampling import Sampler
from gpulin._solvers.newton.solver import solve_newton


def embeddings(rows=600, width=24, classes=12, seed=0):
    """Correlated, off centre, and on scales from 0.1 to 30."""
    generator = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    X = generator.normal(size=(classes, width))[y] + generator.normal(size=(rows, width))
    X = X @ generator.normal(size=(width, width)) / width**0.5 + 2
    return (X * np.geomspace(0.1, 30, width)).astype(np.float32), y


@pytest.fixture
def by_axes(monkeypatch, iterative):
    """Send even a small problem to the axes and, where a matrix has the kernel, to a sample."""
    monkeypatch.setattr(preconditioner, "_steps_for_axes", lambda *_: 0)
    monkeypatch.setattr("gpulin._arrays.host.dense.MIN_KERNEL_WORK", 0)
    monkeypatch.setattr("gpulin._arrays.host.dense._MAX_COMPRESSED_BYTES", 0)


def calls(monkeypatch, owner, name):
    """A list that gets the results of that function."""
    results, function = [], getattr(owner, name)

    def noted(*arguments, **options):
        results.append(function(*arguments, **options))
        return results[-1]

    monkeypatch.setattr(owner, name, noted)
    return results


def device_of(backend):
    return output_backend("cuda:0" if backend.device == "cuda" else "cpu", 2)


@pytest.mark.parametrize(("bias", "penalised"), [(1.0, 0.0), (2.0, 1.0), (0.0, 1.0)])
@pytest.mark.parametrize("whitened", [False, True])
def test_the_axes_invert_their_model_of_each_block(backend, bias, penalised, whitened):
    device, (X, y) = device_of(backend), embeddings(200, 6, 3)
    X = X.astype(float)
    if whitened:
        X = np.linalg.qr(X - X.mean(axis=0))[0] * np.arange(1, 7) + 1
    shard = Shard(device.matrix(X), OneHot(y, np.arange(3)), np.ones((200, 1)), bias)
    problem = Problem(LocalRows(shard), Softmax(), Penalty(), not penalised)
    generator, dtype = np.random.default_rng(1), X.dtype
    weights, residual = generator.random((200, 3)) ** 4, generator.normal(size=(7, 3))
    sums = np.column_stack([X, np.ones(200)]).T @ weights
    rows, solved = problem.rows.map(LossTerm, Softmax(), dtype), device.xp.empty((7, 3))
    assert (axes.shared_axes(problem, rows, dtype).rotation is None) == whitened
    inverse = axes.AxesInverse(problem, rows, PenaltyTerm(problem), dtype, True)
    inverse.set_moments(device.from_host(sums))
    inverse.solve(device.from_host(residual), solved)
    for output, total in enumerate(sums[-1]):
        mean = np.append(sums[:-1, output] / total, bias)
        block = total * np.outer(mean, mean) + np.diag([1] * 6 + [penalised + 1e-6])
        block[:-1, :-1] += total * np.cov(X.T, bias=True)
        expected = np.linalg.solve(block, residual[:, output])
        np.testing.assert_allclose(device.to_host(solved)[:, output], expected, 1e-6, 1e-9)


def test_a_sample_is_unbiased_and_keeps_what_is_above_the_cut(backend):
    device, generator = device_of(backend), np.random.default_rng(0)
    costs = generator.integers(0, 3, (3000, 1)).astype(float)
    curvature = costs * scipy.special.softmax(3 * generator.normal(size=(3000, 55)), axis=1)
    sampler = Sampler(device.matrix(np.ones((3000, 1))), curvature.shape, device.from_host(costs))
    given = device.from_host(curvature), device.from_host(np.array([[0.05]]))
    first, second = (
        scipy.sparse.csr_array(tuple(map(device.to_host, x[:3])), x.shape).toarray()
        for x in (sampler.sample(*given), sampler.sample(*given))
    )
    assert (first != second).any()
    large = curvature >= 0.05 * costs
    np.testing.assert_array_equal(first[large], curvature[large])
    np.testing.assert_allclose(first.sum(axis=0), curvature.sum(axis=0), rtol=0.05)
    assert first[~large].sum() == pytest.approx(curvature[~large].sum(), rel=0.03)
    assert np.count_nonzero(first) / 3000 == pytest.approx(sampler.forecast(*given), rel=0.15)


@pytest.mark.parametrize("intercept", [True, False])
def test_softmax_by_axes_meets_its_optimality_conditions(backend, by_axes, monkeypatch, intercept):
    (X, y), certificates = embeddings(), calls(monkeypatch, retry, "certify")
    samples, weights = calls(monkeypatch, Sampler, "sample"), np.arange(600) % 5 / 2
    model = gpulin.LogisticRegression(fit_intercept=intercept, device=backend.device)
    model.fit(X, y, weights)
    scores = X.astype(float) @ model.coef_.T + model.intercept_
    residuals = weights[:, None] * (scipy.special.softmax(scores, axis=1) - np.eye(12)[y])
    gradient = residuals.T @ X + model.coef_
    assert (gradient**2).sum() / 2 <= 2e-4 * model.objective_
    assert (model.solver_, model.coef_.dtype, len(certificates)) == ("newton", np.float32, 1)
    assert samples or not (backend.device == "cpu" and gpulin._jit.available())


def test_an_svm_by_axes_meets_its_optimality_conditions(backend, by_axes):
    X, y = embeddings()
    model = gpulin.LinearSVC(C=0.1, fit_intercept=False, device=backend.device).fit(X, y)
    signs = 2 * np.eye(12)[y] - 1
    slack = np.maximum(1 - signs * (X.astype(float) @ model.coef_.T), 0)
    gradient = model.coef_ - 0.2 * (signs * slack).T @ X
    assert (gradient**2).sum() / 2 <= 2e-4 * model.objective_
    assert model.solver_ == "newton"


def test_rows_without_weight_do_not_mislead_the_axes_for_long(by_axes):
    X, y = embeddings()
    noise = 1e3 * np.random.default_rng(1).standard_normal(X.shape, np.float32) ** 3
    both = np.vstack([X, noise @ X[:24]]), np.tile(y, 2), np.repeat([1, 0], 600)
    model, expected = (gpulin.LogisticRegression(device="cpu").fit(*x) for x in (both, (X, y)))
    assert model.objective_ == pytest.approx(expected.objective_, rel=2e-4)


def test_a_warm_start_need_not_sum_to_zero_over_classes(by_axes):
    X, y = embeddings()
    model = gpulin.LogisticRegression(warm_start=True, max_iter=50, device="cpu").fit(X, y)
    objective, model.coef_ = model.objective_, model.coef_ + 1
    assert model.fit(X, y).objective_ == pytest.approx(objective, rel=1e-4)


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_search_finds_the_axes_once(by_axes, monkeypatch, on_dask):
    (X, y), found = embeddings(), calls(monkeypatch, axes, "find_axes")
    if on_dask:
        X = pytest.importorskip("dask.array").from_array(X, (300, -1))
    model = gpulin.LogisticRegressionCV(Cs=[1e-3, 0.01, 0.1], cv=2, device="cpu").fit(X, y)
    assert len(found) == 1
    assert model.C_ == 0.1


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("stored", ["d", "f", "e", ml_dtypes.bfloat16])
def test_a_product_over_cells_is_the_dense_one(backend, by_axes, monkeypatch, coupled, stored):
    device, generator = device_of(backend), np.random.default_rng(0)
    X = generator.normal(size=(50, 37)).astype(stored)
    matrix, A = device.matrix(X), np.column_stack([X.astype(float), np.full(50, 2)])
    if np.isinf(matrix.cell_cost(6)):
        pytest.skip("NumPy alone takes the dense product")
    if backend.device == "cuda":
        monkeypatch.setattr("gpulin._arrays.cuda.cells._MAX_LAUNCH_ENTRIES", 1000)
    H = generator.random((50, 6)) * (generator.random((50, 6)) < 0.3)
    V, shares = generator.normal(size=(38, 6)), coupled * H / (H.sum(1, keepdims=True) + 1e-30)
    sparse, out = scipy.sparse.csr_array(H), device.xp.empty((38, 6), dtype=matrix.dtype)
    parts = zip((sparse.data, sparse.indices, sparse.indptr), (out.dtype, "i", "q"), strict=True)
    cells = CsrParts(*(device.from_host(*pair) for pair in parts), H.shape)
    matrix.cell_product(cells, coupled, device.from_host(V, out.dtype), 2.0, out)
    expected = A.T @ (H * (A @ V - (shares * (A @ V)).sum(axis=1, keepdims=True)))
    np.testing.assert_allclose(
        device.to_host(out), expected, atol=100 * np.finfo(out.dtype).eps * 50
    )
    matrix.cell_product(cells, coupled, None, 2.0, out)
    np.testing.assert_allclose(device.to_host(out), A.T @ (H * (1 - shares)), atol=1e-5)


def test_a_gpu_samples_the_hessian_of_many_classes(cuda, by_axes, monkeypatch):
    monkeypatch.setattr("gpulin._arrays.cuda.dense.COST_OF_A_CELL", 1.0)
    (X, y), samples = embeddings(120, 8), calls(monkeypatch, Sampler, "sample")
    model = gpulin.LogisticRegression(device="cuda").fit(X, y)
    assert samples
    expected = gpulin.LogisticRegression(device="cpu").fit(X, y)
    assert model.objective_ == pytest.approx(expected.objective_, rel=2e-4)


def test_tensor_cores_take_the_hessian_and_not_the_gradient(counters, iterative, monkeypatch):
    def rounded(counts):
        return sum(n for name, n in counts.call_details.items() if "tensor_cores" in name)

    def counted(*arguments, gradient=LossTerm.gradient):
        with counters() as counts:
            gradient(*arguments)
        assert not rounded(counts)

    monkeypatch.setattr(LossTerm, "gradient", counted)
    with counters() as counts:
        model = gpulin.LogisticRegression(device="cuda").fit(*embeddings(200, 8, 4))
    assert rounded(counts) > 10
    assert model.optimality_gap_ <= 1e-4


def test_rounding_costs_only_steps_where_it_drowns_the_spread(cuda, iterative):
    X, y = embeddings(200, 4, 3)
    X += np.array([300, 0, 1000, 0], np.float32)
    model, expected = (gpulin.LogisticRegression(device=x).fit(X, y) for x in ("cuda", "cpu"))
    assert model.objective_ == pytest.approx(expected.objective_, rel=2e-4)


def test_the_simulator_rounds_to_tf32_only_when_allowed(counters):
    device = output_backend("cuda:0", 1)
    values = np.array([[1 + 2**-10], [1 + 2**-12], [1 + 2**-11]], np.float32)
    given, out = (values, np.ones((1, 2), np.float32)), device.xp.empty((3, 2), dtype="f")
    for allowed, expected in ((True, [1 + 2**-10, 1, 1 + 2**-10]), (False, values[:, 0].tolist())):
        with device.rounding(allowed):
            device.multiply(*map(device.from_host, given), out)
        assert out.get()[:, 0].tolist() == expected


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_long_product_is_split_into_short_launches(counters, monkeypatch, order, outputs):
    monkeypatch.setattr("gpulin._arrays.cuda.cublas.MAX_LAUNCH_WORK", {"d": 100 * outputs})
    device, generator = output_backend("cuda:0", 1), np.random.default_rng(0)
    X, W = (
        np.asarray(generator.normal(size=(101, 7)), order=order),
        generator.normal(size=(7, outputs)),
    )
    matrix, scores, back = device.matrix(X), *map(device.xp.empty, [(101, outputs), W.shape])
    with counters() as counts:
        matrix.product(device.from_host(W), scores)
        matrix.transposed_product(scores, back)
    assert counts.library_calls >= 2 * 7
    np.testing.assert_allclose(back.get(), X.T @ X @ W)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_estimated_gap_sees_a_free_intercept_under_a_strong_penalty(classes):
    X, y = embeddings(400, 4, classes)[0], np.minimum(np.arange(400) % 16, classes - 1)
    loss, outputs = (
        (Softmax(), np.arange(classes)) if classes > 2 else (Logistic(), np.ones(1, int))
    )
    device = output_backend("cpu", 1)
    shard = Shard(device.matrix(X / 100), OneHot(y, outputs), np.full((400, 1), 1e-6), 1.0)
    problem, start = Problem(LocalRows(shard), loss, Penalty(), True), np.zeros((5, len(outputs)))
    stopping = Stopping(1e-3, None, lambda *_: None, certified=False)
    with device.active():
        found = solve_newton(problem, start, None, stopping, np.float32)
    assert found.objective == pytest.approx(400e-6 * scipy.stats.entropy(np.bincount(y)), rel=2e-3)


def test_a_few_huge_rows_do_not_set_the_axes(backend):
    device, (X, y) = device_of(backend), embeddings()

    def largest_variance():
        shard = Shard(device.matrix(X), OneHot(y, np.arange(12)), np.ones((600, 1)), 1.0)
        problem = Problem(LocalRows(shard), Softmax(), Penalty(), True)
        rows = problem.rows.map(LossTerm, Softmax(), X.dtype)
        return float(axes.shared_axes(problem, rows, X.dtype).variances.max())

    clean = largest_variance()
    X[:3] *= 1e4
    assert largest_variance() < 10 * clean


@pytest.mark.parametrize(("regresses", "features", "most"), [(True, 250, 56), (False, 50, 22)])
def test_a_kink_on_rows_that_do_not_separate_takes_few_steps(iterative, regresses, features, most):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(5000, features))
    y = X.sum(axis=1) / features**0.5 + 0.5 * generator.normal(size=len(X))
    model = gpulin.LinearSVR() if regresses else gpulin.LinearSVC(loss="hinge")
    model.set_params(C=100, device="cpu").fit(X, y if regresses else y > 0)
    assert model.solver_ == "newton"
    assert model.n_iter_ <= most
