"""Solvers. They see a matrix, signs and costs, and know nothing of labels or array libraries."""

from gpulin._solvers.certificate import certify_rows
from gpulin._solvers.freedom import degrees_of_freedom
from gpulin._solvers.minibatch import MinibatchSettings, MinibatchState, UpdateRule, run_epochs
from gpulin._solvers.one_sided import solve_columns
from gpulin._solvers.problem import Problem, Progress, Solution, Status
from gpulin._solvers.shard import Shard

__all__ = [
    "MinibatchSettings",
    "MinibatchState",
    "Problem",
    "Progress",
    "Shard",
    "Solution",
    "Status",
    "UpdateRule",
    "certify_rows",
    "degrees_of_freedom",
    "run_epochs",
    "solve_columns",
]
