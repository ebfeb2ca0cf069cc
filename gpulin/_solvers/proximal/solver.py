"""The proximal Newton method, for large CSR matrices on the CPU. It works in float64.

Problem: a smooth loss, and a penalty with an L1 part.
Update: coordinate descent lowers the penalty plus a quadratic model of the loss, over a working set
of the weights that are in use or most violate optimality. Backtracking then finds the length.
The model takes each row's Hessian as diagonal, and a hard one drops rows with little curvature.
Stops: when the certificate agrees with a gap estimated from the gradient. Under a pure L1 penalty
that gap lags far behind the objective, so the duals of a slow fit are projected onto their bounds.
Source: Yuan, Ho and Lin (JMLR 2012).
"""

import functools
import itertools

import numpy as np

from gpulin._arrays import Array, NumpyOps, Ops
from gpulin._losses import CertifiedLoss
from gpulin._solvers.certificate import DualPoint
from gpulin._solvers.problem import COST_OF_AN_ENTRY, Problem, Solution, Stopping
from gpulin._solvers.proximal.model import Model, kernels
from gpulin._solvers.proximal.momentum import Momentum
from gpulin._solvers.retry import Aim, Candidate, until_certified

# A problem that takes more steps has correlated features, and does better under Newton's method.
# Steps for coupled outputs are shorter and cheaper.
_MAX_STEPS, _MAX_COUPLED_STEPS = 400, 1200
# The working set may double in a step, and starts this large so that few steps go to growing it.
_MIN_WORKING_SET = 300
# A step shorter than 2**-30 is lost in rounding.
_MAX_HALVINGS = 30
# Every row with a cost gets this much curvature, so that the kernel can tell how its score moves.
_MIN_CURVATURE = 1e-10
# Where a loss is linear, its model would send a score to infinity. It goes no further than this.
_MAX_REACH = 100.0
# A projection may cut the gap this many times, and is cheaper than steps of this many sweeps.
_GAIN_OF_PROJECTING, _MIN_SLOW_SWEEPS = 100, 20
# It leaves out features whose gradient is within this share of its bound.
_NEAR_BOUND = 0.9


def solve_proximal(
    problem: Problem, start: np.ndarray, _duals: Array | None, stopping: Stopping
) -> Solution:
    state, iterations, next_projection, projections = _Iterate(problem, start), 0, 0, 0
    max_steps = _MAX_COUPLED_STEPS if problem.loss.coupled else _MAX_STEPS

    def descend(aim: Aim) -> Candidate:
        nonlocal iterations, next_projection, projections
        stalled = False
        while True:
            gaps, duals = state.estimate_gaps(), state.duals
            running = ~(gaps <= aim.gaps)
            stalled |= iterations >= max_steps or stopping.is_spent(iterations)
            stalled |= state.work > stopping.max_work or not np.isfinite(gaps).all()
            if stalled or not running.any():
                break
            if iterations >= next_projection and state.gaps_lag(gaps, running, stopping.tol):
                next_projection, projections = iterations + 2**projections, projections + 1
                duals = state.projected_duals(running)
                break
            stalled = not state.step(running)
            iterations += 1
            stopping.progress(1, float(min(gaps.max(), 1)))
        points = problem.rows.map(DualPoint, problem.loss, duals)
        return Candidate(state.weights.astype(aim.dtype), points, gaps, iterations, stalled)

    return until_certified(problem, stopping, descend)


class _Iterate:
    def __init__(self, problem: Problem, start: np.ndarray) -> None:
        self._problem, self._apply, shard = problem, problem.backend.apply, problem.shard
        self._terms = (shard.device_targets, shard.costs, problem.loss)
        csc = kernels.to_csc(shard.matrix)
        self._models = [Model(problem, csc, output) for output in range(start.shape[1])]
        self.weights, self._gradient = start.astype(float), np.empty(start.shape)
        self._scores, self.duals, self._scratch, self._curvature = np.zeros(
            (4, *shard.targets.shape)
        )
        self._losses, self._work = np.empty((1, problem.count)), 0
        self._objectives = np.full(problem.count, np.inf)
        self._momentum = Momentum(problem, self.weights) if problem.loss.coupled else None
        if start.any():
            shard.scores(self.weights, self._scores)

    @property
    def work(self) -> float:
        return self._work + sum(model.work for model in self._models)

    def _total(self, terms: np.ndarray) -> np.ndarray:
        return self._problem.by_problem(terms.sum(axis=0)).sum(axis=1)

    def _penalties(self, weights: np.ndarray) -> np.ndarray:
        covered = self._problem.penalised[self._features] * weights
        return self._total(self._problem.penalty.value(NumpyOps, covered))

    def estimate_gaps(self) -> np.ndarray:
        """Renew the derivatives, and estimate the gaps that the certificate would give."""
        problem, penalty = self._problem, self._problem.penalty
        out = [self.duals, self._scratch, self._curvature]
        self._apply(_expansion, self._scores, *self._terms, out=out, sums=self._losses)
        problem.shard.transposed_product(self._scratch, self._gradient)
        relevant = (self.weights != 0) | (penalty.pull(NumpyOps, self._gradient) > penalty.l1)
        relevant[-1] = True
        features = self._features = np.flatnonzero(relevant.any(axis=1))
        weights, gradient = self.weights[features], self._gradient[features]
        covered = gradient * problem.penalised[features]
        penalties = self._penalties(weights)
        losses = self._losses[0]
        alignment = self._total(covered * weights)
        if penalty.l2:
            gaps = penalties + alignment + self._total(penalty.conjugate(NumpyOps, covered))
        else:
            pulls = penalty.pull(NumpyOps, covered)
            scale = 1 / problem.by_problem(pulls.max(axis=0, initial=1)).max(axis=1)
            gaps = penalties + scale * alignment + (1 - scale) ** 2 * losses
        if problem.free_intercept:
            gaps += self._total(gradient[-1:] ** 2 / (self._curvature.sum(axis=0) + 1e-300))
        objectives = np.maximum(penalties + losses, 1e-300)
        self._falls, self._objectives = self._objectives / objectives - 1, objectives
        return gaps / objectives

    def gaps_lag(self, gaps: np.ndarray, running: np.ndarray, tol: float) -> bool:
        """Whether the objectives have settled, and slow steps now serve only the duals."""
        if self._problem.penalty.l2 or self._problem.loss.coupled:
            return False
        is_near = (self._falls <= tol / 4) & (gaps <= min(_GAIN_OF_PROJECTING * tol, 0.1))
        slowest = max(model.sweeps for model in itertools.compress(self._models, running))
        return bool(is_near[running].all()) and slowest >= _MIN_SLOW_SWEEPS

    def projected_duals(self, running: np.ndarray) -> np.ndarray:
        """Scaling them all down for the worst feature would cost far more of the dual value."""
        problem, changes = self._problem, np.zeros(self.duals.shape)

        def project(output: int) -> None:
            gradient, curvature = self._gradient[:, output], self._curvature[:, output].copy()
            near = np.flatnonzero(problem.penalty.pull(NumpyOps, gradient[:-1]) > _NEAR_BOUND)
            own = gradient[np.append(near, -1)]
            changes[:, output] = self._models[output].project(near, own, curvature)

        problem.backend.map(project, np.flatnonzero(running).tolist())
        return self.duals + changes / np.maximum(problem.shard.costs, 1e-300)

    def step(self, running: np.ndarray) -> bool:
        """Returns whether another step could help."""
        problem, features = self._problem, self._features
        old, direction = self.weights[features], np.zeros((len(features), len(self._models)))
        self._scratch.fill(0)
        outputs = np.flatnonzero(np.broadcast_to(running, len(self._models))).tolist()
        problem.backend.map(functools.partial(self._solve_model, old, direction), outputs)
        others = problem.summary.entries + 10 * (self._scores.size + self.weights.size)
        self._work += COST_OF_AN_ENTRY * others

        penalties = self._penalties(old)
        promised = self._total(self._gradient[features] * direction)
        promised += self._penalties(old + direction) - penalties
        before = (penalties + self._losses[0]) * (1 + 1e-14)
        lengths, losses = np.ones((1, problem.count)), np.empty((1, problem.count))
        for _ in range(_MAX_HALVINGS):
            operands = (self._scores, self._scratch, lengths, *self._terms)
            self._apply(_losses_on_line, *operands, sums=losses)
            after = losses[0] + self._penalties(old + lengths * direction)
            too_long = ~(after <= before + 0.1 * lengths[0] * promised)
            if not too_long.any():
                break
            lengths[0, too_long] *= 0.5
        else:
            lengths[0, too_long] = 0
        self.weights[features] = old + lengths * direction
        self._scores += lengths * self._scratch
        # Momentum may leave a model higher than it found it, which plain sweeps never do.
        stuck = np.broadcast_to(running & (lengths[0] < 1e-3), len(self._models))
        hasty = [x for x in itertools.compress(self._models, stuck) if x.has_momentum]
        for model in hasty:
            model.has_momentum = False
        has_moved = bool((self.weights[features] != old).any())
        momentum = self._momentum if has_moved else None
        if momentum and momentum.extrapolate(self.weights, features, old, float(after[0])):
            problem.shard.scores(self.weights, self._scores)
            self._work += COST_OF_AN_ENTRY * problem.summary.entries
        return bool(hasty) or has_moved

    def _solve_model(self, weights: np.ndarray, direction: np.ndarray, output: int) -> None:
        problem, own = self._problem, weights[:, output]
        gradient = self._gradient[self._features, output]
        pulls = problem.penalty.pull(NumpyOps, gradient)
        violation = np.where(own != 0, np.inf, pulls - problem.penalty.l1)[:-1]
        chosen = np.flatnonzero(violation > 0)
        room = 2 * np.count_nonzero(own) + _MIN_WORKING_SET
        if len(chosen) > room:
            chosen = np.sort(chosen[np.argpartition(-violation[chosen], room)[:room]])
        chosen = np.append(chosen, len(own) - 1)
        direction[chosen, output], self._scratch[:, output] = self._models[output].solve(
            self._features[chosen[:-1]],
            own[chosen],
            gradient[chosen],
            self._curvature[:, output].copy(),
        )


def _expansion(
    ops: Ops, scores: Array, targets: Array, costs: Array, loss: CertifiedLoss
) -> tuple[Array, ...]:
    value, duals, curvature = loss.value_and_derivatives(ops, scores, targets)
    curvature = ops.maximum(loss.hessian_diagonal(ops, curvature, 1.0), ops.abs(duals) / _MAX_REACH)
    return duals, costs * duals, costs * ops.maximum(curvature, _MIN_CURVATURE), costs * value


def _losses_on_line(
    ops: Ops,
    scores: Array,
    moves: Array,
    lengths: Array,
    targets: Array,
    costs: Array,
    loss: CertifiedLoss,
) -> tuple[Array]:
    return (costs * loss.value(ops, scores + lengths * moves, targets),)
