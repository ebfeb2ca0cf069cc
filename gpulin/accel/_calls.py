"""One call of an estimator's method: whether gpulin should take it, and what is said about it."""

import inspect
import multiprocessing
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

# In scikit-learn's seconds, as estimated from a job's size. A shorter job is lost in gpulin's
# set-up. Earlier calls must not count, or equal calls would get different solvers.
_MIN_SECONDS = 0.02


class Settings(NamedTuple):
    device: str
    verbose: bool
    force: bool


class Declined(Exception):
    """Says why scikit-learn does the work."""


class Arguments(SimpleNamespace):
    """The arguments of a function that an adapter replaces, as attributes."""

    def __init__(self, function: Callable[..., Any], bound: inspect.BoundArguments) -> None:
        bound.apply_defaults()
        vars(self).update(bound.arguments)
        self._function, self._bound = function, bound

    def run(self, **changes: Any) -> Any:
        """Call scikit-learn's own function, with some other arguments."""
        bound = inspect.BoundArguments(self._bound.signature, self._bound.arguments | changes)
        return self._function(*bound.args, **bound.kwargs)


@dataclass
class Call:
    estimator: Any
    method: str
    settings: Settings
    devices: set[str] = field(default_factory=set)
    """Where gpulin did the work."""
    reason: str | None = None
    """Why scikit-learn did it, or some of it."""

    def require_speed(self, is_faster: bool, otherwise: str) -> None:
        if not (is_faster or self.settings.force):
            raise Declined(otherwise)

    def require_size(self, seconds: float) -> None:
        self.require_speed(seconds >= _MIN_SECONDS, "the job is too small to gain")


current = ContextVar[Call | None]("call", default=None)


def report(call: Call) -> None:
    if not call.settings.verbose:
        return
    places = [f"gpulin ({', '.join(sorted(call.devices))})"] if call.devices else []
    places += [f"scikit-learn, as {call.reason}"] if call.reason else []
    worker = multiprocessing.parent_process() and f" [{multiprocessing.current_process().name}]"
    what = f"{type(call.estimator).__name__}.{call.method}"
    # In one write, so that workers' lines don't mix.
    line = f"gpulin.accel{worker or ''}: {what} ran in {' and then in '.join(places)}\n"
    print(line, end="", file=sys.stderr, flush=True)
