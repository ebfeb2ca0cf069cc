"""Carrying the patches into worker processes."""

import multiprocessing
from collections.abc import Callable
from typing import Any

import joblib.executor


class _CalledWhenUnpickled:
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def __reduce__(self) -> Any:
        return self._action, ()


def is_worker() -> bool:
    """Also while it is being unpickled."""
    process = multiprocessing.current_process()
    return bool(multiprocessing.parent_process() or getattr(process, "_inheriting", False))


def start_with(action: Callable[[], None] | None) -> None:
    """Have every worker that starts from now on call `action`, or be a fork of this one."""
    # Each new `Process`, loky's too, copies this dict, and is pickled to its child with it.
    inherited = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    inherited["gpulin.accel"] = action and _CalledWhenUnpickled(action)
    # joblib keeps its workers between calls, for as long as their settings equal these.
    joblib.executor._executor_args = {}
