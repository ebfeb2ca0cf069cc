"""Clocks and gauges of memory, for a call or for a whole process."""

import itertools
import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

_LONG_SECONDS = 3


def medians(
    calls: Sequence[Callable[[], Any]],
    repeats: int,
    inner: int = 1,
    threads: Sequence[int | None] = (),
) -> list[float]:
    """Seconds for each call: warmed up, then taken in turns, `inner` times to a turn.

    One of over three seconds is timed once. The first call, which may compile, is always warmed up.
    `threads` limits BLAS and OpenMP for each call.
    """
    times: list[list[float]] = [[] for _ in calls]
    for turn in range(repeats + 1):
        for call, seconds, limit in itertools.zip_longest(calls, times, threads):
            if seconds and seconds[0] > _LONG_SECONDS:
                continue
            time.sleep(0.1)  # idle BLAS threads spin for a moment
            with threadpool_limits(limit):
                start = time.perf_counter()
                for _ in range(inner):
                    call()
                elapsed = (time.perf_counter() - start) / inner
            if turn or (elapsed > _LONG_SECONDS and call is not calls[0]):
                seconds.append(elapsed)
    return [statistics.median(seconds) for seconds in times]


def beside(
    ours: Callable[[], Any], theirs: Callable[[], Any], repeats: int, inner: int = 1
) -> tuple[float, float]:
    """gpulin's seconds, and the peer's on the faster of one BLAS thread and all of them."""
    own, *others = medians([ours, theirs, theirs], repeats, inner, threads=[None, 1, None])
    return own, min(others)


def process_seconds(*arguments: object, **environment: str) -> tuple[float, str]:
    """The time of a new Python process, and what it printed."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, done.stdout


def process_peak(*arguments: object) -> tuple[float, int]:
    """The time of a new Python process, and its peak of resident bytes. Not for Windows."""
    # A fresh, small parent, because a child's peak starts from its parent's.
    parent = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:]);"
        "_, status, usage = os.wait4(child.pid, 0); print(usage.ru_maxrss); sys.exit(status > 0)"
    )
    seconds, printed = process_seconds("-c", parent, sys.executable, *arguments)
    return seconds, int(printed.split()[-1]) * (1 if sys.platform == "darwin" else 1024)


def traced_peak(call: Callable[[], Any]) -> int:
    """The most bytes that a call holds. NumPy and Numba both report their arrays to tracemalloc."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
