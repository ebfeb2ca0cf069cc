"""SGD's arguments, as the solver's update rule."""

from collections.abc import Callable
from typing import Any, ClassVar

from gpulin import _validation as rules
from gpulin._estimators.online.base import OnlineModel
from gpulin._losses import Loss, MarginLoss
from gpulin._losses.epsilon_insensitive import EpsilonInsensitive, SquaredEpsilonInsensitive
from gpulin._losses.huber import Huber
from gpulin._losses.squared import SquaredError
from gpulin._solvers import Schedule, UpdateRule

LossTable = dict[str, Callable[[float], Loss]]
"""By name, what makes a loss from `epsilon`."""

REGRESSION_LOSSES: LossTable = {
    "squared_error": lambda _: SquaredError(),
    "huber": Huber,
    "epsilon_insensitive": EpsilonInsensitive,
    "squared_epsilon_insensitive": SquaredEpsilonInsensitive,
}
OLDER_LOSS_NAMES = {"log": "log_loss", "squared_loss": "squared_error"}
SCHEDULES = ("optimal", "constant", "invscaling", "adaptive", "pa1", "pa2")
_DEFAULT_STEP = 0.01


def loss_rule(losses: LossTable) -> rules.Rule:
    older = (name for name, current in OLDER_LOSS_NAMES.items() if current in losses)
    return rules.one_of(*losses, *older)


class SGDModel(OnlineModel):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        **OnlineModel._rules,
        "epsilon": rules.NON_NEGATIVE,
        "learning_rate": rules.one_of(*SCHEDULES),
        "eta0": rules.NONE | rules.NON_NEGATIVE,
        "power_t": rules.NON_NEGATIVE,
    }
    _losses: ClassVar[LossTable]
    _aggressive_loss: ClassVar[str]
    """The one that takes passive-aggressive steps."""

    loss: str
    epsilon: float
    learning_rate: str
    eta0: float | None
    power_t: float

    @property
    def _loss_name(self) -> str:
        return OLDER_LOSS_NAMES.get(self.loss, self.loss)

    @property
    def _schedule_name(self) -> str:
        return self.learning_rate

    def _update_rule(self) -> UpdateRule:
        loss = self._losses[self._loss_name](float(self.epsilon))
        schedule, square = self._schedule(loss), None
        if schedule and schedule.aggressive:
            square = self._losses[f"squared_{self._aggressive_loss}"](float(self.epsilon))
        penalty, alpha = self._penalty_and_alpha()
        return UpdateRule(loss, penalty, alpha, schedule, float(self.fit_intercept), square)

    def _schedule(self, loss: Loss) -> Schedule | None:
        name = self._schedule_name
        if name == "optimal":
            return None
        if self.eta0 == 0:
            raise ValueError(f"eta0 must be above 0 for learning_rate={name!r}.")
        if name.startswith("pa") and self._loss_name != self._aggressive_loss:
            raise ValueError(
                f"learning_rate={name!r} needs loss={self._aggressive_loss!r}, not {self.loss!r}."
            )
        options: dict[str, dict[str, Any]] = {
            # On a margin's loss, this is the plain sum over each batch that the caller asked for.
            "constant": {"is_guarded": not isinstance(loss, MarginLoss)},
            "invscaling": {"power": float(self.power_t)},
            "adaptive": {"is_adaptive": True},
            "pa1": {"aggressive": 1},
            "pa2": {"aggressive": 2},
        }
        return Schedule(float(self.eta0 or _DEFAULT_STEP), **options[name])
