"""The barrier for a loss that is made of hinges. Its duals and their changes are (k, n)."""

import numpy as np

from gpulin._losses import CertifiedLoss
from gpulin._solvers.direct.barrier import Barrier


class RowBarrier(Barrier):
    """A row's hinges add up. Their variables lie side by side, in (k, hinges * n)."""

    def __init__(self, loss: CertifiedLoss, targets: np.ndarray, costs: np.ndarray) -> None:
        hinges = loss.hinges(targets)
        self._count, self._labels = len(hinges), targets > 0
        self._slopes, self._offsets = (
            np.hstack([np.broadcast_to(x, targets.shape) for x in part])
            for part in zip(*hinges, strict=True)
        )
        start, bound = (1 / len(targets), np.inf) if loss.coupled else (0.5, loss.dual_bound)
        alpha, curvature = np.full(self._slopes.shape, start), loss.dual_curvature or 0.0
        # Each row starts with an equal share of the gap, or light rows would cut every step short.
        costs = self._spread(costs)
        multipliers = np.divide(
            costs.mean(axis=1, keepdims=True), costs, np.ones(costs.shape), where=costs > 0
        )
        super().__init__(alpha, (0, bound), curvature, multipliers, costs)

    def _spread(self, by_row: np.ndarray) -> np.ndarray:
        return by_row if self._count == 1 else np.tile(by_row, self._count)

    def _gather(self, terms: np.ndarray) -> np.ndarray:
        return terms if self._count == 1 else terms.reshape(len(terms), self._count, -1).sum(axis=1)

    @property
    def duals(self) -> np.ndarray:
        return -self._gather(self._slopes * self.x)

    def curvature(self) -> np.ndarray:
        return self._gather(self.linearise())

    def drift(self, scores: np.ndarray, level: np.ndarray | None) -> np.ndarray:
        """How the duals would change if the scores did not."""
        self._drift = self.aim(self._offsets - self._slopes * self._spread(scores), level)
        return -self._gather(self._slopes * self._drift)

    def follow(self, changes: np.ndarray, dual_changes: np.ndarray) -> np.ndarray:
        """`set_step`, from the changes in the scores and the duals. The latter are more precise."""
        if self._count == 1:
            return self.set_step(-self._slopes * dual_changes)
        moves = self._drift - self.rates * self._slopes * self._spread(changes)
        errors = (dual_changes + self._gather(self._slopes * moves)) / self._gather(self.rates)
        return self.set_step(moves - self._slopes * self.rates * self._spread(errors))


class SimplexBarrier(RowBarrier):
    """Only a row's largest hinge counts, so its variables add up to 1."""

    @property
    def duals(self) -> np.ndarray:
        wrong = self.x * ~self._labels
        return wrong - wrong.sum(axis=0) * self._labels

    def drift(self, scores: np.ndarray, level: np.ndarray | None) -> np.ndarray:
        raised = self._offsets + scores
        free = self.aim(raised - raised.max(axis=0), level)
        return free - self.rates * (free.sum(axis=0) / self.rates.sum(axis=0))
