"""Solvers. They see a matrix, targets and costs, and know nothing of labels or array libraries."""

from gpulin._solvers.dispatch import has_rare_labels, solve
from gpulin._solvers.minibatch.mixing import mix_epochs
from gpulin._solvers.minibatch.rule import Schedule, UpdateRule
from gpulin._solvers.minibatch.solver import MinibatchSettings, MinibatchState, run_epochs
from gpulin._solvers.minibatch.stopping import Task, Tolerance
from gpulin._solvers.newton.degrees_of_freedom import degrees_of_freedom
from gpulin._solvers.objective import pruned
from gpulin._solvers.problem import Problem, Progress, Solution, Status, Stopping
from gpulin._solvers.rows import LocalRows, Rows, StateLost, add_up
from gpulin._solvers.shard import Shard
from gpulin._solvers.targets import OneHot
from gpulin._solvers.unpenalised import solve_unpenalised
from gpulin._solvers.working_set.solver import PANEL_WIDTH
