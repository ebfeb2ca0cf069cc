"""`gpulin compile`."""

import functools
import os
import threading
import time

import joblib
from tqdm import tqdm

from gpulin import _jit
from gpulin._ahead.jobs import Job, all_jobs
from gpulin._arrays.host.memory import free_host_bytes
from gpulin._jit.threads import thread_count
from gpulin._jit.waiting import silence

_BYTES_OF_A_PROCESS = 1 << 30


def run() -> None:
    if not _jit.available():
        raise RuntimeError("numba does not import, so there is nothing to compile.")
    if (folder := _jit.cache_folder()) is None:
        raise RuntimeError("No folder for kernels is writable. Name one in NUMBA_CACHE_DIR.")
    start, jobs = time.perf_counter(), all_jobs()
    processes = min(thread_count(None), len(jobs), (free_host_bytes() or 0) // _BYTES_OF_A_PROCESS)
    processes = max(processes, 1) if _jit.can_share_cache() else 1
    parallel = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)
    done = parallel(joblib.delayed(_run_job)(job, os.getpid()) for job in jobs)
    for _ in tqdm(done, "Compiling", len(jobs), disable=None, leave=False):
        pass
    print(f"The kernels are ready under {folder}, in {time.perf_counter() - start:.0f} s")


@functools.cache
def _end_with(parent: int) -> None:
    """A worker whose parent was killed would wait for more jobs for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        with saving:
            os._exit(1)

    from gpulin._jit.cache import saving

    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()


def _run_job(job: Job, parent: int) -> None:
    _end_with(parent)
    silence()
    job.run()
