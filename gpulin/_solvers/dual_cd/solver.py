"""Dual coordinate descent, on the CPU.

Problem: an L2 penalty, and any loss.
Update: row by row in a random order, `alpha` takes the loss's `dual_step`, and the weights move by
`cost * target * change` times the row, under the metric of `metric.py`. Shrinking drops rows that
rest at a bound. A thread takes a panel of outputs, which share each read of a row.
Where passes gain little, `momentum.py` speeds them up.
Stops: when the certificate agrees with the gap that a pass adds up as it goes.
Source: Hsieh, Chang, Lin, Keerthi and Sundararajan (ICML 2008).
"""

import functools

import numpy as np

from gpulin._arrays import Array
from gpulin._solvers.certificate import DualPoint
from gpulin._solvers.dual_cd.duplicates import duals_of_duplicates
from gpulin._solvers.dual_cd.metric import Metric
from gpulin._solvers.dual_cd.panel import MAX_SEPARATE_OUTPUTS, Panel
from gpulin._solvers.newton.preconditioner import MAX_GRAM_WIDTH
from gpulin._solvers.problem import COST_OF_AN_ENTRY, Problem, Solution, Stopping
from gpulin._solvers.retry import Aim, Candidate, until_certified
from gpulin._solvers.rows import LocalRows
from gpulin._solvers.warm_start import warm_start

# Float32 weights drift from their duals by about this much, so a finer one starts in float64.
_FINEST_FLOAT32_TOL = 1e-6


def solve_dual_cd(
    problem: Problem, start: np.ndarray, duals: Array | None, stopping: Stopping
) -> Solution:
    budget = int(min(_budget(problem), 1 + stopping.max_work / (problem.count * COST_OF_AN_ENTRY)))
    metrics = functools.cache(functools.partial(Metric, problem))
    dtype = np.dtype(float) if stopping.tol < _FINEST_FLOAT32_TOL else metrics(0).dtype
    panels = [Panel(problem, metrics, x, stopping, budget, dtype) for x in _cut(problem)]
    if start.any() or (duals := duals_of_duplicates(problem)) is not None:
        warm = (*warm_start(problem, start, duals), start)
        for panel in panels:
            panel.start_from(*(x[:, panel.outputs] for x in warm))
    passes, point = 0, None

    def descend(aim: Aim) -> Candidate:
        nonlocal passes, point
        for panel in panels:
            panel.aim_at(aim, point)
        while running := [panel for panel in panels if panel.is_running]:
            problem.backend.map(Panel.run, running)
            for panel in running:
                panels.extend(panel.adapt())
            done, passes = passes, max(panel.passes for panel in panels)
            stopping.progress(passes - done, min(max(panel.estimate for panel in panels), 1.0))
        weights = np.empty(start.shape, np.promote_types(dtype, aim.dtype))
        duals, estimates = np.empty(problem.shard.targets.shape), np.empty(problem.count)
        for panel in panels:
            panel.write(weights, duals, estimates)
        point = DualPoint(problem.shard, problem.loss, duals)
        is_last = any(panel.has_failed for panel in panels)
        estimates = np.clip(estimates, 0.2, 1) * aim.gaps
        return Candidate(weights, LocalRows(point), estimates, passes, is_last, duals)

    return until_certified(problem, stopping, descend)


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
