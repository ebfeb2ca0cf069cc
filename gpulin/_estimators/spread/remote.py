"""A solver's `Shard`, whose steps run on every block and whose results are summed."""

import dataclasses
import secrets
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import Matrix, choose_backend, read_features
from gpulin._estimators.spread.blocks import Block, Blocks, Lost
from gpulin._estimators.spread.survey import Fold, own_samples, own_targets
from gpulin._solvers import Problem, Shard, certify_rows


class Job(NamedTuple):
    """All that a block needs to state its part of the problem."""

    model: Any
    whole: Any
    fold: Fold
    cost: float


class RowsLost(Exception):
    """A worker lost its state. The argument is the weights from which to start again."""


def own_matrix(block: Block, model: Any, columns: int) -> Matrix:
    if "matrix" not in block.cache:
        features = read_features(block.X)
        backend = choose_backend(model.device, features, features.entries * columns, model.n_jobs)
        with backend.active():
            block.cache["matrix"] = backend.matrix(features.values)
    return block.cache["matrix"]


def own_problem(block: Block, job: Job) -> Problem:
    targets = own_targets(block, job.whole)
    costs = job.cost * job.model._row_weights(targets, own_samples(block, targets, job.fold))
    matrix = own_matrix(block, job.model, targets.columns)
    return job.model._problem(matrix, targets, targets.signs(), costs)


@dataclasses.dataclass
class WholeMatrix:
    """As much of a `Matrix` as a solver reads when its rows are elsewhere."""

    backend: Any
    shape: tuple[int, int]
    dtype: np.dtype
    entries: int
    gram_cost: float
    column_squares: np.ndarray

    def column_kernel(self) -> None:
        return None

    def coordinate_kernel(self, _scalar_dual: Any) -> None:
        return None


class RemoteShard:
    """Steps with no result wait, and travel with the next one that has.

    Each round carries a ticket for the state that it expects, so a block that was rebuilt, copied
    or run twice says so, and adds nothing wrong to a sum.
    """

    slopes = scores = None

    def __init__(self, blocks: Blocks, job: Job, problem: Problem, weights: np.ndarray) -> None:
        self.problem, self.dtype = problem, weights.dtype
        self._blocks, self._weights = blocks, weights
        self._opening: Any = (job, problem.columns, weights.dtype)
        self._ticket = secrets.randbits(62)
        self._waiting: list[tuple[str, list[Any]]] = []

    def __getattr__(self, name: str) -> Any:
        if name not in Shard.STEPS:
            raise AttributeError(name)
        return lambda *arguments: self._step(name, arguments, Shard.STEPS[name])

    def _step(self, name: str, arguments: tuple[Any, ...], results: int) -> None:
        inputs, outputs = (
            arguments[: len(arguments) - results],
            arguments[len(arguments) - results :],
        )
        self._waiting.append((name, [x.copy() if isinstance(x, np.ndarray) else x for x in inputs]))
        if not outputs:
            return
        layouts = [(x.shape, x.dtype) for x in outputs]
        sums = self._blocks.total(_run_steps, self._opening, self._ticket, self._waiting, layouts)
        if isinstance(sums, Lost):
            raise RowsLost(self._weights.copy())
        self._opening, self._ticket, self._waiting = None, self._ticket + 1, []
        for output, total in zip(outputs, sums, strict=True):
            output[...] = total

    def certify(self, weights: np.ndarray) -> Any:
        self.open_dual(weights)
        return certify_rows(self.problem, weights, self)


def _run_steps(block: Block, opening: Any, ticket: int, steps: Any, layouts: Any) -> Any:
    if opening:
        job, columns, dtype = opening
        problem = own_problem(block, job)
        with problem.backend.active():
            block.cache["shard"] = Shard(
                problem if columns is None else problem.subset(columns), dtype
            )
    elif block.cache.pop("ticket", None) != ticket:
        return Lost()
    shard = block.cache["shard"]
    backend = shard.problem.backend
    with backend.active():
        outputs = [backend.xp.zeros(shape, dtype=dtype) for shape, dtype in layouts]
        for position, (name, inputs) in enumerate(steps, 1):
            placed = [backend.from_host(x) if isinstance(x, np.ndarray) else x for x in inputs]
            getattr(shard, name)(*placed, *(outputs if position == len(steps) else ()))
        results = [backend.to_host(output) for output in outputs]
    block.cache["ticket"] = ticket + 1
    return results
