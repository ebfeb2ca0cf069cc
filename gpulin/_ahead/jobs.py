"""Small jobs that between them call every kernel, with each type that input commonly has."""

import io
import itertools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpulin import _estimators as models
from gpulin import text
from gpulin._arrays import output_backend, read_features, weigh
from gpulin.io import read_svmlight

# Large enough for kernels, also in scoring, and too large for a direct solve.
_ROWS, _ROW_ENTRIES, _MANY_FEATURES, _FEW_FEATURES = 4200, 32, 8192, 128
# Classes have a kernel of their own once enough of them share each read of a row.
_MANY_CLASSES, _RARE_CLASSES = 8, 32


class Job(NamedTuple):
    work: Callable[["Job"], None]
    values: str = "float32"
    indices: str = "int32"

    def run(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # no fit needs to converge
            self.work(self)


def all_jobs() -> list[Job]:
    """scikit-learn's vectorizers count in int64, and its svmlight reader indexes in it."""
    certified = (_two_classes, _svm, _logistic, _shared_rows, _momentum, _rare_labels, _l1)
    types = itertools.product(("float32", "float64", "int64"), ("int32", "int64"))
    jobs = [Job(work, *each) for each in types for work in (*certified, _products, _online)]
    return jobs + [Job(work) for work in (_sparse_weights, _embeddings, _text, _svmlight)]


def _rows(job: Job, width: int) -> Any:
    run = width // _ROW_ENTRIES
    columns = np.random.default_rng(0).integers(run, size=(_ROWS, _ROW_ENTRIES))
    columns = (columns + run * np.arange(_ROW_ENTRIES)).ravel()
    indptr = _ROW_ENTRIES * np.arange(_ROWS + 1)
    X = scipy.sparse.csr_array((np.ones(len(columns), job.values), columns, indptr), (_ROWS, width))
    X.indices, X.indptr = X.indices.astype(job.indices), X.indptr.astype(job.indices)
    return X


def _use(model: Any, X: Any, classes: int) -> None:
    model.set_params(device="cpu", n_jobs=1).fit(X, np.arange(_ROWS) % classes).predict(X)


def _svm(job: Job, classes: int = _MANY_CLASSES) -> None:
    for loss in ("squared_hinge", "hinge"):
        _use(models.LinearSVC(loss=loss, max_iter=3), _rows(job, _MANY_FEATURES), classes)


def _logistic(job: Job, classes: int = _MANY_CLASSES) -> None:
    _use(models.LogisticRegression(max_iter=3), _rows(job, _MANY_FEATURES), classes)


def _two_classes(job: Job) -> None:
    _svm(job, 2)
    _logistic(job, 2)


def _momentum(job: Job) -> None:
    """It starts after two rounds of slow passes, and a higher limit would go to Newton's steps."""
    for classes in (2, _MANY_CLASSES):
        _use(models.LinearSVC(C=1e3, tol=2e-6, max_iter=19), _rows(job, _MANY_FEATURES), classes)


def _rare_labels(job: Job) -> None:
    X = _rows(job, _MANY_FEATURES)
    for tol in (0.5, 1e-7):  # the second works in float64
        _use(models.LinearSVC(tol=tol, max_iter=1, prune=0.01), X, _RARE_CLASSES)


def _sparse_weights(job: Job) -> None:
    for dtype in (np.float32, np.float64):
        rows, model = _rows(job, _FEW_FEATURES), models.MultinomialNB(device="cpu", n_jobs=1)
        model.fit(rows, np.arange(_ROWS) % 512).sparsify().predict(rows.astype(dtype))


def _l1(job: Job) -> None:
    for classes in (2, 3):
        X = _rows(job, _MANY_FEATURES)
        _use(models.LinearSVC(penalty="l1", max_iter=2), X, classes)
        _use(models.LogisticRegression(l1_ratio=1, max_iter=2), X, classes)
    _use(models.LinearSVC(penalty="l1", C=100, max_iter=12), X, 2)  # rows leave its model


def _products(job: Job) -> None:
    """Any fit may go on in float64."""
    for width in (_MANY_FEATURES, _FEW_FEATURES):
        _use(models.RidgeClassifier(max_iter=3), _rows(job, width), 2)
    X = _rows(job, _MANY_FEATURES)
    _use(models.MultinomialNB(), X, 2)
    matrix = output_backend("cpu", 1).matrix(read_features(X).values)
    for dtype in {matrix.dtype, np.dtype(np.float64)}:
        weights, scores = np.ones((_MANY_FEATURES + 1, 1), dtype), np.ones((_ROWS, 1), dtype)
        total = np.empty_like(weights)
        matrix.gram_product(weights, 1.0, total, np.empty_like(scores), weigh, scores)
        matrix.row_squares(weights[:-1])
        few = matrix.backend.matrix(read_features(_rows(job, _FEW_FEATURES * 8)).values)
        few.gram(np.ones(_ROWS, dtype), 1.0, 8)


def _online(job: Job) -> None:
    sparse, dense = _rows(job, _MANY_FEATURES), _rows(job, _FEW_FEATURES).toarray()
    for rows, classes in itertools.product((sparse, dense), (2, 3)):
        _use(models.Perceptron(max_iter=1, average=True), rows, classes)
        _use(models.SGDClassifier(max_iter=1, learning_rate="constant"), rows, classes)
        _use(models.SGDClassifier(max_iter=1, random_state=0), rows, classes)
    for loss in models.SGDClassifier._losses:  # a regressor's kernels are the same
        _use(models.SGDClassifier(loss, max_iter=1, random_state=0), sparse, 2)


def _embeddings(_job: Job) -> None:
    """Newton's method samples the Hessian only of a large problem."""
    generator = np.random.default_rng(0)
    centres = generator.normal(size=(64, 256))
    rows = centres[np.arange(_ROWS) % 64] + generator.normal(size=(_ROWS, 256))
    for dtype in (np.float16, np.float64):
        _use(models.LogisticRegression(max_iter=4), rows.astype(dtype), 64)
    _use(models.LogisticRegression(max_iter=1), np.tile(rows.astype(np.float16), 4), 2)


def _shared_rows(job: Job) -> None:
    """Threads share a problem's rows only from ten million entries on."""
    from gpulin._solvers.dual_cd import threads

    X = scipy.sparse.vstack([_rows(job, _MANY_FEATURES)] * 80)
    X.indices, X.indptr = X.indices.astype(job.indices), X.indptr.astype(job.indices)
    for model in (models.LinearSVC(), models.LogisticRegression()):
        model.set_params(C=1e-3, max_iter=1, device="cpu", n_jobs=2)
        model.fit(X, np.arange(X.shape[0]) % 2)
    for dtype, rate_type in ("ff", "df", "dd"):
        weights, rates = np.ones((2, 1), dtype), np.ones(2, rate_type)
        threads.add_copies(np.ones((2, 2, 1), dtype), weights, rates, rates, weights[1:], 0, 1)


def _text(_job: Job) -> None:
    documents = [f"the word{row} and word{row // 2} " * 20 for row in range(_ROWS)]
    for options in ({"stop_words": ["the"]}, {"analyzer": "char_wb"}):
        text.CountVectorizer(**options, n_jobs=1).fit(documents).transform(documents)
    text.HashingVectorizer(all_scripts=True, n_jobs=1).transform([*documents, "漢字"])


def _svmlight(_job: Job) -> None:
    read_svmlight(io.BytesIO(b"1 1:0.5 2:1\n" * 200_000))
