"""Libraries that train a model for many labels, each with all the cores.

The one-vs-rest entrants solve one problem: the squared hinge at C=1, with a penalised intercept.
The peers stop at their default tolerance.
"""

import functools
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import gpulin
from bench.entrants import CORES

PRUNE = 0.01


class Trained(NamedTuple):
    seconds: float
    size: int
    """Bytes of the saved model or, for a peer that saves none, of its weights."""
    best: np.ndarray
    """Each test row's best label."""


Train = Callable[[Any, Any, Any, Path], Trained]
"""From the rows, their sparse indicator matrix, the test rows, and a folder to work in."""


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def train_gpulin(X: Any, Y: Any, test_X: Any, folder: Path, **options: Any) -> Trained:
    model = gpulin.LinearSVC(device="cpu", n_jobs=CORES, **options)
    seconds, _ = _timed(lambda: model.fit(X, Y))
    gpulin.save(model, folder / "model")
    return Trained(seconds, _folder_size(folder), model.predict_top_k(test_X, 1)[0][:, 0])


_shared: dict[str, Any] = {}


def _liblinear_label(label: int) -> np.ndarray:
    from liblinear import liblinearutil

    problem, targets = _shared["problem"], _shared["Y"][:, [label]].toarray()[:, 0]
    np.ctypeslib.as_array(problem.y, (problem.l,))[:] = 2.0 * targets - 1
    model = liblinearutil.train(problem, "-s 1 -B 1 -q")
    return np.ctypeslib.as_array(model.w, (problem.n,)) * model.get_labels()[0]


def _liblinear(X: Any, Y: Any, test_X: Any, _folder: Path) -> Trained:
    """It has no multilabel mode, so a process on each core takes labels in turn."""
    from liblinear import liblinearutil

    def fit() -> np.ndarray:
        _shared.update(
            problem=liblinearutil.problem(np.ones(Y.shape[0]), rows, bias=1), Y=Y.tocsc()
        )
        with multiprocessing.get_context("fork").Pool(CORES) as pool:
            return np.array(pool.map(_liblinear_label, range(Y.shape[1]), 1 + Y.shape[1] // 64))

    rows = X.astype(float)
    seconds, weights = _timed(fit)
    scores = test_X[:, : weights.shape[1] - 1] @ weights[:, :-1].T + weights[:, -1]
    return Trained(seconds, weights.nbytes, scores.argmax(axis=1))


def _libmultilabel(X: Any, Y: Any, test_X: Any, _folder: Path) -> Trained:
    from libmultilabel.linear import train_1vsrest

    given = (scipy.sparse.csr_matrix(Y, dtype=int), X.astype(float))
    seconds, model = _timed(lambda: train_1vsrest(*given, options="-s 1 -B 1", verbose=False))
    return Trained(seconds, model.weights.nbytes, model.predict_values(test_X).argmax(axis=1))


def _napkinxc(kind: str, X: Any, Y: Any, test_X: Any, folder: Path, **options: Any) -> Trained:
    from napkinxc import models

    model = getattr(models, kind)(str(folder), threads=CORES, **options)
    labels = scipy.sparse.csr_matrix(Y, dtype=np.float32)
    seconds, _ = _timed(lambda: model.fit(X, labels))
    return Trained(seconds, _folder_size(folder), np.ravel(model.predict(test_X, top_k=1)))


def _fasttext(X: Any, Y: Any, test_X: Any, folder: Path) -> Trained:
    """On the same terms, as words. Thousands of labels need its hierarchical softmax."""
    import fasttext

    def words(matrix: Any, prefix: str) -> list[str]:
        rows = np.split(matrix.indices, matrix.indptr[1:-1])
        return [" ".join(f"{prefix}{column}" for column in row.tolist()) for row in rows]

    lines = zip(words(Y, "__label__"), words(X, "w"), strict=True)
    (folder / "rows").write_text("".join(f"{labels} {text}\n" for labels, text in lines))
    options = {"lr": 0.5, "epoch": 25, "dim": 50, "loss": "ova" if Y.shape[1] < 1000 else "hs"}
    train = functools.partial(fasttext.train_supervised, thread=CORES, verbose=0, **options)
    seconds, model = _timed(lambda: train(str(folder / "rows")))
    model.save_model(str(folder / "model"))
    best = [int(x[0].removeprefix("__label__")) for x in model.predict(words(test_X, "w"))[0]]
    return Trained(seconds, (folder / "model").stat().st_size, np.array(best))


ONE_VS_REST: dict[str, Train] = {
    "LIBLINEAR": _liblinear,
    "LibMultiLabel": _libmultilabel,
    "napkinXC, one-vs-rest": functools.partial(
        _napkinxc,
        "BR",
        liblinear_solver="L2R_L2LOSS_SVC_DUAL",
        liblinear_c=1,
        weights_threshold=PRUNE,
    ),
}
OTHERS: dict[str, Train] = {
    "napkinXC, label tree": functools.partial(_napkinxc, "PLT"),
    "fastText": _fasttext,
}
