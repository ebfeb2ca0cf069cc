"""The fit that `LinearSVC` and `LogisticRegression` share."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpulin._estimators import parameters as rules
from gpulin._estimators.base import LinearClassifier
from gpulin._estimators.labels import Labels, read_labels
from gpulin._estimators.progress import progress_bar
from gpulin._estimators.weights import require_weight, row_weights
from gpulin._losses import CertifiedLoss
from gpulin._solvers import Problem, Progress, Solution, Status, solve_certified


class CertifiedClassifier(LinearClassifier):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        **LinearClassifier._rules,
        "C": rules.POSITIVE,
        "tol": rules.POSITIVE,
        "max_iter": rules.NONE | rules.COUNT,
    }
    _arrays_in_fit = (12, 10)
    _penalises_intercept: ClassVar[bool]

    C: float
    tol: float
    max_iter: int | None
    random_state: Any
    _duals: Any = None

    def _loss(self, labels: Labels) -> CertifiedLoss:
        raise NotImplementedError

    def _bias(self) -> float:
        return float(self.fit_intercept)

    def _store_iterations(self, iterations: int) -> None:
        self.n_iter_: Any = iterations

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until the duality gap of every problem is within `tol`.

        Parameters
        ----------
        X : array, sparse matrix, data frame or tensor of shape (n_samples, n_features)
        y : labels of shape (n_samples,), or an indicator matrix (n_samples, n_labels)
        sample_weight : array of shape (n_samples,), optional
            A weight of 2 counts as the row twice.
        """
        with self._draft() as draft:
            draft._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        features = self._read(X, reset=True)
        labels = read_labels(y, features.shape[0])
        costs = float(self.C) * row_weights(labels, sample_weight, self.class_weight)
        require_weight(costs)
        _check_weighted_classes(labels, costs)
        bias, free = self._bias(), bool(self.fit_intercept and not self._penalises_intercept)
        with (
            self._training_device(features, labels, features.entries * labels.columns) as backend,
            progress_bar(self.verbose, type(self).__name__, "gap", self.max_iter) as progress,
        ):
            weights, signs = self._starting_weights(features, labels, bias), labels.signs()
            matrix = backend.matrix(features.values)
            sides = _one_sided_columns(signs, costs) if free else np.zeros(labels.columns)
            solved = np.flatnonzero(sides == 0) if sides.any() else slice(None)
            if sides.all():
                solution = Solution(weights[:, :0], 0.0, 0.0, 0, Status.CONVERGED)
            else:
                costs = costs[:, solved] if costs.shape[1] > 1 else costs
                signs, start = (np.ascontiguousarray(x[:, solved]) for x in (signs, weights))
                problem = Problem(
                    matrix, self._loss(labels), signs, costs, bias, free, self._seed()
                )
                solution = self._solve(problem, start, progress)

        self._report(solution)
        if sides.any():
            # No finite intercept is optimal, so give the label the odds of half a row.
            weights = np.zeros(weights.shape, solution.weights.dtype)
            weights[-1] = sides * np.log(2 * features.shape[0] + 1)
            weights[:, solved] = solution.weights
        self._store(weights if sides.any() else solution.weights, bias, labels)
        self._store_iterations(solution.iterations)
        self.objective_, self.optimality_gap_ = solution.objective, solution.gap

    def _seed(self) -> int:
        if self.random_state is None:
            return 0
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def _solve(self, problem: Problem, start: np.ndarray, progress: Progress) -> Solution:
        """Under `warm_start` the duals are kept too: weights alone say little about them."""
        keep = self.warm_start
        usable = keep and np.shape(self._duals) == problem.signs.shape
        duals = self._duals if usable else None
        solution = solve_certified(problem, start, duals, float(self.tol), self.max_iter, progress)
        self._duals = np.abs(problem.backend.to_host(solution.slopes)) if keep else None
        return solution

    def _report(self, solution: Solution) -> None:
        name = type(self).__name__
        if not np.isfinite(solution.gap):
            raise ValueError(
                f"{name} overflowed. Lower C or the weights, or rescale X with "
                "sklearn.preprocessing.MaxAbsScaler."
            )
        if solution.status is Status.CONVERGED:
            return
        if solution.status is Status.STALLED:
            cause, remedy = "stopped making progress", "Raise tol"
        else:
            cause, remedy = f"stopped after {solution.iterations} iterations", "Raise max_iter"
        warnings.warn(
            f"{name} {cause} at a relative duality gap of {solution.gap:.2g}, above "
            f"tol={self.tol:g}. {remedy}, lower C, or scale the features.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _check_weighted_classes(labels: Labels, costs: np.ndarray) -> None:
    if not labels.multilabel and np.count_nonzero(np.bincount(labels.codes, costs[:, 0])) < 2:
        raise ValueError(
            "Training needs two classes or more, but only one class has rows with a weight above "
            "zero. Check sample_weight and class_weight."
        )


def _one_sided_columns(signs: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For each column, -1 if no weighted row has its label, +1 if all do, and otherwise 0."""
    weighted = signs if costs.all() else signs * (costs > 0)
    return (weighted > 0).any(axis=0).astype(int) - (weighted < 0).any(axis=0)
