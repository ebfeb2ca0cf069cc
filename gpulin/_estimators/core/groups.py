"""Independent outputs, trained a group at a time so that no work array has them all."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpulin._arrays import namespace, output_backend
from gpulin._arrays.host.memory import require_host_memory
from gpulin._estimators.core.objective import Objective
from gpulin._estimators.core.training_set import MIN_GROUP, Part, TrainingSet
from gpulin._jit.threads import spans
from gpulin._scoring import large_weights, stacked
from gpulin._solvers import (
    PANEL_WIDTH,
    LocalRows,
    Problem,
    Rows,
    Solution,
    Status,
    Stopping,
    has_rare_labels,
    pruned,
)

PRUNING_ADVICE = "Use fewer features, or pass prune=0.01 (--prune 0.01) to drop the small weights."
# A worker with a copy of the rows reports back after at most this many outputs for each thread.
_MAX_SHARE = 256
# Threads wait for each other, and hand over their weights, after this many panels each.
_PANELS_IN_A_TURN = 8


@dataclass(frozen=True)
class Groups:
    """All that a group's fit needs but the rows. Under `prune`, weights come as CSR (k, d + 1)."""

    objective: Objective
    factors: np.ndarray | None
    prune: float
    tol: float
    max_iter: int | None
    may_be_rare: bool

    def of_outputs(self, parts: Rows[Part], outputs: slice, positive_share: float = 1.0) -> Problem:
        shards = parts.map(
            Part.shard, self.factors, self.objective.bias, self.objective.cost, outputs
        )
        return replace(self.objective.problem(shards), positive_share=positive_share)

    def are_rare(self, parts: Rows[Part]) -> bool:
        """Whether the table of solvers gives these outputs to working sets."""
        share = self._positive_share(parts)
        return share < 1 and has_rare_labels(self.of_outputs(parts, slice(0, 1), share))

    def _positive_share(self, parts: Rows[Part]) -> float:
        if not (self.may_be_rare and isinstance(parts, LocalRows)):
            return 1.0
        part, labels = parts.state, parts.state.targets
        if labels.outputs < MIN_GROUP:
            return 1.0
        totals = labels.class_totals(namespace(part.samples).ones(len(part.samples)))
        return float(np.median(totals[:, 1] if labels.multilabel else totals)) / len(part.samples)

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
        size = group_size(parts)
        if isinstance(parts, LocalRows) and self.are_rare(parts):
            yield from self._train_panels(parts, outputs, size)
            return
        for group in _cut(outputs, size):
            yield self._solved(self.of_outputs(parts, group), start(group))

    def _train_panels(
        self, parts: LocalRows[Part], outputs: slice, size: int
    ) -> Iterator[Solution]:
        """Working sets use one thread, so each thread takes a panel from start to finish."""
        part, share = parts.state, self._positive_share(parts)
        assert part.matrix
        threads = min(part.backend.threads, size)
        alone = LocalRows(replace(part, matrix=part.matrix.on(output_backend("cpu", 1))))
        width = math.ceil(min(size, outputs.stop - outputs.start) / threads)
        panels = _cut(outputs, min(PANEL_WIDTH, 1 << width.bit_length() - 1))
        for turn in spans(len(panels), _PANELS_IN_A_TURN * threads):
            yield from part.backend.map(
                lambda x: self._solved(self.of_outputs(alone, x, share), None), panels[turn]
            )

    def _solved(self, problem: Problem, start: np.ndarray | None) -> Solution:
        if start is None:
            start = np.zeros((problem.summary.features + 1, problem.count), problem.summary.dtype)
        stopping = Stopping(self.tol, self.max_iter, lambda *_: None)
        solution = self.objective.solve(problem, start, None, stopping)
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
