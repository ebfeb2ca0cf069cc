"""Signals that end the process at once, which would leave a half-written file behind."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def removed_if_ended(path: str) -> Iterator[None]:
    """The process still dies of the signal. One that the program handles or ignores is left so."""

    def end(number: int, _frame: Any) -> None:
        with contextlib.suppress(OSError):
            os.remove(path)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    may_handle = threading.current_thread() is threading.main_thread()
    taken = [x for x in _ENDING if may_handle and signal.getsignal(x) is signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, end)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
