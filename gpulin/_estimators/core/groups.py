"""Independent outputs, trained a group at a time so that no work array has them all."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpulin._arrays import output_backend
from gpulin._arrays.host.memory import require_host_memory
from gpulin._estimators.core.training_set import MIN_GROUP, Part, TrainingSet
from gpulin._jit.threads import spans
from gpulin._scoring import large_weights, stacked
from gpulin._solvers import (
    PANEL_WIDTH,
    LocalRows,
    Problem,
    Rows,
    Shard,
    Solution,
    Status,
    Stopping,
    pruned,
    solve_rare,
    suits_rare,
)

PRUNING_ADVICE = "Use fewer features, or pass prune=0.01 (--prune 0.01) to drop the small weights."
# Of the rows. For commoner outputs, sharing each read of a row gains more than leaving rows out.
_MAX_RARE_SHARE = 1 / 32
# A worker with a copy of the rows reports back after at most this many outputs for each thread.
_MAX_SHARE = 256
# Threads wait for each other, and hand over their weights, after this many panels each.
_PANELS_IN_A_TURN = 8


@dataclass(frozen=True)
class Groups:
    """All that a group's fit needs but the rows. Under `prune`, weights come as CSR (k, d + 1)."""

    problem: Callable[[Rows[Shard]], Problem]
    solver: Callable[..., Solution]
    factors: np.ndarray | None
    bias: float
    cost: Any
    prune: float
    tol: float
    max_iter: int | None
    may_be_rare: bool

    def of_outputs(self, parts: Rows[Part], outputs: slice) -> Problem:
        return self.problem(parts.map(Part.shard, self.factors, self.bias, self.cost, outputs))

    def are_rare(self, parts: Rows[Part]) -> bool:
        """Whether the median output has few positives, in a problem that can gain from that."""
        if not (self.may_be_rare and isinstance(parts, LocalRows)):
            return False
        part, labels = parts.state, parts.state.targets
        if not part.backend.is_host or labels.outputs < MIN_GROUP:
            return False
        totals = labels.class_totals(np.ones(len(part.samples)))
        positives = np.median(totals[:, 1] if labels.multilabel else totals)
        is_rare = positives <= _MAX_RARE_SHARE * len(part.samples)
        return is_rare and suits_rare(self.of_outputs(parts, slice(0, 1)))

    def train(
        self, data: TrainingSet, start: Callable[[slice], np.ndarray | None]
    ) -> Iterator[Solution]:
        """Each group in order. `start` gives a group's first weights, if there are any."""
        count = data.targets.outputs
        if not data.copies:
            yield from self.train_outputs(data.parts, slice(0, count), start)
            return
        copies, threads = data.copies
        size = min(math.ceil(count / copies), _MAX_SHARE * threads)
        shares = spans(count, size)
        for turn in spans(len(shares), copies):
            yield from data.parts.total(_train_share, self, shares[turn])

    def train_outputs(
        self, parts: Rows[Part], outputs: slice, start: Callable[[slice], np.ndarray | None]
    ) -> Iterator[Solution]:
        stopping, size = Stopping(self.tol, self.max_iter, lambda *_: None), group_size(parts)
        if isinstance(parts, LocalRows) and self.are_rare(parts):
            yield from self._train_rare(parts.state, outputs, size, stopping)
            return
        for group in _cut(outputs, size):
            problem, first = self.of_outputs(parts, group), start(group)
            shape = (problem.summary.features + 1, problem.count)
            first = np.zeros(shape, problem.summary.dtype) if first is None else first
            yield self._kept(problem, self.solver(problem, first, None, stopping))

    def _train_rare(
        self, part: Part, outputs: slice, size: int, stopping: Stopping
    ) -> Iterator[Solution]:
        """Each thread takes a panel from start to finish."""
        assert part.matrix
        threads = min(part.backend.threads, size)
        alone = LocalRows(replace(part, matrix=part.matrix.on(output_backend("cpu", 1))))
        ones = np.ones((part.matrix.shape[1], 1), part.matrix.dtype)
        row_norms = part.matrix.row_squares(ones)[:, 0].astype(float)

        def train(group: slice) -> Solution:
            problem = self.of_outputs(alone, group)
            return self._kept(problem, solve_rare(problem, row_norms, stopping))

        share = math.ceil(min(size, outputs.stop - outputs.start) / threads)
        panels = _cut(outputs, min(PANEL_WIDTH, 1 << share.bit_length() - 1))
        for turn in spans(len(panels), _PANELS_IN_A_TURN * threads):
            yield from part.backend.map(train, panels[turn])

    def _kept(self, problem: Problem, solution: Solution) -> Solution:
        if self.prune:
            solution = pruned(problem, solution, self.prune)
            solution = replace(solution, weights=large_weights(solution.weights.T, 0))
        return replace(solution, duals=None)


def _train_share(part: Part, groups: Groups, shares: list[slice]) -> list[Solution]:
    if part.index >= len(shares):
        return []
    return list(groups.train_outputs(LocalRows(part), shares[part.index], lambda _: None))


def group_size(parts: Rows[Part]) -> int:
    """The most outputs that every part has room for. Those on one GPU share it."""
    found = parts.total(Part.group_room)
    sharers = Counter(home for home, _ in found if home[2] != "cpu")
    return max(min(size // (sharers[home] or 1) for home, size in found), 1)


def _cut(outputs: slice, size: int) -> list[slice]:
    starts = range(outputs.start, outputs.stop, size)
    return [slice(start, min(start + size, outputs.stop)) for start in starts]


def joined(solutions: Iterable[Solution], outputs: int) -> tuple[Solution, Any]:
    """Those of consecutive groups as one, and any pruned `coef_`.

    With that, the solution's weights are only the intercept's row.
    """
    table, done = np.empty((0, 0), np.float32), 0
    blocks: list[Any] = []
    rest: list[Solution] = []
    for solution in solutions:
        weights: Any = solution.weights
        if not isinstance(weights, np.ndarray):
            blocks.append(weights[:, :-1])
            weights = weights[:, -1:].toarray().T
        if not done or weights.itemsize > table.itemsize:  # a group may finish in float64
            shape = (len(weights), outputs)
            purpose = f"A dense coef_ of {weights.dtype}"
            require_host_memory(math.prod(shape) * weights.itemsize, purpose, PRUNING_ADVICE)
            table = table.astype(float) if done else np.empty(shape, weights.dtype)
        table[:, done : done + weights.shape[1]] = weights
        done += weights.shape[1]
        rest.append(replace(solution, weights=np.empty(0)))
    short = [x for x in rest if x.status is not Status.CONVERGED]
    whole = Solution(
        table,
        np.concatenate([x.objectives for x in rest]),
        np.concatenate([x.gaps for x in rest]),
        max(x.iterations for x in rest),
        max(short, key=lambda x: x.gap).status if short else Status.CONVERGED,
        solver=Counter(x.solver for x in rest).most_common(1)[0][0],
        on_host=any(x.on_host for x in rest),
    )
    return whole, stacked(blocks) if blocks else None
