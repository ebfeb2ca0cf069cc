"""Adapters for the linear models' solvers. scikit-learn has already checked the input."""

import inspect
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import sklearn
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight

from gpulin import _estimators as models
from gpulin._arrays import Features, choose_backend, count_matrix, output_backend, read_features
from gpulin.accel._calls import Arguments, Call, Declined

# What scikit-learn takes for each stored entry and output, on text at C=1.
_SECONDS_AN_ENTRY = 1e-7
# No default is lower. A script that asks for fewer steps may mean to stop early.
_MIN_MAX_ITER = 100
# A certificate's own rounding. Solvers aim below it, which still makes the weights more exact.
_LEAST_PROVABLE_GAP, _LEAST_AIM = 1e-13, 1e-26
# However loose `tol` is, scikit-learn's last step may go far past it.
_LARGEST_GAP = 1e-6


class Precision(NamedTuple):
    """How near the optimum a solver of scikit-learn's gets, where `tol` bounds a gradient."""

    factor: float
    power: int

    def gap(self, tol: float) -> float:
        return min(self.factor * tol**self.power, _LARGEST_GAP)


# From comparing objectives. The excess goes with the square of `tol`, or at a kink with itself.
SMOOTH, DUAL, KINKED = Precision(1e-2, 2), Precision(1e-5, 2), Precision(1e-3, 1)
LASSO = Precision(1e-5, 1)

_TRAIN_ARGUMENTS = "X y is_sparse solver tol bias C class_weight max_iter seed epsilon weights"
# Compiled code need not have a signature of its own.
LIBLINEAR = inspect.Signature(
    [inspect.Parameter(x, inspect.Parameter.POSITIONAL_ONLY) for x in _TRAIN_ARGUMENTS.split()]
)
# By LIBLINEAR's number for a solver: a model with its objective, and how near it gets.
_LIBLINEAR_SOLVERS: dict[int, tuple[str, dict[str, Any], Precision]] = {
    0: ("LogisticRegression", {"solver": "liblinear"}, SMOOTH),
    1: ("LinearSVC", {}, DUAL),
    2: ("LinearSVC", {}, SMOOTH),
    3: ("LinearSVC", {"loss": "hinge"}, KINKED),
    4: ("LinearSVC", {"multi_class": "crammer_singer"}, KINKED),
    5: ("LinearSVC", {"penalty": "l1"}, KINKED),
    6: ("LogisticRegression", {"solver": "liblinear", "l1_ratio": 1.0}, KINKED),
    7: ("LogisticRegression", {"solver": "liblinear"}, DUAL),
    11: ("LinearSVR", {"loss": "squared_epsilon_insensitive"}, SMOOTH),
    12: ("LinearSVR", {"loss": "squared_epsilon_insensitive"}, DUAL),
    13: ("LinearSVR", {"loss": "epsilon_insensitive"}, KINKED),
}
_SAG = ("sag", "saga")
_EXACT = ("cholesky", "svd")
# Up to this many rows or features, a factorisation beats any iteration on a CPU.
_MAX_FACTORISED = 4000
# What scikit-learn takes to count a stored entry for a class.
_SECONDS_A_COUNT = 1e-9


def liblinear(call: Call, given: Arguments) -> tuple[np.ndarray, np.ndarray]:
    """The weights, whose last column is that of the constant feature, and the steps."""
    name, arguments, precision = _LIBLINEAR_SOLVERS[given.solver]
    X, y, weights, classes = _read(given.X), given.y, given.weights, len(given.class_weight)
    outputs, is_joint = _outputs_for(classes), "multi_class" in arguments
    wins = given.is_sparse or precision is not KINKED
    _require_gain(call, X, outputs, given.max_iter, wins_on_a_cpu=wins)
    arguments = {**arguments, "C": given.C, "fit_intercept": given.bias > 0}
    arguments["intercept_scaling"] = given.bias if given.bias > 0 else 1.0
    if not classes:
        arguments["epsilon"] = given.epsilon
    else:
        y, factors = y.astype(np.intp), np.asarray(given.class_weight)
        _require_weight_in_each_class(y, weights * factors[y])
        if outputs == 1 or is_joint or np.all(factors == 1):
            weights = weights * factors[y]
        else:  # a class's weight counts only in its own problem
            y = y[:, None] == np.arange(classes)
            arguments["class_weight"] = [{0: 1.0, 1: factor} for factor in factors.tolist()]
    gap = precision.gap(given.tol)
    model = _fit(call, getattr(models, name), gap, (X, y, weights), **arguments)
    table = _with_intercept(model, given.bias, np.float64)
    if is_joint and classes == 2:
        table = np.concatenate([-table, table]) / 2
    return np.asfortranarray(table), _steps(model, given.max_iter, outputs)


def _with_intercept(model: Any, bias: float, dtype: Any) -> np.ndarray:
    columns = [np.atleast_2d(model.coef_)]
    if bias > 0:
        columns.append(np.reshape(model.intercept_, (-1, 1)) / bias)
    return np.hstack(columns, dtype=dtype)


def logistic(call: Call, given: Arguments) -> tuple[Any, ...]:
    """For a path of one strength: the weights, with the intercept last, it, and the steps.

    From scikit-learn 1.10 that may be an `alpha`, `y` comes encoded, and its weights multiplied.
    """
    X, classes, is_older = _read(given.X), given.classes, hasattr(given, "penalty")
    (C,) = given.Cs or [1 / alpha if alpha else np.inf for alpha in given.alphas]
    if np.isinf(C):
        raise Declined("without a penalty the optimum may not exist, or not be unique")
    if given.coef is not None:
        raise Declined("it has a warm start")
    if given.solver == "liblinear":
        return given.run()  # it reaches the other adapter
    outputs, l1_ratio, weights = _outputs_for(len(classes)), given.l1_ratio, _row_weights(given)
    if is_older:
        l1_ratio = {"l2": 0.0, "l1": 1.0}.get(given.penalty, l1_ratio)
    # L-BFGS is quick on a dense softmax, if only by stopping far from its optimum.
    wins = _is_sparse(given) or not (l1_ratio or (outputs > 1 and given.solver == "lbfgs"))
    _require_gain(call, X, outputs, given.max_iter, wins_on_a_cpu=wins)
    y = np.searchsorted(classes, given.y) if is_older else given.y.astype(np.intp)
    if is_older and given.class_weight is not None:
        named = {"classes": classes, "y": given.y, "sample_weight": weights}
        weights = weights * compute_class_weight(given.class_weight, **named)[y]
    _require_weight_in_each_class(y, weights)
    arguments = {"C": C, "l1_ratio": l1_ratio, "fit_intercept": given.fit_intercept}
    gap = (SMOOTH if l1_ratio < 1 else KINKED).gap(given.tol)
    model = _fit(call, models.LogisticRegression, gap, (X, y, weights), **arguments)
    if outputs > 1:  # any shift of them all is as good
        model.intercept_ = model.intercept_ - model.intercept_.mean()
    table = _with_intercept(model, given.fit_intercept, given.X.dtype)
    table = np.asarray(table, order="C" if sklearn.__version__.startswith("1.8.") else "F")
    _draw_seeds(given, 1)
    strengths = [np.array([C])] if is_older else [given.alphas, given.Cs]
    return table[None] if outputs > 1 else table, *strengths, _steps(model, given.max_iter)


def _row_weights(given: Arguments) -> np.ndarray:
    weights, rows = given.sample_weight, given.X.shape[0]
    return np.ones(rows) if weights is None else np.broadcast_to(np.asarray(weights, float), rows)


def _draw_seeds(given: Arguments, count: int) -> None:
    """As the solver would have, so that the program's later random numbers stay the same."""
    generator = check_random_state(given.random_state)
    for _ in range(count if given.solver in _SAG else 0):
        generator.randint(1, np.iinfo(np.int32).max)


def ridge(call: Call, given: Arguments) -> tuple[Any, ...]:
    """The weights, the steps, an intercept if one is asked for, and the solver's name.

    `y` comes centred, and so does a dense `X`.
    """
    X, y, is_sparse = _read(given.X), given.y.reshape(len(given.y), -1), _is_sparse(given)
    solver, outputs = given.solver, y.shape[1]
    if solver == "auto":
        solver = "lbfgs" if given.positive else "sparse_cg" if is_sparse else "cholesky"
    alpha = np.broadcast_to(np.ravel(given.alpha), outputs).astype(float)
    if not alpha.all():
        raise Declined("without a penalty the optimum may not be unique")
    if solver == "svd" and is_sparse:
        raise Declined("that solver refuses sparse input")
    if solver in _EXACT:
        _require_gain(call, X, outputs, None, wins_on_a_cpu=min(X.shape) > _MAX_FACTORISED)
    else:
        _require_gain(call, X, outputs, given.max_iter, wins_on_a_cpu=is_sparse)
    arguments = {
        "alpha": alpha if np.ptp(alpha) else alpha[0],
        "positive": given.positive,
        "fit_intercept": is_sparse and (given.fit_intercept or given.return_intercept),
    }
    gap = 0.0 if solver in _EXACT else SMOOTH.gap(given.tol)
    model = _fit(call, models.Ridge, gap, (X, y, given.sample_weight), **arguments)
    dtype = given.X.dtype
    by_feature = solver in _EXACT and _solves_by_feature(given)
    coef = np.array(model.coef_, dtype, order="F" if by_feature else "C")
    taken = _steps(model, given.max_iter, outputs) if solver in ("lsqr", *_SAG) else None
    _draw_seeds(given, outputs)
    if not given.return_intercept:
        return coef, taken, solver
    intercept = np.asarray(model.intercept_, dtype)
    return coef, taken, intercept[0] if outputs == 1 else intercept, solver


def _solves_by_feature(given: Arguments) -> bool:
    """An exact solve's memory order depends on SciPy's version, so a tiny one has to show it."""
    rows, width = given.X.shape
    X = (scipy.sparse.eye_array if _is_sparse(given) else np.eye)(2, 2 + (width > rows))
    y = np.ones((2, *given.y.shape[1:]))
    return given.run(X=X, y=y, sample_weight=None)[0].flags.f_contiguous


def _is_sparse(given: Arguments) -> bool:
    return scipy.sparse.issparse(given.X)


def elastic_net(call: Call, given: Arguments) -> Any:
    """scikit-learn's solver starts from gpulin's weights, and so gives its own `dual_gap_`.

    A dense `X` comes centred, and with the rows' weights in it.
    """
    X, (alpha,), options, is_sparse = _read(given.X), given.alphas, given.params, _is_sparse(given)
    if not alpha:
        raise Declined("without a penalty the optimum may not be unique")
    if np.any(given.coef_init):
        raise Declined("it has a warm start")
    call.require_speed(given.precompute is False, "it has a Gram matrix")
    _require_gain(call, X, 1, options["max_iter"], wins_on_a_cpu=is_sparse)
    arguments = {
        "alpha": alpha,
        "l1_ratio": given.l1_ratio,
        "positive": given.positive,
        "fit_intercept": is_sparse and call.estimator.fit_intercept,
    }
    data = (X, given.y, options["sample_weight"] if is_sparse else None)
    gap = (DUAL if given.l1_ratio < 1 else LASSO).gap(options["tol"])
    model = _fit(call, models.ElasticNet, gap, data, **arguments)
    start = np.array(model.coef_, given.X.dtype)
    alphas, coefs, gaps, (passes,) = (
        _finish_sparse(given, start) if is_sparse else given.run(coef_init=start)
    )
    if passes:
        call.reason = "its own test of convergence asked for more"
    taken = max(passes, _steps(model, options["max_iter"]).item())
    return alphas, coefs, gaps, [taken]


def _finish_sparse(given: Arguments, start: np.ndarray) -> Any:
    """Its set-up takes rows x features, so it gets only the features that have a weight."""
    used = np.union1d(np.flatnonzero(start), [0])
    by_feature = {key: given.params[key] for key in ("X_offset", "X_scale")}
    params = given.params | {key: x[used] for key, x in by_feature.items() if x is not None}
    alphas, found, *rest = given.run(X=given.X[:, used], coef_init=start[used], params=params)
    coefs = np.zeros((len(start), 1), found.dtype)
    coefs[used] = found
    return alphas, coefs, *rest


def class_sums(call: Call, given: Arguments) -> np.ndarray:
    """Naive Bayes's one product: each class's rows' weights, times `X`."""
    X, members = _read(given.b), given.a.T
    call.require_speed(scipy.sparse.issparse(given.b), "it counts dense rows as fast")
    call.require_size(X.entries * members.shape[1] * _SECONDS_A_COUNT)
    backend = output_backend("cpu", None)  # one read of X never repays its transfer
    sums = np.empty((X.shape[1], members.shape[1]))
    matrix = count_matrix(backend, X, "gpulin")
    matrix.transposed_product(np.ascontiguousarray(members, float), sums)
    call.devices.add(backend.name)
    return sums.T


def _read(X: Any) -> Features:
    if not (isinstance(X, np.ndarray) or scipy.sparse.issparse(X)):
        raise Declined("X belongs to another array library")
    return read_features(X)


def _outputs_for(classes: int) -> int:
    return 1 if classes <= 2 else classes


def _require_gain(
    call: Call, X: Features, outputs: int, max_iter: int | None, *, wins_on_a_cpu: bool
) -> None:
    if max_iter is not None and max_iter < _MIN_MAX_ITER:
        raise Declined(f"max_iter={max_iter} may be meant to stop it early")
    work = X.entries * outputs
    wins = wins_on_a_cpu or choose_backend(call.settings.device, X, work, None).name != "cpu"
    call.require_speed(wins, "its solver is as fast for such a job, without a GPU")
    call.require_size(work * _SECONDS_AN_ENTRY)


def _require_weight_in_each_class(codes: np.ndarray, weights: np.ndarray) -> None:
    if not np.bincount(codes, weights).all():
        raise Declined("a class has no weight")


def _fit(call: Call, kind: type, gap: float, data: tuple[Any, ...], **arguments: Any) -> Any:
    """A model that is proven to be within `gap` of the optimum. `data` is for its `fit`."""
    model = kind(tol=max(gap, _LEAST_AIM), device=call.settings.device, **arguments)
    model._warns = False  # its advice would be about arguments that the caller never passed
    with np.errstate(all="ignore"):
        model.fit(*data)
    if not model.optimality_gap_ <= max(gap, _LEAST_PROVABLE_GAP):
        raise Declined(f"gpulin stopped short, at a duality gap of {model.optimality_gap_:.1g}")
    call.devices.add(model.device_)
    return model


def _steps(model: Any, max_iter: int | None, count: int = 1) -> np.ndarray:
    """For `n_iter_`. Programs read a value of `max_iter` as a failure to converge."""
    taken = int(np.max(model.n_iter_))
    return np.full(count, min(taken, max_iter - 1) if max_iter else taken, np.int32)
