"""What happens while a caller waits for the compiler."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_NOTE = (
    "gpulin: compiling for this machine, which takes some seconds and is kept for later runs. "
    "`gpulin compile` does it ahead."
)
_said = threading.Lock()
_actions: list[Callable[[], None]] = []


@contextmanager
def if_compiling(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` before each kernel that has to be compiled meanwhile, in any thread."""
    _actions.append(action)
    try:
        yield
    finally:
        _actions.remove(action)


def announce_compiling() -> None:
    if _said.acquire(blocking=False):
        _tell_terminal()
    for action in tuple(_actions):
        action()


def silence() -> None:
    """For a caller that says itself what it is doing."""
    _said.acquire(blocking=False)


def _tell_terminal() -> None:
    try:
        if sys.stderr.isatty():
            tqdm.write(_NOTE, sys.stderr)  # above any progress bar
    except (AttributeError, OSError, ValueError):  # standard error is missing or closed
        pass


@contextmanager
def without_collection() -> Iterator[None]:
    """Imports and the compiler make objects that last, which the collector would scan in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
