"""One certified fit: from an objective, and rows on their device, to a model's attributes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpulin import _validation as rules
from gpulin._arrays import Features
from gpulin._arrays.host.memory import require_host_memory
from gpulin._estimators.core import offsets
from gpulin._estimators.core.groups import PRUNING_ADVICE, Groups, group_size, joined
from gpulin._estimators.core.objective import Objective
from gpulin._estimators.core.progress import Bar
from gpulin._estimators.core.training_set import TrainingSet
from gpulin._scoring import large_weights
from gpulin._solvers import Solution, Status, Stopping, pruned


def filled_in(model: Any, data: TrainingSet) -> Objective:
    """The model's objective, with what it leaves to its common arguments and to the data."""
    objective, source = model._objective(data.targets), model.random_state
    total = float(data.weigh_classes(None)[1].sum()) if objective.is_mean else 1
    scaling = objective.intercept_scaling
    return objective._replace(
        C=objective.C / total,
        intercept_scaling=scaling if isinstance(scaling, str) else float(scaling),
        fit_intercept=bool(model.fit_intercept),
        positive=bool(model.positive),
        seed=0 if source is None else int(np.random.default_rng(source).integers(2**31)),
        unit=getattr(data.targets, "scale", 1.0),
    )


@dataclass
class Fit:
    """Its weights are a solver's: for the matrix of `data`, and the objective's bias and unit."""

    model: Any
    data: TrainingSet
    objective: Objective
    stopping: Stopping
    held_out: list[Features]
    """Other rows, with the columns of that matrix."""
    used: np.ndarray | None = None
    """Which of the caller's columns those are, if not all."""
    centres: np.ndarray | None = None
    """What was subtracted from them, if anything."""
    remedy: str = "scale the features"
    """The last advice for a fit that stops short."""

    def allow_for_offsets(self) -> None:
        objective, data = self.objective, self.data
        is_auto, found = objective.intercept_scaling == "auto", offsets.Offsets()
        if objective.free_intercept or (is_auto and objective.fit_intercept):
            found = offsets.column_offsets(data, objective.is_penalised)
        if is_auto:
            is_far = found.are_far or np.any(getattr(data.targets, "offsets", 0))
            self.objective = objective._replace(intercept_scaling=math.inf if is_far else 1.0)
        may_shift = self.objective.free_intercept and self.model._is_plain
        if found.centres is None or not may_shift:
            return
        if data.parts.total(offsets.lacks_room):
            far = np.flatnonzero(found.centres)[0]
            self.remedy = (
                f"centre column {far if self.used is None else self.used[far]} and any other far "
                "from zero: there was no memory for a centred copy"
            )
            return
        self.centres, data = found.centres, data._replace(dtype=np.dtype(float))
        self.data = data.map(offsets.with_shifted_matrix, found.centres)
        self.held_out = [offsets.shifted(x, found.centres) for x in self.held_out]

    def train(self, objective: Objective | None = None, start: np.ndarray | None = None) -> None:
        objective, solution = objective or self.objective, None
        if self.model._can_group(self.data.targets):
            solution = self._train_in_groups(objective, start)
        solution = solution or self._train_at_once(objective, start)
        self.record(replace(solution, objectives=objective.values(solution)))

    def _train_in_groups(self, objective: Objective, start: np.ndarray | None) -> Solution | None:
        """None if the outputs are few and common enough to train at once."""
        model, data, bias = self.model, self.data, objective.bias
        labels, width, bar = data.targets, data.shape[1], self.stopping.progress
        if not model.prune:
            purpose = f"A dense coef_ of {labels.outputs:,} outputs x {width:,} features"
            size = width * labels.outputs * data.dtype.itemsize
            require_host_memory(size, purpose, PRUNING_ADVICE)
        factors = None if model.class_weight is None else data.weigh_classes(model.class_weight)[0]
        is_cold = not model.warm_start and objective.is_penalised
        tol, max_iter = self.stopping.tol, self.stopping.max_iter
        groups = Groups(objective, factors, float(model.prune), tol, max_iter, is_cold)
        if group_size(data.parts) >= labels.outputs and not (
            data.copies or groups.are_rare(data.parts)
        ):
            return None
        is_warm = model._starts_warm(data)
        assert isinstance(bar, Bar)
        bar.restart(labels.outputs, "labels" if labels.multilabel else "classes")

        def first(outputs: slice) -> np.ndarray | None:
            if start is not None:
                return start[:, outputs].copy()
            if is_warm:
                return offsets.shifted_weights(model._current_weights(bias, outputs), self.centres)
            return None

        def shown(solution: Solution) -> Solution:
            bar(len(solution.gaps), solution.gap)
            return solution

        solution, kept = joined(map(shown, groups.train(data, first)), labels.outputs)
        model._duals = None
        self.report(solution)
        self.store(solution.weights, kept=kept)
        return solution

    def _train_at_once(self, objective: Objective, start: np.ndarray | None) -> Solution:
        model, data, duals = self.model, self.data, None
        if start is None:
            start = model._starting_weights(data, objective.bias)
            start = offsets.shifted_weights(start, self.centres)
        problem = objective.problem(data.shards(model.class_weight, objective.bias, objective.cost))
        # Under `warm_start` the sizes of the duals are kept too: weights say little about them.
        keeps_duals = model.warm_start and problem.is_local
        if keeps_duals and np.shape(model._duals) == problem.shard.targets.shape:
            signs = problem.loss.signs(problem.shard.device_targets)
            duals = -signs * problem.backend.from_host(model._duals)
        solution, model._duals = objective.solve(problem, start, duals, self.stopping), None
        if keeps_duals and solution.duals is not None:
            signs = problem.loss.signs(problem.shard.device_targets)
            model._duals = problem.backend.to_host(-signs * solution.duals)
        self.report(solution)
        solution = pruned(problem, solution, model.prune) if model.prune else solution
        self.store(solution.weights)
        return solution

    def store(self, weights: np.ndarray, model: Any = None, kept: Any = None) -> None:
        """As `coef_` and `intercept_`, with no rounding. `kept` is a `coef_` already pruned."""
        model = self.model if model is None else model
        model._store(weights, self.objective.bias, self.data.targets)
        if model.prune:
            model.coef_ = large_weights(model.coef_, model.prune) if kept is None else kept
        if self.centres is not None:
            model.intercept_ = model.intercept_ - model.coef_ @ self.centres

    def record(self, solution: Solution) -> None:
        """The attributes that describe the fit. Its objectives are in the stated units."""
        model, count = self.model, solution.iterations
        model.n_iter_ = np.array([count]) if model._n_iter_is_array else count
        model.objective_, model.optimality_gap_ = solution.objective, solution.gap
        model.solver_ = solution.solver
        model.device_ = "cpu" if solution.on_host else model.device_
        if "intercept_scaling" in vars(model):
            model.intercept_scaling_ = self.objective.intercept_scaling

    def report(self, solution: Solution, where: str = "") -> None:
        """Raise or warn, unless it converged."""
        if not self.model._warns:
            return
        name = type(self.model).__name__ + where
        less_fit = "raise alpha" if self.objective.loss.quadratic else "lower C"
        if np.isinf(solution.gap) or not np.isfinite(solution.objective):
            raise ValueError(
                f"{name} overflowed. Rescale X with sklearn.preprocessing.MaxAbsScaler, or "
                f"{less_fit}, or lower the weights."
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
            f"{name} {cause} {distance} tol={self.model.tol:g}. {remedy}, {less_fit}, or "
            f"{self.remedy}.",
            ConvergenceWarning,
        )
