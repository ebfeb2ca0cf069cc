"""Whether dual ascent by batches should end sooner than the solver that would otherwise run.

A fit's time is taken as its launches, plus its reads of `X` and of weight-sized arrays. The counts
were measured on text, and the GPU's rates are those of `seconds.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from gpulin._arrays.seconds import BANDWIDTH, LAUNCH, UPLOAD_BANDWIDTH, read_seconds
from gpulin._solvers.batch_dual.solver import batch_count
from gpulin._solvers.newton.preconditioner import plan_gram
from gpulin._solvers.problem import Problem

# Newton's method is the surer of the two, so it keeps a problem unless it is this much slower.
_MARGIN = 1.15
# The hinge's kink multiplies Newton's steps, and the passes of a dual method, by these.
_KINK_STEPS, _KINK_PASSES = 4.0, 2.5


class _Work(NamedTuple):
    launches: float
    reads: float
    weight_reads: float


def beats_newton(problem: Problem) -> bool:
    """On a GPU."""
    summary, matrix = problem.summary, problem.shard.matrix
    # With few features a Gram matrix preconditions its steps, and the difficulty no longer counts.
    steps = (
        25 if math.isfinite(plan_gram(problem).steps_per_build) else 62 * problem.difficulty**0.3
    )
    steps *= 1 if problem.loss.smooth else _KINK_STEPS
    growth = max(problem.difficulty, 1) ** 0.2
    batches = 14 * growth * (1 if problem.loss.smooth else _KINK_PASSES) * batch_count(problem)
    # Shrinking soon drops most of the hinge's rows, so its extra passes add few reads.
    newton = _Work(14.5 * steps, 2 * steps + 10, 20 * steps)
    dual = _Work(10 * batches, 20 + 26 * growth, 12 * batches)

    size = summary.dtype.itemsize
    stored = summary.entries * (size + 4 * matrix.is_sparse)
    # Two products share an upload.
    upload = (matrix.min_batches > 1) * stored / 2 / UPLOAD_BANDWIDTH
    weights = summary.features * summary.outputs * size / BANDWIDTH
    seconds = (LAUNCH, read_seconds(stored, summary.outputs) + upload, weights)
    return bool(_MARGIN * np.dot(dual, seconds) < np.dot(newton, seconds))
