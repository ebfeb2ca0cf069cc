"""Dual coordinate descent, on the CPU.

Problem: an L2 penalty, and a loss that has a `compiled_dual`.
Update: row by row in a random order, `alpha` takes the loss's `dual_step`, and the weights move by
`cost * target * change` times the row, under the metric of `metric.py`. Shrinking drops rows that
rest at a bound. A thread takes a panel of outputs, which share each read of a row.
Where passes gain little, `momentum.py` speeds them up.
Stops: when the certificate agrees with the gap that a pass adds up as it goes.
Source: Hsieh, Chang, Lin, Keerthi and Sundararajan (ICML 2008).
"""

import functools
import itertools

import numpy as np

from gpulin._arrays import Array
from gpulin._solvers.certificate import DualPoint, certify
from gpulin._solvers.dual_cd.duplicates import duals_of_duplicates
from gpulin._solvers.dual_cd.metric import Metric
from gpulin._solvers.dual_cd.panel import MAX_SEPARATE_OUTPUTS, Panel
from gpulin._solvers.newton.preconditioner import MAX_GRAM_WIDTH
from gpulin._solvers.problem import COST_OF_AN_ENTRY, Problem, Solution, Stopping
from gpulin._solvers.rows import LocalRows
from gpulin._solvers.warm_start import warm_start

# The first few failures only take back dropped rows. Later ones point to rounding, and float64 is
# tried. If as many again fail twice over, the problem goes to the next solver.
_FAILURES_IN_FLOAT32, _MAX_FAILED_CERTIFICATES = 4, 12
# Float32 weights drift from their duals by about this much, so a finer one starts in float64.
_FINEST_FLOAT32_TOL = 1e-6


def solve_dual_cd(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
) -> Solution:
    backend, tol = problem.backend, stopping.tol
    budget = int(min(_budget(problem), 1 + stopping.max_work / (problem.count * COST_OF_AN_ENTRY)))
    metrics = functools.cache(functools.partial(Metric, problem))
    panels = [Panel(problem, metrics, outputs, stopping, budget) for outputs in _cut(problem)]
    weights = np.empty(start.shape, metrics(0).dtype)
    if tol < _FINEST_FLOAT32_TOL:
        weights = _use_float64(panels, start.shape)
    if start.any() or (duals := duals_of_duplicates(problem)) is not None:
        warm = (*warm_start(problem, start, duals), start)
        for panel in panels:
            panel.start_from(*(x[:, panel.outputs] for x in warm))

    passes, duals = 0, np.empty(problem.shard.targets.shape)
    for failures in itertools.count(1):
        while running := [panel for panel in panels if panel.is_running]:
            backend.map(Panel.run, running)
            for panel in running:
                panels += panel.adapt()
            done, passes = passes, max(panel.passes for panel in panels)
            stopping.progress(passes - done, min(max(panel.estimate for panel in panels), 1.0))
        for panel in panels:
            panel.write(weights, duals)
        point = DualPoint(problem.shard, problem.loss, duals)
        objectives, gaps, gradient = certify(problem, weights, LocalRows(point))
        short = [panel for panel in panels if panel.short_problems(gaps).any()]
        if not short or any(x.is_spent for x in short) or failures == _MAX_FAILED_CERTIFICATES:
            break
        if failures == _FAILURES_IN_FLOAT32:
            weights = _use_float64(panels, start.shape)
        for panel in short:
            panel.resume(point.scores, gradient, gaps)
    return Solution(weights, objectives, gaps, passes, stopping.status(gaps, passes), duals)


def _use_float64(panels: list[Panel], shape: tuple[int, ...]) -> np.ndarray:
    for panel in panels:
        panel.use_float64()
    return np.empty(shape)


def _cut(problem: Problem) -> list[slice]:
    """As few panels as will keep every thread busy."""
    outputs, threads = problem.summary.outputs, problem.backend.threads
    count = min(problem.count, threads * -(-outputs // (threads * MAX_SEPARATE_OUTPUTS)))
    return [slice(outputs * i // count, outputs * (i + 1) // count) for i in range(count)]


def _budget(problem: Problem) -> int:
    """Entries to read before Newton's method, which is at its best on few features, takes over."""
    summary = problem.summary
    # Softmax drops no rows, so its late passes are as dear as its first.
    wide_reads = 300 if problem.loss.coupled and problem.loss.smooth else 2000
    reads = wide_reads if summary.features >= MAX_GRAM_WIDTH else 30 + summary.features // 8
    return reads * (1 if problem.loss.smooth else 4) * (summary.entries + 8 * summary.rows)
