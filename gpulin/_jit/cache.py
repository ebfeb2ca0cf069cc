"""Numba's disk cache, made safe for processes that fill it side by side."""

import contextlib
import hashlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

# A process that was suspended with a lock must not hold up the others for ever.
_MAX_WAIT_SECONDS = 60.0

saving = threading.Lock()
"""Held while the cache is written."""


class SharedCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._stem = os.path.join(self.cache_path, f"{function.__module__}.{function.__qualname__}")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with _locked(self._stem):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        # Unlocked, two processes may give one file's name to different signatures.
        with saving, _locked(self._stem):
            super().save_overload(sig, data)

    def claim(self, signature: Any) -> contextlib.AbstractContextManager[None]:
        """Wait for any process that is compiling this signature, and have others wait in turn."""
        return _locked(f"{self._stem}.{hashlib.sha256(str(signature).encode()).hexdigest()[:16]}")


def folder() -> str | None:
    """The one that holds the cache of each of the package's folders."""
    try:
        own = Path(FunctionCache(folder).cache_path)
    except RuntimeError:
        return None
    return str(own.parents[1] if own.name == "__pycache__" else own.parent)


@contextlib.contextmanager
def _locked(stem: str) -> Iterator[None]:
    """Where the system has no locks, this does nothing."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            deadline = time.monotonic() + _MAX_WAIT_SECONDS
            with contextlib.suppress(OSError):
                file = stack.enter_context(open(f"{stem}.lock", "ab"))
                while time.monotonic() < deadline:
                    with contextlib.suppress(BlockingIOError):
                        # Unlike `flock`'s, a forked child does not inherit this lock.
                        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    time.sleep(0.02)
        yield
