"""Compiling kernels before they are needed, by running small jobs that use them."""

import functools
import os
import threading
import time
from pathlib import Path

import joblib
from tqdm import tqdm

from gpulin import _jit
from gpulin._ahead.jobs import Job, all_jobs
from gpulin._arrays.host.memory import free_host_bytes
from gpulin._jit.threads import thread_count
from gpulin._jit.waiting import silence

_BYTES_OF_A_PROCESS = 1 << 30


def compile_kernels(verbose: bool = False) -> Path:
    """For `gpulin compile` alone, since it starts processes. Returns the cache's folder."""
    if not _jit.available():
        raise RuntimeError("numba does not import, so there is nothing to compile.")
    from gpulin._jit import cache

    if (folder := cache.folder()) is None:
        raise RuntimeError("No folder for kernels is writable. Name one in NUMBA_CACHE_DIR.")
    jobs = all_jobs()
    processes = min(thread_count(None), len(jobs), free_host_bytes() // _BYTES_OF_A_PROCESS)
    parallel = joblib.Parallel(max(processes, 1), return_as="generator_unordered", batch_size=1)
    done = parallel(joblib.delayed(_run_job)(job, os.getpid()) for job in jobs)
    for _ in tqdm(done, "Compiling", len(jobs), disable=None if verbose else True, leave=False):
        pass
    return folder


@functools.cache
def _end_with(parent: int) -> None:
    """A worker whose parent was killed would wait for more jobs for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()


def _run_job(job: Job, parent: int) -> None:
    _end_with(parent)
    silence()
    job.run()
