"""Dual coordinate descent for large CSR matrices, on the CPU.

This is the method of Hsieh, Chang, Lin, Keerthi and Sundararajan (ICML 2008), with shrinking, under
the metric of `stiffness.py`. A thread takes a panel of columns, which share each read of a row
until shrinking has left them too few rows in common.
It solves `Problem` until every certified gap is within `tol`.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpulin._solvers.certificate import certify
from gpulin._solvers.panel import MAX_INDEPENDENT_COLUMNS, Panel
from gpulin._solvers.preconditioner import MAX_GRAM_WIDTH
from gpulin._solvers.problem import Problem, Progress, Solution, Status
from gpulin._solvers.stiffness import Metric
from gpulin._solvers.warm_duals import warm_duals

_MAX_FAILED_CERTIFICATES = 12
_FAILURES_IN_FLOAT32 = 4
_FINEST_FLOAT32_TOL = 1e-6


def solve_coordinate(
    problem: Problem,
    kernel: Callable[..., Any],
    start: np.ndarray,
    start_slopes: np.ndarray | None,
    tol: float,
    max_iter: int,
    progress: Progress,
) -> Solution:
    backend, budget = problem.backend, _budget(problem)
    metrics = functools.cache(functools.partial(Metric, problem))
    panels = [Panel(problem, metrics, kernel, columns, tol, budget) for columns in _cut(problem)]
    weights, slopes = np.empty(start.shape, metrics(0).dtype), np.empty(problem.signs.shape)
    if tol < _FINEST_FLOAT32_TOL:
        weights = _use_float64(panels, start.shape)
    if start.any():
        warm = (*warm_duals(problem, start, start_slopes), start)
        for panel in panels:
            panel.start_from(*(x[:, panel.columns] for x in warm))

    passes = 0
    for failures in itertools.count(1):
        while running := [panel for panel in panels if panel.is_running(max_iter)]:
            backend.map(lambda panel: panel.run(max_iter), running)
            for panel in running:
                panels += panel.adapt()
            done, passes = passes, max(panel.passes for panel in panels)
            progress(passes - done, min(max(panel.estimate for panel in panels), 1.0))
        for panel in panels:
            panel.write(weights, slopes)
        certificate = certify(problem, weights, slopes)
        short = [panel for panel in panels if panel.short_problems(certificate.gaps, tol).any()]
        spent = any(panel.is_spent(max_iter) for panel in short)
        if not short or spent or failures == _MAX_FAILED_CERTIFICATES:
            break
        if failures == _FAILURES_IN_FLOAT32:
            weights = _use_float64(panels, start.shape)
        for panel in short:
            panel.resume(certificate.scores, certificate.loss_gradient, certificate.gaps, tol)

    status = Status.OUT_OF_ITERATIONS if passes >= max_iter else Status.STALLED
    return Solution(
        weights,
        float(certificate.objectives.sum()),
        float(certificate.gaps.max()),
        passes,
        status if short else Status.CONVERGED,
        slopes,
    )


def _use_float64(panels: list[Panel], shape: tuple[int, ...]) -> np.ndarray:
    for panel in panels:
        panel.use_float64()
    return np.empty(shape)


def _cut(problem: Problem) -> list[slice]:
    """As few panels as will keep every thread busy."""
    columns, threads = problem.signs.shape[1], problem.backend.threads
    count = min(problem.count, threads * -(-columns // (threads * MAX_INDEPENDENT_COLUMNS)))
    return [slice(columns * i // count, columns * (i + 1) // count) for i in range(count)]


def _budget(problem: Problem) -> int:
    """Entries to read before Newton's method, which is at its best on few features, takes over."""
    rows, features = problem.matrix.shape
    # Softmax drops no rows, so its late passes are as dear as its first.
    wide_reads = 300 if problem.loss.coupled else 2000
    reads = wide_reads if features >= MAX_GRAM_WIDTH else 30 + features // 8
    return reads * (1 if problem.loss.smooth else 4) * (problem.matrix.entries + 8 * rows)
