"""A model is trained on most new vocabularies, so its kernels compile beside the vectorizer's."""

import contextlib
import os
import subprocess
import sys
import threading
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpulin._arrays.host.memory import free_host_bytes
from gpulin._jit import can_share_cache
from gpulin._jit.waiting import if_compiling

# Of `gpulin._ahead`, the likeliest first. Numba compiles one kernel at a time in a process.
_JOBS = ("binary", "one-against-the-rest", "softmax")
# Several times what a helper takes, so that the caller never goes short.
_FREE_BYTES_FOR_A_HELPER = 1 << 31

_started = threading.Lock()


def compiling_the_next_fit(threads: int, dtype: np.dtype) -> AbstractContextManager[Any]:
    """If a kernel has to be compiled in here, the spare threads' cores start on a fit's."""
    return if_compiling(lambda: start_helpers(threads - 1, dtype))


def start_helpers(cores: int, dtype: np.dtype, *before: str) -> None:
    """Once in a process, have others compile a fit's kernels, after those of some other jobs."""
    jobs = (*before, *_JOBS)
    # In an embedded or frozen Python, the executable is some other program.
    is_python = os.path.basename(sys.executable or "").startswith("python")
    count = min(cores, len(jobs), (free_host_bytes() or 0) // _FREE_BYTES_FOR_A_HELPER)
    if count and is_python and can_share_cache() and _started.acquire(blocking=False):
        for first in range(count):
            with contextlib.suppress(OSError, RuntimeError):  # the caller compiles them later
                _start_helper(dtype.name, *jobs[first::count])


def _start_helper(*arguments: str) -> None:
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", "gpulin._ahead", *arguments],
        stdin=subprocess.PIPE,  # it closes however this process ends, and the helper follows
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )

    def reap() -> None:
        helper.wait()
        helper.communicate()  # closes the pipe

    threading.Thread(target=reap, name="gpulin-helper", daemon=True).start()
