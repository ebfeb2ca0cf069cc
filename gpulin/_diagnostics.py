"""Every CUDA kernel against the CPU, on data small enough that compiling takes most of the time."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.base import clone

from gpulin._arrays import Backend, CsrParts, output_backend, read_features, to_numpy, weigh
from gpulin._estimators import LinearSVC, LogisticRegression, SGDClassifier
from gpulin._losses.hinge import Hinge
from gpulin._losses.logistic import Logistic
from gpulin._penalties import Penalty
from gpulin._solvers import LocalRows, Problem, Shard, Stopping
from gpulin._solvers.batch_dual.solver import solve_batch_dual
from gpulin._solvers.dispatch import without_host_fallback
from gpulin.text import TfidfVectorizer

# Float32 sums in another order differ by far less, and a wrong kernel by far more.
_ROUNDING = 1e-4
# Two fits that are certified within this of the optimum are within it of each other.
_TOL = 1e-3
# Tensor cores keep 11 bits of each operand.
_HALF_ROUNDING = 2e-3
_TWO_EPOCHS: dict[str, Any] = {"max_iter": 2, "tol": None, "random_state": 0}


class Outcome(NamedTuple):
    name: str
    passed: bool
    detail: str


def check_gpu(device: str) -> Iterator[Outcome]:
    """A check that raises has failed, and the others still run."""
    for name, limit, compute in _checks():
        try:
            with warnings.catch_warnings(action="error", category=UserWarning):
                pairs = list(zip(compute("cpu"), compute(device), strict=True))
            error = np.max([np.linalg.norm(b - a) / np.linalg.norm(a) for a, b in pairs])
            detail = f"differs by {error:.0e}, of {limit:.0e} allowed"
            yield Outcome(name, bool(error <= limit), detail)
        except Exception as fault:
            message = " ".join(str(fault).split())
            yield Outcome(name, False, f"{type(fault).__name__}: {message:.300}")


def _checks() -> Iterator[tuple[str, float, Callable[[str], list[Any]]]]:
    generator, bind = np.random.default_rng(0), functools.partial
    dense = generator.standard_normal((300, 40), np.float32) * (generator.random((300, 40)) < 0.2)
    sparse = scipy.sparse.csr_array(dense)
    scores = dense[:, :9].reshape(-1, 3, 3).sum(axis=2) + generator.gumbel(size=(300, 3))
    labels = scores.argmax(axis=1)
    for form, X in (("dense", dense), ("sparse", sparse)):
        yield f"{form} products", _ROUNDING, bind(_products, X, None)
        large = scipy.sparse.vstack([sparse] * 9, "csr") if X is sparse else np.tile(X, (4, 1))
        yield f"{form} products, in chunks", _ROUNDING, bind(_products, large, 2**15)
    sgd = SGDClassifier(learning_rate="constant", penalty="l1", **_TWO_EPOCHS)
    yield "a schedule in float64", _ROUNDING, bind(_weights, sgd, sparse.astype(float), labels)
    sgd = SGDClassifier(
        "log_loss", batch_size=700, **_TWO_EPOCHS, average=True, early_stopping=True
    )
    for form, X in (("sparse", large), ("dense", np.tile(dense, (9, 1)) + np.float32(3))):
        yield f"large {form} minibatches", _ROUNDING, bind(_weights, sgd, X, np.tile(labels, 9))
    sgd = SGDClassifier("log_loss", batch_size=60, max_iter=3, tol=1.0, n_iter_no_change=1)
    sgd.set_params(random_state=0)
    yield "minibatches to a plateau", _ROUNDING, bind(_weights, sgd, dense, labels)
    yield "class weights", _TOL, bind(_balanced_objective, dense, labels)
    for name, model, y in (
        ("hinge", LinearSVC(loss="hinge", tol=_TOL), labels),
        ("softmax", LogisticRegression(tol=_TOL), labels),
        ("L1", LogisticRegression(l1_ratio=1, tol=_TOL), labels > 0),
    ):
        yield f"Newton's method, {name}", _TOL, bind(_objective, model, sparse, y)
    # Past a warp of classes threads share a row, and with many scores the certificate is in blocks.
    for name, rows in (("many classes", 300), ("certificate in blocks", 4200)):
        X = generator.standard_normal((rows, 6), np.float32)
        y = (X @ generator.standard_normal((6, 64))).argmax(axis=1)
        y[:64] = np.arange(64)
        model = LogisticRegression(C=1 / rows, tol=_TOL)
        yield f"softmax, {name}", _TOL, bind(_objective, model, X, y)
    yield "half precision", _HALF_ROUNDING, bind(_rounded_products, dense.astype(np.float16))
    yield "sampled Hessian", _ROUNDING, bind(_cell_products, dense, sparse[:, :5])
    wide = scipy.sparse.hstack([sparse] * 8, "csr")[:60]
    model = LinearSVC(C=0.01, tol=_TOL)
    yield "Newton's method, many features", _TOL, bind(_objective, model, wide, labels[:60])
    yield "dual ascent by batches", _TOL, bind(_dual_ascent, sparse, labels)
    yield "tf-idf", _ROUNDING, _tfidf


def _products(X: Any, allowance: int | None, device: str) -> list[np.ndarray]:
    backend, generator, results = output_backend(device, 1), np.random.default_rng(1), []
    backend.allowance = allowance or backend.allowance
    (rows, width), xp = X.shape, backend.xp
    with backend.active():
        matrix = backend.matrix(read_features(X).values)
        for outputs, dtype in ((1, np.float32), (1, np.float64), (3, np.float32)):
            weights, by_row = (
                backend.from_host(generator.random((n, outputs)), dtype) for n in (width + 1, rows)
            )
            scores = xp.empty_like(by_row)
            gradient = xp.empty_like(weights)
            image = xp.empty_like(weights)
            matrix.gram_product(weights, 1.0, image, scores, weigh, by_row)
            matrix.biased_product(weights, 1.0, scores)
            matrix.biased_transposed_product(by_row, 1.0, gradient)
            results += [scores, gradient, image]
        results += [
            matrix.row_squares(weights[:-1, :1].copy()),
            matrix.gram(by_row[:, 0], 1.0, rows),
        ]
        results += _batch_products(backend, matrix.batches(generator.permutation(rows), 64), width)
        return [matrix.feature_squares, *map(backend.to_host, results)]


def _rounded_products(X: np.ndarray, device: str) -> list[np.ndarray]:
    backend = output_backend(device, 1)
    with backend.active(), backend.rounding(True):
        matrix, weights = backend.matrix(X), backend.from_host(X[: X.shape[1], :8], np.float32)
        scores = backend.xp.empty((len(X), 8), dtype=np.float32)
        matrix.product(weights, scores)
        matrix.transposed_product(scores, weights)
        return [backend.to_host(scores), backend.to_host(weights)]


def _cell_products(X: np.ndarray, cells: Any, device: str) -> list[np.ndarray]:
    backend, results = output_backend(device, 1), []
    with backend.active():
        parts = (abs(cells.data), cells.indices, cells.indptr.astype(np.int64))
        data, indices, indptr = map(backend.from_host, parts)
        matrix, cells = backend.matrix(X), CsrParts(data, indices, indptr, cells.shape)
        direction = backend.from_host(X[: X.shape[1] + 1, : cells.shape[1]])
        for given in (direction, None):
            results.append(backend.xp.empty_like(direction))
            matrix.cell_product(cells, True, given, 1.0, results[-1])
        return list(map(backend.to_host, results))


def _batch_products(backend: Backend, batches: Any, width: int) -> list[Any]:
    scores, gradient = (backend.xp.ones((n, 1), dtype=np.float32) for n in (64, width))
    batches.product(1, gradient, scores)
    batches.transposed_product(1, scores, gradient)
    return [scores, gradient]


def _weights(model: Any, X: Any, y: np.ndarray, device: str) -> list[np.ndarray]:
    model = clone(model).set_params(device=device).fit(X, y)
    return [model.coef_, getattr(model, "predict_proba", model.decision_function)(X)]


def _balanced_objective(X: np.ndarray, y: np.ndarray, device: str) -> list[float]:
    """Labels that are on a GPU are counted there."""
    backend = output_backend(device, 1)
    with backend.active():
        X, y = backend.from_host(X), backend.from_host(y)
    return _objective(LinearSVC(class_weight="balanced", tol=_TOL), X, y, device)


def _objective(model: Any, X: Any, y: np.ndarray, device: str) -> list[float]:
    """A warm start follows the first fit, since it has kernels of its own."""
    with without_host_fallback():
        model = clone(model).set_params(device=device, warm_start=True).fit(X, y)
        return [model.objective_, model.set_params(C=2 * model.C).fit(X, y).objective_]


def _dual_ascent(X: Any, labels: np.ndarray, device: str) -> list[float]:
    """On its own, so that no other solver can make up for it."""
    backend, results = output_backend(device, 1), []
    targets = np.where(labels > 0, 1, -1).astype(np.int8)[:, None]
    stopping = Stopping(_TOL, 200, lambda *_: None)
    with backend.active():
        matrix = backend.matrix(read_features(X).values)
        rows = LocalRows(Shard(matrix, targets, np.full(targets.shape, 0.1), 1.0))
        start = np.zeros((X.shape[1] + 1, 1), np.float32)
        for loss in (Hinge(), Logistic()):
            problem = Problem(rows, loss, Penalty(), loss.smooth)
            solution = solve_batch_dual(problem, start, None, stopping)
            start = solution.weights
            results += [solution.objective, 1 - solution.gap]
    return results


def _tfidf(device: str) -> list[np.ndarray]:
    vectorizer = TfidfVectorizer(sublinear_tf=True, device=device)
    return [to_numpy(vectorizer.fit_transform(["a warm, warm film", "", "a long and dull film"]))]
