"""Who races, and how each is called. Every fit has no intercept, and returns `coef_`."""

import functools
import importlib
import importlib.util
import itertools
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from bench.objectives import EPSILON, L1_RATIOS, SVR_LOSSES

CORES = joblib.cpu_count()
# Each one's module, and how to get it.
PEERS = {
    "scikit-learn": ("sklearn", "pip install scikit-learn"),
    "LIBLINEAR": ("liblinear", "pip install liblinear-multicore"),
    "Snap ML": ("snapml", "pip install snapml"),
    "PyTorch": ("torch", "pip install torch"),
    "cuML": ("cuml", "install RAPIDS' cuML for your CUDA"),
    "skglm": ("skglm", "pip install skglm"),
    "LibMultiLabel": ("libmultilabel", "pip install libmultilabel"),
    "napkinXC": ("napkinxc", "pip install napkinxc"),
    "fastText": ("fasttext", "pip install fasttext-wheel"),
    "Vowpal Wabbit": ("vowpalwabbit", "pip install vowpalwabbit"),
    "pandas": ("pandas", "pip install pandas"),
    "dask-ml": ("dask_ml", "pip install dask-ml"),
}
_NO_LIMIT = 1_000_000


@dataclass(frozen=True)
class Entrant:
    library: str
    solver: str
    dtype: str = "float32"
    gpu: bool = False
    threads: int = CORES
    """For BLAS, OpenMP and the library's own pool."""

    def __str__(self) -> str:
        name = " ".join(filter(None, (self.library, self.solver, "GPU" * self.gpu)))
        return name + ", one thread" * (self.threads < CORES)

    def ladder(self) -> list[float]:
        """Tolerances from loose to tight, in the same steps for all."""
        if self.library == "gpulin":
            return [0.9, *(10 ** (-step / 3) for step in range(1, 13))]
        by_mean_gradient = self.solver.startswith(("lbfgs", "newton"))
        by_mean_gradient |= self.library in ("cuML", "skglm")
        return [10 ** (-step / 3) for step in range(6 if by_mean_gradient else -5, 28)]


@functools.cache
def is_installed(library: str) -> bool:
    """If not, the first call says how to get it."""
    module, advice = PEERS[library]
    if importlib.util.find_spec(module) is None:
        print(f"Skipping {library}: to race it, {advice}.", file=sys.stderr)
        return False
    return True


def peers(loss: str, X: Any, y: np.ndarray, gpu: bool = False) -> list[Entrant]:
    """Every installed peer that can solve this problem, the likeliest winners first."""
    found = [peer for peer in _all_peers(loss, X, y, gpu) if is_installed(peer.library)]
    return [form for peer in found for form in thread_settings(peer)]


def thread_settings(peer: Entrant) -> list[Entrant]:
    """A library that shares small products among threads is often faster on one."""
    has_no_pool = peer.library == "LIBLINEAR" or (
        peer.library == "scikit-learn" and peer.solver in ("dual", "primal", "sag", "saga")
    )
    return [peer] if has_no_pool or peer.gpu or CORES == 1 else [replace(peer, threads=1), peer]


def _all_peers(loss: str, X: Any, y: np.ndarray, gpu: bool) -> Iterator[Entrant]:
    if loss in L1_RATIOS:
        for dtype in ("float32", "float64"):
            yield from (Entrant(library, "", dtype) for library in ("skglm", "scikit-learn"))
        if loss == "lasso":
            yield Entrant("Snap ML", "primal")
        return
    if loss in ("crammer_singer", *SVR_LOSSES):
        smooth = loss == "squared_epsilon_insensitive"
        forms = ["dual", "primal, threaded", "primal"] if smooth else ["dual"]
        yield from (Entrant("LIBLINEAR", form, "float64") for form in forms)
        yield from (Entrant("scikit-learn", form, "float64") for form in forms[::2])
        return
    if loss.startswith("l1_"):
        yield from (
            Entrant("LIBLINEAR", form, "float64") for form in ("primal, threaded", "primal")
        )
        yield Entrant("scikit-learn", "primal", "float64")
        if loss == "l1_logistic":
            yield from (Entrant("skglm", "", dtype) for dtype in ("float64", "float32"))
        return
    wide, dense = X.shape[1] > 1000, isinstance(X, np.ndarray)
    forms = ["dual"] if loss == "hinge" else ["dual", "primal"] if wide else ["primal", "dual"]
    if loss != "softmax":
        for form in forms:
            if (loss, form) != ("logistic", "dual"):  # it has no threaded form of that one
                yield Entrant("LIBLINEAR", f"{form}, threaded", "float64")
            yield Entrant("LIBLINEAR", form, "float64")
        for form in forms if loss == "logistic" else ["dual"]:
            yield Entrant("Snap ML", form)
            if gpu:
                yield Entrant("Snap ML", form, gpu=True)
        for form in forms:
            yield Entrant("scikit-learn", form, "float64")
    if loss in ("logistic", "softmax"):
        solvers = ["newton-cg", "lbfgs", "sag", "saga"]
        unknowns = X.shape[1] * (int(y.max()) + 1 if loss == "softmax" else 1)
        if unknowns <= 10_000:  # it stores the whole Hessian
            solvers.insert(2, "newton-cholesky")
        for solver, dtype in itertools.product(solvers, ("float32", "float64")):
            yield Entrant("scikit-learn", solver, dtype)
    if loss != "hinge":
        for on_gpu in {False, gpu}:
            yield Entrant("PyTorch", "lbfgs", gpu=on_gpu)
    if gpu and y.ndim == 1 and (dense or loss in ("logistic", "softmax")):
        yield Entrant("cuML", "", gpu=True)


def fit(
    entrant: Entrant, tol: float | None, loss: str, X: Any, y: np.ndarray, C: float = 1.0
) -> np.ndarray:
    """A `tol` of None leaves the solver and its stopping rule at the library's defaults."""
    return _FITS[entrant.library](entrant, tol, loss, X, y, C)


def _least_squares(library: Any, loss: str, alpha: float, **options: Any) -> Any:
    """gpulin, scikit-learn and skglm name these alike."""
    if loss == "lasso":
        return library.Lasso(alpha=alpha, fit_intercept=False, **options)
    return library.ElasticNet(alpha=alpha, l1_ratio=L1_RATIOS[loss], fit_intercept=False, **options)


def gpulin_model(loss: str, rows: int = 0, **options: Any) -> Any:
    """Least squares needs the number of `rows`, to turn C into alpha."""
    import gpulin

    if loss in L1_RATIOS:
        return _least_squares(gpulin, loss, 1 / (options.pop("C") * rows), **options)
    if loss in SVR_LOSSES:
        return gpulin.LinearSVR(loss=loss, epsilon=EPSILON, fit_intercept=False, **options)
    if loss == "crammer_singer":
        return gpulin.LinearSVC(multi_class=loss, fit_intercept=False, **options)
    if loss == "l1_logistic":
        return gpulin.LogisticRegression(l1_ratio=1, fit_intercept=False, **options)
    if loss == "l1_squared_hinge":
        return gpulin.LinearSVC("l1", fit_intercept=False, **options)
    if loss in ("logistic", "softmax"):
        return gpulin.LogisticRegression(fit_intercept=False, **options)
    return gpulin.LinearSVC(loss=loss, fit_intercept=False, **options)


def _fit_gpulin(
    entrant: Entrant, tol: float | None, loss: str, X: Any, y: Any, C: float
) -> np.ndarray:
    options = {"C": C} if tol is None else {"C": C, "tol": tol}
    device = "cuda" if entrant.gpu else "cpu"
    return gpulin_model(loss, X.shape[0], device=device, **options).fit(X, y).coef_


def _binary_targets(y: np.ndarray) -> list[np.ndarray]:
    if y.ndim == 2:
        return [np.ascontiguousarray(column) for column in y.T]
    return [y] if y.max() == 1 else [(y == label).astype(int) for label in range(y.max() + 1)]


def _one_core_each(fit_one: Any, y: np.ndarray) -> np.ndarray:
    """Give a serial solver every core, by running its one-vs-rest problems side by side."""
    targets = _binary_targets(y)
    if len(targets) == 1:
        return np.atleast_2d(fit_one(targets[0]))
    with ThreadPoolExecutor(CORES) as pool:
        return np.vstack(list(pool.map(fit_one, targets)))


def _fit_sklearn(
    entrant: Entrant, tol: float | None, loss: str, X: Any, y: Any, C: float
) -> np.ndarray:
    from sklearn import linear_model
    from sklearn.svm import LinearSVC, LinearSVR

    if loss in L1_RATIOS:
        limits = {} if tol is None else {"tol": tol, "max_iter": _NO_LIMIT}
        return _least_squares(linear_model, loss, 1 / (C * len(y)), **limits).fit(X, y).coef_
    options: dict[str, Any] = {"C": C, "fit_intercept": False, "random_state": 0}
    if loss == "l1_logistic":
        loss, options["l1_ratio"] = "logistic", 1
    if loss == "l1_squared_hinge":
        loss, options["penalty"] = "squared_hinge", "l1"
    if tol is not None:
        options.update(tol=tol, max_iter=_NO_LIMIT)
        if entrant.solver in ("dual", "primal"):
            options["dual"] = entrant.solver == "dual"
        if loss in ("logistic", "softmax"):
            options["solver"] = "liblinear" if "dual" in options else entrant.solver

    if loss in SVR_LOSSES:
        return LinearSVR(loss=loss, epsilon=EPSILON, **options).fit(X, y).coef_
    if loss == "crammer_singer":
        return LinearSVC(multi_class=loss, **options).fit(X, y).coef_

    def fit_one(target: np.ndarray) -> np.ndarray:
        if loss in ("logistic", "softmax"):
            return linear_model.LogisticRegression(**options).fit(X, target).coef_
        return LinearSVC(loss=loss, **options).fit(X, target).coef_

    whole = loss == "softmax" or (tol is None and y.ndim == 1)
    return fit_one(y) if whole else _one_core_each(fit_one, y)


def _fit_liblinear(
    entrant: Entrant, tol: float | None, loss: str, X: Any, y: Any, C: float
) -> np.ndarray:
    from liblinear.liblinearutil import problem, train

    solvers = {"hinge": (3, 3), "squared_hinge": (1, 2), "logistic": (7, 0)}
    solvers |= {"l1_logistic": (6, 6), "l1_squared_hinge": (5, 5), "crammer_singer": (4, 4)}
    solvers |= {"epsilon_insensitive": (13, 13), "squared_epsilon_insensitive": (12, 11)}
    dual, primal = solvers[loss]
    options = f"-q -c {C} -p {EPSILON} -s {dual if entrant.solver.startswith('dual') else primal}"
    options += "" if tol is None else f" -e {tol}"
    threaded = entrant.solver.endswith("threaded")
    converted = problem(np.zeros(X.shape[0]), X)

    def fit_one(target: np.ndarray) -> np.ndarray:
        labelled = converted.copy()
        labelled.y = np.ctypeslib.as_ctypes(target.astype(np.float64))
        model = train(labelled, f"{options} -m {CORES}" if threaded else options)
        if loss == "crammer_singer":
            labels = model.get_labels()
            return np.ctypeslib.as_array(model.w, (X.shape[1], len(labels))).T[np.argsort(labels)]
        weights = np.ctypeslib.as_array(model.w, (X.shape[1],))
        return weights * (1 if loss in SVR_LOSSES or model.get_labels()[0] == 1 else -1)

    if loss in ("crammer_singer", *SVR_LOSSES):
        return fit_one(y)
    if threaded:
        return np.vstack([fit_one(target) for target in _binary_targets(y)])
    return _one_core_each(fit_one, y)


def _fit_snapml(
    entrant: Entrant, tol: float | None, loss: str, X: Any, y: Any, C: float
) -> np.ndarray:
    import snapml

    options: dict[str, Any] = {"use_gpu": entrant.gpu, "regularizer": 1 / C}
    if tol is not None:
        options.update(tol=tol, max_iter=_NO_LIMIT, n_jobs=256 if entrant.gpu else entrant.threads)
    if loss == "lasso":
        model = snapml.LinearRegression(penalty="l1", dual=False, **options)
    elif loss == "logistic":
        model = snapml.LogisticRegression(dual=entrant.solver != "primal", **options)
    else:
        model = snapml.SupportVectorMachine(loss=loss, **options)
    targets = [y] if y.ndim == 1 else _binary_targets(y)
    coefs = []
    for target in targets:
        model.fit(X, target)
        coefs.append(np.array(model.coef_))
    return np.vstack(coefs)


def _fit_torch(
    entrant: Entrant, tol: float | None, loss: str, X: Any, y: Any, C: float
) -> np.ndarray:
    import torch
    from torch.nn import functional

    device = "cuda" if entrant.gpu else "cpu"
    torch.set_num_threads(entrant.threads)

    def tensor(matrix: Any) -> Any:
        if isinstance(matrix, np.ndarray):
            return torch.from_numpy(matrix).to(device)
        parts = (matrix.indptr, matrix.indices, matrix.data)
        return torch.sparse_csr_tensor(*parts, size=matrix.shape).to(device)

    rows = tensor(X)
    columns = rows.T if isinstance(X, np.ndarray) else tensor(X.T.tocsr())
    target = tensor(y if loss == "softmax" else 2 * np.column_stack(_binary_targets(y)) - 1)
    count = int(y.max()) + 1 if loss == "softmax" else target.shape[1]
    weights = torch.zeros((X.shape[1], count), device=device)
    optimizer = torch.optim.LBFGS(
        [weights],
        max_iter=10_000,
        tolerance_grad=(tol or 1e-4) * C * X.shape[0],
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def evaluate() -> Any:
        scores = (rows @ weights.detach()).requires_grad_()
        if loss == "softmax":
            total = functional.cross_entropy(scores, target, reduction="sum")
        elif loss == "logistic":
            total = functional.softplus(-target * scores).sum()
        else:
            total = functional.relu(1 - target * scores).square().sum()
        total = C * total
        total.backward()
        weights.grad = columns @ scores.grad + weights.detach()
        return total.detach() + 0.5 * weights.detach().square().sum()

    optimizer.step(evaluate)
    return weights.detach().cpu().numpy().T


def _fit_cuml(
    _entrant: Entrant, tol: float | None, loss: str, X: Any, y: Any, C: float
) -> np.ndarray:
    import cuml

    options: dict[str, Any] = {"C": C, "fit_intercept": False, "output_type": "numpy"}
    if tol is not None:
        options.update(tol=tol, max_iter=100_000)
    if loss in ("logistic", "softmax"):
        return np.atleast_2d(cuml.LogisticRegression(**options).fit(X, y).coef_)
    return np.atleast_2d(cuml.svm.LinearSVC(loss=loss, **options).fit(X, y).coef_)


def _fit_skglm(
    _entrant: Entrant, tol: float | None, loss: str, X: Any, y: Any, C: float
) -> np.ndarray:
    import skglm

    options = {} if tol is None else {"tol": tol, "max_iter": 1000}
    if loss in L1_RATIOS:
        return _least_squares(skglm, loss, 1 / (C * len(y)), **options).fit(X, y).coef_
    model = skglm.SparseLogisticRegression(
        alpha=1 / (C * X.shape[0]), fit_intercept=False, **options
    )
    return np.atleast_2d(model.fit(X, y).coef_)


_FITS = {
    "skglm": _fit_skglm,
    "gpulin": _fit_gpulin,
    "scikit-learn": _fit_sklearn,
    "LIBLINEAR": _fit_liblinear,
    "Snap ML": _fit_snapml,
    "PyTorch": _fit_torch,
    "cuML": _fit_cuml,
}
