"""What happens while a caller waits for the compiler."""

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_NOTE = (
    "gpulin: compiling for this machine, which takes some seconds and is kept for later runs. "
    "`gpulin compile` does it ahead."
)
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
    _tell_terminal()
    for action in tuple(_actions):
        action()


@functools.cache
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
