"""What a step does, as an estimator describes it."""

import copy
from dataclasses import dataclass, replace
from typing import Literal

from gpulin._arrays import Array, Ops
from gpulin._losses import Loss
from gpulin._penalties import Penalty

# scikit-learn's, for its adaptive schedule.
_ADAPTIVE_DIVISOR, _LEAST_ADAPTIVE_STEP = 5, 1e-6


@dataclass(frozen=True)
class Schedule:
    """Step sizes that the caller gives: `step / t**power`, for the `t`th row seen."""

    step: float
    power: float = 0.0
    is_adaptive: bool = False
    """Whether a plateau lowers the step, before it ends training."""
    aggressive: Literal[0, 1, 2] = 0
    """The variant of the passive-aggressive rule, whose aggressiveness is then `step`."""
    is_guarded: bool = True
    """Whether batches and periods shrink until their sums act as single rows would. If not, they
    shrink only where they would diverge."""


@dataclass(frozen=True)
class UpdateRule:
    loss: Loss
    penalty: Penalty
    alpha: float
    schedule: Schedule | None
    """None chooses step sizes from the data."""
    intercept_rate: float
    """Scales the intercept's scheduled step. 0 means no intercept."""
    update_loss: Loss | None = None
    """What the steps follow, if not `loss`: its square, or a perceptron's with a margin."""
    row_step: float | None = None
    """With no schedule, the step of a batch of one row, in place of its inverse curvature."""

    @property
    def shrinks_first(self) -> bool:
        """Whether the penalty's step opens a period, as in scikit-learn. Last, it leaves zeros."""
        return bool(self.schedule) and self.penalty.smooth

    @property
    def step_loss(self) -> Loss:
        return self.update_loss or self.loss

    def bend(self, cost: float) -> float:
        """The variance of a feature along which the loss curves as much as the penalty does."""
        return self.alpha * self.penalty.l2 / ((self.loss.step_curvature or 1.0) * cost)

    def after_plateau(self) -> "UpdateRule | None":
        """The rule with which training goes on, if it does."""
        schedule = self.schedule
        if not (schedule and schedule.is_adaptive and schedule.step > _LEAST_ADAPTIVE_STEP):
            return None
        return replace(self, schedule=replace(schedule, step=schedule.step / _ADAPTIVE_DIVISOR))


@dataclass(frozen=True)
class LossForm:
    """A loss with its `epsilon` as an operand, so that one compiled formula serves every value."""

    loss: Loss

    @classmethod
    def of(cls, loss: Loss) -> tuple["LossForm", float]:
        return cls(cls(loss).at(0.0)), float(vars(loss).get("epsilon", 0))

    def at(self, epsilon: Array) -> Loss:
        if "epsilon" not in vars(self.loss):
            return self.loss
        loss = copy.copy(self.loss)
        vars(loss)["epsilon"] = epsilon
        return loss

    def value(self, ops: Ops, scores: Array, targets: Array, epsilon: Array) -> Array:
        return self.at(epsilon).value(ops, scores, targets)

    def derivative(self, ops: Ops, scores: Array, targets: Array, epsilon: Array) -> Array:
        return self.at(epsilon).derivative(ops, scores, targets)


def prox(ops: Ops, weights: Array, step: Array, l1: Array) -> Array:
    """`Penalty.prox`, with the share of L1 as an operand too."""
    return Penalty(l1).prox(ops, weights, step)
