"""The fit that every model with a duality gap shares."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpulin import _validation as rules
from gpulin._arrays.host.memory import require_host_memory
from gpulin._estimators.core.base import LinearModel
from gpulin._estimators.core.groups import PRUNING_ADVICE, Groups, group_size, joined
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.on_dask import copied_to_workers
from gpulin._estimators.core.progress import Bar, progress_bar
from gpulin._estimators.core.training_set import MIN_GROUP, Part, TrainingSet
from gpulin._losses import CertifiedLoss
from gpulin._penalties import Penalty
from gpulin._scoring import large_weights
from gpulin._solvers import (
    LocalRows,
    Problem,
    Rows,
    Shard,
    Solution,
    Status,
    Stopping,
    pruned,
    solve,
    solve_unpenalised,
)

# What `tol=0` asks for. Rounding hides any smaller gap.
_FINEST_TOL = 1e-12


class Units(NamedTuple):
    """A solver's targets are scaled, and the parts of its penalty add up to 1."""

    penalty: Penalty
    cost: float
    """The factor on the loss's weight that leaves the optimum where it is."""
    size: float
    """The stated penalty over the solver's."""


class CertifiedModel(LinearModel):
    """Its targets are `Labels`, or a regressor's `Targets`."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **LinearModel._rules,
        "C": rules.POSITIVE,
        "tol": rules.NON_NEGATIVE,
        "max_iter": rules.NONE | rules.COUNT,
        "intercept_scaling": rules.POSITIVE,
        "positive": rules.FLAG,
        "dual": rules.FLAG | rules.one_of("auto"),
        "copy_X": rules.FLAG,
        "prune": rules.NON_NEGATIVE,
    }
    _arrays_in_fit = (12, 10)
    _trains_on_dask: ClassVar[bool] = True
    _less_fit: ClassVar[str] = "lower C"

    C: float
    tol: float
    max_iter: int | None
    intercept_scaling: float = 1.0
    positive: bool = False
    prune: float = 0.0
    random_state: Any = None
    _duals: Any = None

    def _loss(self, targets: Any) -> CertifiedLoss:
        raise NotImplementedError

    def _strength(self) -> Any:
        """The value of the argument that sets the balance of loss and penalty."""
        return float(self.C)

    def _balance(self, data: TrainingSet) -> tuple[float, Any]:
        """The stated objective's factors on the loss's sum and on the penalty, which may be 0."""
        return (self._strength(), 1.0) if np.isfinite(self._strength()) else (1.0, 0.0)

    def _penalty_parts(self, targets: Any) -> tuple[float, float]:
        """The factors on `sum(|w|)` and on `|w|**2 / 2`."""
        return 0.0, 1.0

    def _units(self, targets: Any) -> Units:
        (l1, l2), scale = self._penalty_parts(targets), getattr(targets, "scale", 1.0)
        total, degree = l1 + l2 * scale, self._loss(targets).degree
        penalty = Penalty(l1 / total, bool(self.positive))
        return Units(penalty, scale ** (degree - 1) / total, scale * total)

    @property
    def _penalises_intercept(self) -> bool:
        return False

    def _bias(self) -> float:
        scaling = self.intercept_scaling if self._penalises_intercept else 1.0
        return float(scaling) if self.fit_intercept else 0.0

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
            loss = self._loss(data.targets)
            blocks = isinstance(data.parts, LocalRows) and loss.coupled and loss.smooth
            groups = self._can_group(data.targets)
            if groups and data.targets.outputs >= 2 * MIN_GROUP and not self.warm_start:
                data = copied_to_workers(data)
            with (
                draft._on_used_features(data) as (data, _),
                draft._on_device(data, in_blocks=blocks, in_groups=groups) as data,
                draft._stopping() as stopping,
            ):
                draft._train(data, stopping)
        return self

    def _can_group(self, targets: Any) -> bool:
        is_several = isinstance(targets, Labels) and targets.outputs > 1
        return is_several and not self._loss(targets).coupled

    def _bytes_of_a_feature(self, in_coef: int) -> int:
        return 0 if self.prune else in_coef

    def _smaller_model(self, targets: Any) -> str:
        return PRUNING_ADVICE if self._can_group(targets) else super()._smaller_model(targets)

    @contextmanager
    def _stopping(self, fits: int = 1) -> Iterator[Stopping]:
        total = self.max_iter and self.max_iter * fits
        with progress_bar(self.verbose, type(self).__name__, "gap", total) as progress:
            yield Stopping(float(self.tol) or _FINEST_TOL, self.max_iter, progress)

    def _problem(self, shards: Rows[Shard], targets: Any) -> Problem:
        return self._problem_maker(targets)(shards)

    def _problem_maker(self, targets: Any) -> Callable[[Rows[Shard]], Problem]:
        return functools.partial(
            Problem,
            loss=self._loss(targets),
            penalty=self._units(targets).penalty,
            free_intercept=bool(self.fit_intercept and not self._penalises_intercept),
            seed=self._seed(),
        )

    def _cost_of_a_row(self, data: TrainingSet) -> Any:
        of_loss, of_penalty = self._balance(data)
        return self._units(data.targets).cost * of_loss / of_penalty if np.any(of_penalty) else 1.0

    def _shards(self, data: TrainingSet) -> Rows[Shard]:
        return data.shards(self.class_weight, self._bias(), self._cost_of_a_row(data))

    def _train(self, data: TrainingSet, stopping: Stopping) -> None:
        (of_loss, of_penalty), units = self._balance(data), self._units(data.targets)
        solver = solve if np.any(of_penalty) else solve_unpenalised
        make, solution = self._problem_maker(data.targets), None
        if self._can_group(data.targets):
            outputs, width = data.targets.outputs, data.shape[1]
            size = width * self._bytes_of_a_feature(outputs * data.dtype.itemsize)
            purpose = f"A dense coef_ of {outputs:,} outputs x {width:,} features"
            require_host_memory(size, purpose, PRUNING_ADVICE)
            data = data.map(Part.uploaded)
            solution = self._train_in_groups(data, make, solver, stopping)
        solution = solution or self._train_at_once(data, make, solver, stopping)
        with np.errstate(over="ignore"):
            objectives = solution.objectives * units.size
            objectives *= of_penalty if solver is solve else of_loss * units.cost
        self._store_result(replace(solution, objectives=objectives), data.targets)

    def _train_in_groups(
        self, data: TrainingSet, make: Any, solver: Any, stopping: Stopping
    ) -> Solution | None:
        """None if the outputs are few and common enough to train at once."""
        labels, bias, bar = data.targets, self._bias(), stopping.progress
        factors = None if self.class_weight is None else data.weigh_classes(self.class_weight)[0]
        weighting = (factors, bias, self._cost_of_a_row(data))
        is_cold = not self.warm_start and solver is solve
        groups = Groups(make, solver, *weighting, float(self.prune), *stopping[:2], is_cold)
        size = group_size(data.parts)
        if size >= labels.outputs and not (data.copies or groups.are_rare(data.parts)):
            return None
        is_warm = self._starts_warm(data)
        assert isinstance(bar, Bar)
        bar.restart(labels.outputs, "labels" if labels.multilabel else "classes")

        def shown(solution: Solution) -> Solution:
            bar(len(solution.gaps), solution.gap)
            return solution

        found = groups.train(data, lambda x: self._current_weights(bias, x) if is_warm else None)
        (solution, kept), self._duals = joined(map(shown, found), labels.outputs), None
        self._report(solution)
        self._store(solution.weights, bias, labels)
        if self.prune:
            self.coef_ = kept
        # Classes are judged all together, and of labels the first group stands for the rest.
        some = slice(0, min(size, MIN_GROUP) if labels.multilabel else labels.outputs)
        can_review = self._penalises_intercept and (some.stop <= size or not self.prune)
        if can_review and solution.status is Status.CONVERGED and solver is solve:
            own = self._current_weights(bias, some) if self.prune else solution.weights[:, some]
            part = replace(solution, weights=own, objectives=solution.objectives[some])
            self._review(groups.of_outputs(data.parts, some), part, labels)
        return solution

    def _train_at_once(
        self, data: TrainingSet, make: Any, solver: Any, stopping: Stopping
    ) -> Solution:
        start = self._starting_weights(data, self._bias())
        problem, duals = make(self._shards(data)), None
        # Under `warm_start` the sizes of the duals are kept too: weights say little about them.
        keeps_duals = self.warm_start and problem.is_local
        if keeps_duals and np.shape(self._duals) == problem.shard.targets.shape:
            signs = problem.loss.signs(problem.shard.device_targets)
            duals = -signs * problem.backend.from_host(self._duals)
        solution, self._duals = solver(problem, start, duals, stopping), None
        if keeps_duals and solution.duals is not None:
            signs = problem.loss.signs(problem.shard.device_targets)
            self._duals = problem.backend.to_host(-signs * solution.duals)
        self._report(solution)
        if solution.status is Status.CONVERGED and solver is solve:
            self._review(problem, solution, data.targets)
        solution = pruned(problem, solution, self.prune) if self.prune else solution
        self._store(solution.weights, self._bias(), data.targets)
        self._drop_small_weights()
        return solution

    def _drop_small_weights(self) -> None:
        if self.prune:
            self.coef_ = large_weights(self.coef_, self.prune)

    def _seed(self) -> int:
        if self.random_state is None:
            return 0
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def _report(self, solution: Solution, where: str = "") -> None:
        name = type(self).__name__ + where
        if np.isinf(solution.gap) or not np.isfinite(solution.objective):
            raise ValueError(
                f"{name} overflowed. Rescale X with sklearn.preprocessing.MaxAbsScaler, or "
                f"{self._less_fit}, or lower the weights."
            )
        if solution.status is Status.CONVERGED:
            return
        if solution.status is Status.UNBOUNDED:
            rules.warn(
                f"{name} has no penalty, and some classes are separable, so no finite weights are "
                "best and its probabilities are too sure. Use a penalty, with a finite C.",
                ConvergenceWarning,
            )
            return
        if solution.status is Status.STALLED:
            cause, remedy = "stopped making progress", "Raise tol"
        else:
            cause, remedy = f"stopped after {solution.iterations} iterations", "Raise max_iter"
        distance = f"at a relative duality gap of {solution.gap:.2g}, above"
        if np.isnan(solution.gap):
            distance = "before its loss had levelled off to within"
        rules.warn(
            f"{name} {cause} {distance} tol={self.tol:g}. {remedy}, {self._less_fit}, or scale the "
            "features.",
            ConvergenceWarning,
        )
