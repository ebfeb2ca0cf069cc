"""Preconditioned conjugate gradients for the Newton systems of all problems at once."""

import functools

from gpulin._arrays import Array, Ops
from gpulin._solvers.newton.loss_term import LossTerm, moved
from gpulin._solvers.newton.penalty_term import PenaltyTerm
from gpulin._solvers.newton.preconditioner import Preconditioner, steps_per_sync
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import Rows


class ConjugateGradient:
    def __init__(
        self,
        problem: Problem,
        rows: Rows[LossTerm],
        penalty: PenaltyTerm,
        preconditioner: Preconditioner,
        like: Array,
    ) -> None:
        self._rows, self._penalty, self._preconditioner = rows, penalty, preconditioner
        self._backend, self._steps_per_sync = problem.backend, steps_per_sync(problem)
        xp = self._backend.xp
        self.solution, self._residual, self._search, self._image = (
            xp.empty_like(like) for _ in range(4)
        )
        # Rows: the residual's squared norm at the start, and at even and odd steps; the curvature.
        self._sums = xp.empty((4, problem.count), dtype=xp.float64)

    @functools.cached_property
    def _unscaled(self) -> Array:
        """The search direction before preconditioning, which follows the same recurrence."""
        return self._backend.xp.empty_like(self._search)

    def solve(self, gradient: Array, running: Array, forcing: float, max_steps: int) -> int:
        """Cut the residual of `H @ solution = -gradient` by `forcing`. Returns the steps taken."""
        backend, penalty = self._backend, self._penalty.curvature
        solution, residual, search, image = self.solution, self._residual, self._search, self._image
        first, *norms, curvature = (self._sums[i : i + 1] for i in range(4))
        backend.apply(_start, gradient, running, out=[residual])
        solution.fill(0)
        self._preconditioner.solve(residual, search, norms[0])
        damping = axes.damping if (axes := self._preconditioner.axes) else None
        unscaled: Array = self._unscaled if axes else None
        if not max_steps:
            solution[...] = search
            return 0
        first[...] = norms[0]
        steps = 0
        if axes:
            unscaled[...] = residual
        while True:
            old, new = norms[steps % 2], norms[1 - steps % 2]
            self._rows.run(LossTerm.hessian_product, search, out=[image])
            if axes:
                backend.apply(moved, image, unscaled, damping, out=[image])
            backend.apply(_add_penalty, image, search, penalty, out=[image], sums=curvature)
            operands = (solution, residual, search, image, old, curvature)
            backend.apply(_advance, *operands, out=[solution, residual])
            self._preconditioner.solve(residual, image, new)
            steps += 1
            if steps % self._steps_per_sync == 0:
                sums = backend.to_host(self._sums)
                unsolved = sums[1 + steps % 2] > forcing**2 * sums[0]
                if steps >= max_steps or not unsolved.any():
                    return steps
            backend.apply(_next_search, search, image, old, new, out=[search])
            if axes:
                backend.apply(_next_search, unscaled, residual, old, new, out=[unscaled])


def _ratio(ops: Ops, top: Array, bottom: Array) -> Array:
    """Zero for a problem that is frozen, solved exactly, or without curvature."""
    return ops.where(bottom > 1e-36, top / bottom, 0)


def _start(_ops: Ops, gradient: Array, running: Array) -> tuple[Array]:
    return (gradient * -running,)


def _add_penalty(_ops: Ops, image: Array, search: Array, penalty: Array) -> tuple[Array, Array]:
    image = image + penalty * search
    return image, image * search


def _advance(
    ops: Ops,
    solution: Array,
    residual: Array,
    search: Array,
    image: Array,
    norm: Array,
    curvature: Array,
) -> tuple[Array, Array]:
    length = _ratio(ops, norm, curvature)
    return solution + length * search, residual - length * image


def _next_search(
    ops: Ops, search: Array, preconditioned: Array, old: Array, new: Array
) -> tuple[Array]:
    return (preconditioned + _ratio(ops, new, old) * search,)
