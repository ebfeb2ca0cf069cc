"""A fitted model's effective degrees of freedom: the trace of `inverse(H + P) @ H`.

`H` is the loss's Hessian and `P` the penalty's, both over the weights that L1 has left in use.
"""

import itertools

import numpy as np

from gpulin._solvers.conjugate_gradient import ConjugateGradient
from gpulin._solvers.penalty import Penalty
from gpulin._solvers.preconditioner import MAX_GRAM_WIDTH, Preconditioner
from gpulin._solvers.problem import Problem
from gpulin._solvers.shard import Shard

_MAX_EXACT_WORK = 3e11
_PROBES = 16
_FORCING = 1e-3
_MAX_STEPS = 1000
# A curvature that holds a weight at zero.
_RIGID = 1e15


def degrees_of_freedom(problem: Problem, weights: np.ndarray) -> tuple[float, bool]:
    """The sum over problems, and whether it is an estimate."""
    backend, (width, columns) = problem.backend, weights.shape
    in_use = (weights != 0) | (problem.l1 == 0)
    in_use[-1] = bool(problem.bias)
    # Adding one number to all of softmax's intercepts changes nothing.
    redundant = int(problem.loss.coupled and problem.free_intercept)
    if problem.l1 == 1:
        return float(in_use.sum() - redundant), False

    shard, gradient = Shard(problem, np.dtype(float)), backend.from_host(np.empty(weights.shape))
    sums = backend.from_host(np.empty((2, problem.count)))
    shard.restart(backend.from_host(weights, float))
    shard.expand(gradient, sums)
    stiffness = np.full(weights.shape, 1 - problem.l1)
    stiffness[-1] = 0
    together = columns // problem.count
    size = width * together
    work = problem.matrix.shape[0] * problem.matrix.gram_cost * columns * together
    if size <= MAX_GRAM_WIDTH and work + 10 * problem.count * size**3 <= _MAX_EXACT_WORK:
        groups = np.arange(columns).reshape(problem.count, -1)
        return sum(_exact(shard, group, in_use, stiffness) for group in groups), False

    penalty = Penalty(problem)
    penalty.smooth = not problem.l1
    penalty.curvature = backend.from_host(np.where(in_use, stiffness, _RIGID))
    preconditioner, running = Preconditioner(shard, penalty), np.ones(problem.count, bool)
    system = ConjugateGradient(shard, penalty, preconditioner, gradient)
    generator, total = np.random.default_rng(0), 0.0
    for _ in range(_PROBES):  # Hutchinson's estimate of a trace
        probe = backend.from_host(generator.choice([-1.0, 1.0], weights.shape) * in_use)
        shard.hessian_product(probe, gradient)
        preconditioner.update(sums[1:], running)
        flags = backend.from_host(running[None], float)
        preconditioner.record(system.solve(gradient, flags, _FORCING, _MAX_STEPS))
        total -= float(backend.xp.sum(probe[:-1] * system.solution[:-1]))
    # A free intercept counts as exactly one.
    return total / _PROBES + float(in_use[-1].sum()) - redundant, True


def _exact(shard: Shard, group: np.ndarray, in_use: np.ndarray, stiffness: np.ndarray) -> float:
    problem, curvature = shard.problem, shard.curvature
    backend, rows = problem.backend, problem.matrix.shape[0]

    def gram(row_weights: np.ndarray) -> np.ndarray:
        return backend.to_host(problem.matrix.gram(row_weights, problem.bias, rows))

    hessian = np.zeros((len(group), len(in_use)) * 2)
    if problem.loss.coupled:
        shares = curvature / (backend.xp.sum(curvature, axis=1, keepdims=True) + 1e-300)
        for first, second in itertools.combinations(group.tolist(), 2):
            block = gram(curvature[:, first] * shares[:, second])
            hessian[first, :, second] = hessian[second, :, first] = -block
            hessian[first, :, first] += block
            hessian[second, :, second] += block
    else:
        hessian[0, :, 0] = gram(curvature[:, int(group[0])].copy())
    used = in_use[:, group].T.ravel()
    loss = hessian.reshape(len(used), -1)[np.ix_(used, used)]
    whole = loss + np.diag(stiffness[:, group].T.ravel()[used])
    scales = 1 / np.sqrt(np.diag(whole) + 1e-300)
    scales = np.outer(scales, scales)
    inverse = np.linalg.pinv(whole * scales, 1e-13, hermitian=True) if used.any() else whole
    return float(np.sum(inverse * loss * scales))
