"""The fit that every model with a duality gap shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpulin import _validation as rules
from gpulin._estimators.base import LinearModel
from gpulin._estimators.progress import progress_bar
from gpulin._estimators.training_set import TrainingSet
from gpulin._losses import CertifiedLoss
from gpulin._penalties import Penalty
from gpulin._solvers import LocalRows, Problem, Rows, Shard, Solution, Status, Stopping, solve


class CertifiedModel(LinearModel):
    """Its targets are `Labels`, or a regressor's `Targets`."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **LinearModel._rules,
        "C": rules.POSITIVE,
        "tol": rules.POSITIVE,
        "max_iter": rules.NONE | rules.COUNT,
    }
    _arrays_in_fit = (12, 10)
    _penalises_intercept: ClassVar[bool] = False
    _trains_on_dask: ClassVar[bool] = True
    _less_fit: ClassVar[str] = "lower C"

    C: float
    tol: float
    max_iter: int | None
    random_state: Any = None
    _duals: Any = None

    def _loss(self, targets: Any) -> CertifiedLoss:
        raise NotImplementedError

    def _strength(self) -> float:
        """The value of the argument that sets the balance of loss and penalty."""
        return float(self.C)

    def _cost(self, strength: float) -> float:
        """The loss's weight in a `Problem`."""
        return strength

    def _l1_ratio(self) -> float:
        return 0.0

    def _bias(self) -> float:
        return float(self.fit_intercept)

    def _review(self, problem: Problem, solution: Solution, targets: Any) -> None:
        """Warn if the optimum itself is a poor model."""

    def _store_result(self, solution: Solution, targets: Any) -> None:
        self.n_iter_: Any = solution.iterations
        self.objective_, self.optimality_gap_ = solution.objective, solution.gap

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until the duality gap of every problem is within `tol`.

        Parameters
        ----------
        X : array, sparse matrix, data frame or tensor of shape (n_samples, n_features)
            The training rows. A Dask array stays on its workers.
        y : shape (n_samples,), or a column for each label or target
            Several labels a row are an indicator matrix.
        sample_weight : array of shape (n_samples,), optional
            A weight of 2 counts as the row twice.
        """
        with self._draft() as draft:
            data = draft._read_training_set(X, y, sample_weight, on_dask=self._trains_on_dask)
            data.require_classes(self.class_weight, 2)
            blocks = isinstance(data.parts, LocalRows) and self._loss(data.targets).coupled
            with (
                draft._on_used_features(data) as (data, _),
                draft._on_device(data, in_blocks=blocks) as data,
                draft._stopping() as stopping,
            ):
                draft._train(data, stopping)
        return self

    @contextmanager
    def _stopping(self, fits: int = 1) -> Iterator[Stopping]:
        total = self.max_iter and self.max_iter * fits
        with progress_bar(self.verbose, type(self).__name__, "gap", total) as progress:
            yield Stopping(float(self.tol), self.max_iter, progress)

    def _problem(self, shards: Rows[Shard], targets: Any) -> Problem:
        free = bool(self.fit_intercept and not self._penalises_intercept)
        return Problem(shards, self._loss(targets), Penalty(self._l1_ratio()), free, self._seed())

    def _shards(self, data: TrainingSet) -> Rows[Shard]:
        cost = self._cost(self._strength())
        return data.shards(self.class_weight, self._bias(), cost)

    def _train(self, data: TrainingSet, stopping: Stopping) -> None:
        start = self._starting_weights(data, self._bias())
        problem, duals = self._problem(self._shards(data), data.targets), None
        # Under `warm_start` the sizes of the duals are kept too: weights say little about them.
        keeps_duals = self.warm_start and problem.is_local
        if keeps_duals and np.shape(self._duals) == problem.shard.targets.shape:
            duals = -problem.shard.device_targets * problem.backend.from_host(self._duals)
        solution, self._duals = solve(problem, start, duals, stopping), None
        if keeps_duals and solution.duals is not None:
            self._duals = np.abs(problem.backend.to_host(solution.duals))
        self._report(solution)
        if solution.status is Status.CONVERGED:
            self._review(problem, solution, data.targets)
        self._store(solution.weights, self._bias(), data.targets)
        self._store_result(solution, data.targets)

    def _seed(self) -> int:
        if self.random_state is None:
            return 0
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def _report(self, solution: Solution, where: str = "") -> None:
        name = type(self).__name__ + where
        if not np.isfinite(solution.gap):
            raise ValueError(
                f"{name} overflowed. Rescale X with sklearn.preprocessing.MaxAbsScaler, or "
                f"{self._less_fit}, or lower the weights."
            )
        if solution.status is Status.CONVERGED:
            return
        if solution.status is Status.STALLED:
            cause, remedy = "stopped making progress", "Raise tol"
        else:
            cause, remedy = f"stopped after {solution.iterations} iterations", "Raise max_iter"
        rules.warn(
            f"{name} {cause} at a relative duality gap of {solution.gap:.2g}, above "
            f"tol={self.tol:g}. {remedy}, {self._less_fit}, or scale the features.",
            ConvergenceWarning,
        )
