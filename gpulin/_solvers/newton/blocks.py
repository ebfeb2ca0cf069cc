"""Softmax in blocks of rows, where arrays of rows x classes would otherwise fill the memory.

Newton's steps keep two or three such arrays. The certificate needs more, in float64, so it takes
blocks. On a GPU with no room for even two, the steps do so too, and work their scores out anew.
"""

from collections.abc import Callable, Sequence
from typing import Any

from gpulin._arrays import Array
from gpulin._solvers.certificate import DualPoint
from gpulin._solvers.newton.loss_term import LossTerm
from gpulin._solvers.problem import Problem
from gpulin._solvers.rows import LocalRows, RowBlocks, Rows

# The certificate holds about 24 bytes for each of a block's cells, so these keep it under half a
# float32 array. Below the size, blocks would save too little to repay their launches.
_CERTIFICATE_BLOCKS, _MIN_CELLS = 16, 1 << 18
# Where memory is short, a block may take this much of it for each cell, with work space to spare.
_BYTES_OF_A_CELL = 80


def _is_large(problem: Problem) -> bool:
    loss, cells = problem.loss, problem.summary.rows * problem.summary.outputs
    return loss.coupled and loss.smooth and cells >= _MIN_CELLS


def _block(problem: Problem, block: int, count: int) -> slice:
    rows = problem.summary.rows
    return slice(rows * block // count, rows * (block + 1) // count)


def open_loss_term(problem: Problem, weights: Array) -> Rows[LossTerm]:
    summary, backend = problem.summary, problem.backend
    if _is_large(problem) and backend.fuses_formulas:
        cells = summary.rows * summary.outputs
        # The solver's weight-sized arrays come first.
        first, scores = 12 * weights.nbytes, 3 * cells * weights.itemsize
        room = max((backend.free_bytes(first + scores) or 0) - first, weights.nbytes)
        if scores > room:
            row_bytes = _BYTES_OF_A_CELL * cells + 24 * summary.entries
            return _Rebuilt(problem, weights, min(-(-row_bytes // room), summary.rows))
    return problem.rows.map(LossTerm, problem.loss, weights.dtype)


def dual_points(problem: Problem, rows: Rows[LossTerm]) -> Rows[DualPoint]:
    # Each block adds a weight-sized gradient, which on a CPU must not outweigh its own work.
    least_rows = 1 if problem.backend.fuses_formulas else problem.summary.features + 1
    count = min(_CERTIFICATE_BLOCKS, problem.summary.rows // least_rows)
    if isinstance(rows, LocalRows) and _is_large(problem) and count > 1:
        whole = rows.state
        rows = RowBlocks(
            problem.backend, lambda x: whole.take_run(_block(problem, x, count)), count
        )
    return rows.map(LossTerm.dual_point)


class _Rebuilt(RowBlocks[LossTerm]):
    def __init__(self, problem: Problem, weights: Array, count: int) -> None:
        def build(block: int) -> LossTerm:
            shard = problem.shard.take_run(_block(problem, block, count))
            term = LossTerm(shard, problem.loss, weights.dtype)
            term.restart(weights)
            return term

        super().__init__(problem.backend, build, count)

    def run(self, step: Callable[..., None], *arguments: Any, out: Sequence[Array] = ()) -> None:
        if step in (LossTerm.restart, LossTerm.advance):
            self.steps.clear()  # the weights, which move in place, say all
        else:
            super().run(step, *arguments, out=out)
