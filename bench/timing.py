"""Clocks for work in this process."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bench.entrants import CORES

_LONG_SECONDS = 10


def medians(calls: Sequence[Callable[[], Any]], repeats: int, inner: int = 1) -> list[float]:
    """Seconds for each call: warmed up, then taken in turns, `inner` times to a turn.

    One of over ten seconds is timed once. The first call, which may compile, is always warmed up.
    """
    times: list[list[float]] = [[] for _ in calls]
    for turn in range(repeats + 1):
        for call, seconds in zip(calls, times, strict=True):
            if seconds and seconds[0] > _LONG_SECONDS:
                continue
            time.sleep(0.1)  # idle BLAS threads spin for a moment
            start = time.perf_counter()
            for _ in range(inner):
                call()
            elapsed = (time.perf_counter() - start) / inner
            if turn or (elapsed > _LONG_SECONDS and call is not calls[0]):
                seconds.append(elapsed)
    return [statistics.median(seconds) for seconds in times]


def copy_bandwidth() -> float:
    """Bytes read and written in a second, by all cores copying 256 MB."""
    source, target = np.ones((2, CORES, 2**25 // CORES))
    with ThreadPoolExecutor(CORES) as pool:
        (seconds,) = medians([lambda: list(pool.map(np.copyto, target, source))], repeats=5)
    return 2 * source.nbytes / seconds
