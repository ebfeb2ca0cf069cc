"""Two preconditioners: the inverse of the Hessian's diagonal, and those of its outputs' blocks."""

import numpy as np

from gpulin._arrays import Array, Ops
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.newton.penalty_term import PenaltyTerm
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import Rows

# The full diagonal does worse than none on text; see Hsia, Chiang and Lin (ACML 2018).
_DIAGONAL_SHARE = 0.01


class DiagonalInverse:
    def __init__(self, problem: Problem, penalty: PenaltyTerm, dtype: np.dtype) -> None:
        self._problem, self._penalty, summary = problem, penalty, problem.summary
        squares, self._max_rate = summary.feature_squares[:, None], 1e30
        if problem.quadratic and (least := problem.frequent_above(0)):
            squares = np.maximum(squares - least, 0)
            self._max_rate = min(summary.rows / least, 1e30)
        self._mean_squares = problem.backend.from_host(squares / summary.rows, dtype)
        self._diagonal = problem.backend.xp.empty((len(squares), summary.outputs), dtype=dtype)

    def update(self, total_curvature: Array, _running: np.ndarray) -> None:
        problem = self._problem
        # A coupled problem's one sum covers all its outputs.
        share, floor = problem.count / problem.summary.outputs, self._penalty.curvature
        if problem.penalty.smooth:
            share, floor = _DIAGONAL_SHARE * share, 1.0
        operands = (self._diagonal, self._mean_squares, total_curvature, share, floor)
        problem.backend.apply(_inverse_diagonal, *operands, self._max_rate, out=[self._diagonal])

    def solve(self, residual: Array, out: Array, norms: Array) -> None:
        self._problem.backend.apply(_scaled, residual, self._diagonal, out=[out], sums=norms)


class BlockInverses:
    """One for each output, or one for them all, from a sample of the rows."""

    def __init__(
        self, rows: Rows[LossTerm], penalty: PenaltyTerm, dtype: np.dtype, count: int, sample: int
    ) -> None:
        self._rows, self._penalty, self._dtype, self._sample_size = rows, penalty, dtype, sample
        self._inverses: list[Array] = [None] * count

    def build(self, running: np.ndarray) -> None:
        """Anew, for the outputs that are running."""
        self._rows.run(LossTerm.find_diagonal)
        if len(self._inverses) == 1:
            self._inverses = [self._inverse(None, 1 / int(running.sum()))]
            return
        self._inverses = self._rows.backend.map(
            lambda output: (
                self._inverse(output, 1.0) if running[output] else self._inverses[output]
            ),
            range(len(running)),
        )

    def update(self, _total_curvature: Array, running: np.ndarray) -> None:
        """The first build, or one for an output that was at rest until a certificate woke it."""
        needed = running if len(self._inverses) > 1 else [True]
        if any(x is None and flag for x, flag in zip(self._inverses, needed, strict=True)):
            self.build(running)

    def _inverse(self, output: int | None, share: float) -> Array:
        backend, curvature = self._rows.backend, self._penalty.curvature
        gram = backend.xp.empty((len(curvature),) * 2, dtype=self._dtype)
        self._rows.run(LossTerm.gram, output, self._sample_size, out=[gram])
        gram *= share
        diagonal = gram.reshape(-1)[:: len(gram) + 1]
        # The relative part outweighs rounding, which could make the matrix indefinite.
        diagonal *= 1 + 100 * float(np.finfo(gram.dtype).eps)
        shared = output is None or curvature.shape[1] == 1
        diagonal += (curvature.mean(axis=1) if shared else curvature[:, output]) + 1e-6
        return backend.invert(gram)

    def solve(self, residual: Array, out: Array) -> None:
        if len(self._inverses) == 1:
            self._rows.backend.multiply(self._inverses[0], residual, out)
            return
        for output, inverse in enumerate(self._inverses):
            out[:, output] = 0 if inverse is None else inverse @ residual[:, output].copy()


def _inverse_diagonal(
    ops: Ops,
    _grid: Array,
    mean_squares: Array,
    total_curvature: Array,
    share: Array,
    floor: Array,
    max_rate: Array,
) -> tuple[Array]:
    return (1 / (floor + 1e-30 + mean_squares * ops.minimum(share * total_curvature, max_rate)),)


def _scaled(_ops: Ops, residual: Array, diagonal: Array) -> tuple[Array, Array]:
    scaled = residual * diagonal
    return scaled, scaled * residual
