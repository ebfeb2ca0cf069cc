"""The proximal Newton method for L1 penalties, on large CSR matrices on the CPU.

Each step lowers a quadratic model by coordinate descent over the weights that are in use or most
want to be, after Yuan, Ho and Lin (JMLR 2012). Softmax's model leaves out the classes' coupling.
It solves `Problem`, in float64, until every certified gap is within `tol`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._losses import CertifiedLoss
from gpulin._solvers.certificate import certify
from gpulin._solvers.problem import Problem, Progress, Solution, Status

_FORCING = 0.2
_MAX_SWEEPS = 60
_MAX_STEPS = 400
_MIN_NEWCOMERS = 300
_MAX_HALVINGS = 30
_MAX_FAILED_CERTIFICATES = 8
# Every row with a cost gets this much curvature, so that the kernel can tell how its score moves.
_MIN_CURVATURE = 1e-10


def solve_proximal(
    problem: Problem,
    kernel: Callable[..., Any],
    start: np.ndarray,
    tol: float,
    max_iter: int,
    progress: Progress,
) -> Solution:
    state = _Iterate(problem, kernel, start)
    targets, dtype = np.full(problem.count, 0.9 * tol), problem.matrix.dtype
    iterations = failures = 0
    stalled = False
    while True:
        gaps = state.expand()
        running = ~(gaps <= targets)
        stalled |= iterations >= _MAX_STEPS or not np.isfinite(gaps).all()
        if stalled or iterations >= max_iter or not running.any():
            weights = state.weights.astype(dtype)
            certificate = certify(problem, weights, state.slopes)
            short = certificate.gaps > tol
            failures += 1
            stalled |= failures >= _MAX_FAILED_CERTIFICATES
            if stalled or iterations >= max_iter or not short.any():
                break
            targets[short] = 0.5 * (gaps * tol / certificate.gaps)[short]
            running, dtype = short, np.dtype(float) if failures > 2 else dtype
        stalled = not state.step(running)
        iterations += 1
        progress(1, float(min(gaps.max(), 1)))

    status = Status.OUT_OF_ITERATIONS if iterations >= max_iter else Status.STALLED
    objective, gap = float(certificate.objectives.sum()), float(certificate.gaps.max())
    status = status if short.any() else Status.CONVERGED
    return Solution(weights, objective, gap, iterations, status, state.slopes)


class _Iterate:
    def __init__(self, problem: Problem, kernel: Callable[..., Any], start: np.ndarray) -> None:
        self._problem, self._kernel, self._apply = problem, kernel, problem.backend.apply
        self.weights, self._gradient = start.astype(float), np.empty(start.shape)
        self._scores, self.slopes, self._scratch, self._curvature = np.zeros(
            (4, *problem.signs.shape)
        )
        self._losses = np.empty((1, problem.count))
        self._seeds = np.arange(start.shape[1], dtype=np.uint64) + np.uint64(problem.seed << 32)
        if start.any():
            problem.scores(self.weights, self._scores)

    def _by_problem(self, by_column: np.ndarray) -> np.ndarray:
        return by_column.reshape(self._problem.count, -1).sum(axis=1)

    def _penalties(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sizes, l1 = self._problem.penalised[rows] * np.abs(weights), self._problem.l1
        return self._by_problem(np.sum(sizes * (l1 + 0.5 * (1 - l1) * sizes), axis=0))

    def expand(self) -> np.ndarray:
        """Renew the derivatives, and estimate the gaps that the certificate would give."""
        problem, l1 = self._problem, self._problem.l1
        operands = (self._scores, problem.signs, problem.costs, problem.loss)
        out = [self.slopes, self._scratch, self._curvature]
        self._apply(_expansion, *operands, out=out, sums=self._losses)
        problem.transposed_product(self._scratch, self._gradient, np.empty((1, len(self._seeds))))
        relevant = (self.weights != 0) | (np.abs(self._gradient) > l1)
        relevant[-1] = True
        rows = self._rows = np.flatnonzero(relevant.any(axis=1))
        weights, gradient = self.weights[rows], self._gradient[rows]
        covered = gradient * problem.penalised[rows]
        penalties, losses = self._penalties(rows, weights), self._losses[0]
        excess = np.maximum(np.abs(covered) - l1, 0)
        alignment = self._by_problem(np.sum(covered * weights, axis=0))
        if l1 < 1:
            gaps = (
                penalties + alignment + self._by_problem(np.sum(excess**2, axis=0)) / (2 - 2 * l1)
            )
        else:
            scale = 1 / (1 + excess.max(axis=0).reshape(problem.count, -1).max(axis=1))
            gaps = penalties + scale * alignment + (1 - scale) ** 2 * losses
        if problem.free_intercept:
            gaps += self._by_problem(gradient[-1] ** 2 / (self._curvature.sum(axis=0) + 1e-300))
        return gaps / np.maximum(penalties + losses, 1e-300)

    def step(self, running: np.ndarray) -> bool:
        """Returns whether any problem moved."""
        problem, rows = self._problem, self._rows
        old, direction = self.weights[rows], np.zeros((len(rows), len(self._seeds)))
        self._scratch.fill(0)
        columns = np.flatnonzero(np.broadcast_to(running, self._seeds.shape)).tolist()
        problem.backend.map(functools.partial(self._aim, old, direction), columns)

        penalties = self._penalties(rows, old)
        promised = self._by_problem(np.sum(self._gradient[rows] * direction, axis=0))
        promised += self._penalties(rows, old + direction) - penalties
        before = (penalties + self._losses[0]) * (1 + 1e-14)
        lengths, losses = np.ones((1, problem.count)), np.empty((1, problem.count))
        for _ in range(_MAX_HALVINGS):
            operands = (self._scores, self._scratch, lengths, problem.signs, problem.costs)
            self._apply(_losses_on_line, *operands, problem.loss, sums=losses)
            after = losses[0] + self._penalties(rows, old + lengths * direction)
            too_long = ~(after <= before + 0.1 * lengths[0] * promised)
            if not too_long.any():
                break
            lengths[0, too_long] *= 0.5
        else:
            lengths[0, too_long] = 0
        self.weights[rows] = old + lengths * direction
        self._scores += lengths * self._scratch
        return bool((self.weights[rows] != old).any())

    def _aim(self, weights: np.ndarray, direction: np.ndarray, column: int) -> None:
        problem, own = self._problem, weights[:, column]
        gradient = self._gradient[self._rows, column]
        urge = np.where(own != 0, np.inf, np.abs(gradient) - problem.l1)[:-1]
        chosen = np.flatnonzero(urge > 0)
        room = 2 * np.count_nonzero(own) + _MIN_NEWCOMERS
        if len(chosen) > room:
            chosen = np.sort(chosen[np.argpartition(-urge[chosen], room)[:room]])
        chosen = np.append(chosen, len(own) - 1)
        updated, moves = own[chosen], np.empty(len(self._scores))
        self._kernel(
            features=self._rows[chosen[:-1]],
            curvature=self._curvature[:, column].copy(),
            gradient=gradient[chosen],
            weights=updated,
            l1=problem.l1,
            bias=problem.bias,
            free_intercept=problem.free_intercept,
            forcing=_FORCING,
            max_sweeps=_MAX_SWEEPS,
            moves=moves,
            work=np.empty((2, len(chosen))),
            order=np.empty_like(chosen),
            seed=self._seeds[column : column + 1],
        )
        direction[chosen, column], self._scratch[:, column] = updated - own[chosen], moves


def _expansion(
    ops: Ops, scores: Array, signs: Array, costs: Array, loss: CertifiedLoss
) -> tuple[Array, ...]:
    value, slopes, curvature = loss.value_and_expansion(ops, scores, signs)
    curvature = curvature * (1 - curvature) if loss.coupled else curvature
    return slopes, costs * slopes, costs * ops.maximum(curvature, _MIN_CURVATURE), costs * value


def _losses_on_line(
    ops: Ops,
    scores: Array,
    moves: Array,
    lengths: Array,
    signs: Array,
    costs: Array,
    loss: CertifiedLoss,
) -> tuple[Array]:
    return (costs * loss.value(ops, scores + lengths * moves, signs),)
