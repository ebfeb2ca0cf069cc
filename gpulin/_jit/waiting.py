"""What happens while a caller waits for an import or for the compiler."""

# These refuse a first import once the main thread has ended, and other threads may go on.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_NOTE = (
    "gpulin: compiling for this machine, which takes some seconds and is kept for later runs. "
    "`gpulin compile` does it ahead."
)
_said = threading.Lock()
_loading = threading.RLock()
_may_compile = ContextVar("may_compile", default=True)


@contextmanager
def loading() -> Iterator[None]:
    """One thread at a time imports or compiles, and a fork waits for it.

    A child forked meanwhile would inherit locks that no thread of its own will release.
    """
    with _loading:
        # What is made here lasts, so the collector would scan it in vain.
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


def have_forks_wait() -> None:
    """Call it again after importing a library with hooks of its own: the last hook runs first."""
    if hasattr(os, "register_at_fork"):
        release = _loading.release
        os.register_at_fork(
            before=_loading.acquire, after_in_parent=release, after_in_child=release
        )


have_forks_wait()


class NotCompiled(Exception):
    pass


@contextmanager
def only_from_cache() -> Iterator[None]:
    """In here, a kernel that would have to be compiled raises `NotCompiled`."""
    token = _may_compile.set(False)
    try:
        yield
    finally:
        _may_compile.reset(token)


def announce_compiling() -> None:
    if not _may_compile.get():
        raise NotCompiled
    if _said.acquire(blocking=False):
        from tqdm import tqdm

        with suppress(AttributeError, OSError, ValueError):  # standard error is missing or closed
            if sys.stderr.isatty():
                tqdm.write(_NOTE, sys.stderr)  # above any progress bar


def silence() -> None:
    """For a caller that says itself what it is doing."""
    _said.acquire(blocking=False)
