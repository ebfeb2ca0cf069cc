"""A private thread pool that survives forks, and BLAS kept out of its way."""

import contextvars
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib
import threadpoolctl

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Shared:
    """What all calls in a process share."""

    def __init__(self) -> None:
        # Threads start on demand, so the limit only has to exceed any machine's needs.
        self.pool = ThreadPoolExecutor(1024, thread_name_prefix="gpulin")
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None


_shared = _Shared()


def _restart_after_fork() -> None:
    global _shared
    if _shared.blas_users:
        _shared.blas_limit.restore_original_limits()
    _shared = _Shared()
    if sys.version_info < (3, 12):
        _free_cached_properties()


def _free_cached_properties() -> None:
    """Each has one lock for all instances, which another thread may have held at the fork."""
    modules = [x for name, x in list(sys.modules.items()) if x and name.startswith("gpulin.")]
    for kind in {x for module in modules for x in vars(module).values() if isinstance(x, type)}:
        for member in vars(kind).values():
            if isinstance(member, functools.cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)


@functools.cache
def _usable_cores() -> int:
    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        return min(_usable_cores(), int(limit))
    return _usable_cores()


def _submit(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    future, unclaimed = Future[Result](), threading.Lock()
    context = contextvars.copy_context()  # it carries NumPy's error state, among others

    def run() -> None:
        if unclaimed.acquire(blocking=False):
            try:
                future.set_result(context.run(function, *arguments))
            except BaseException as error:
                future.set_exception(error)

    try:
        _shared.pool.submit(run)
    except RuntimeError:  # the main thread has ended, or the system has no thread to spare
        run()
    return future


def spans(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def run_in_threads(work: Callable[[int, Item], None], items: Sequence[Item], threads: int) -> None:
    """Call `work(thread, item)` on every item. Threads take fixed runs, so their sums repeat."""
    count = len(items)
    threads = min(threads, count)
    if threads <= 1:
        for item in items:
            work(0, item)
        return
    _run(work, [items[count * i // threads : count * (i + 1) // threads] for i in range(threads)])


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """For independent items of uneven cost: a free thread takes the next."""
    results: dict[int, Result] = {}

    def work(_thread: int, index: int) -> None:
        results[index] = function(items[index])

    _run(work, [iter(range(len(items)))] * min(threads, len(items)))
    return [results[index] for index in range(len(items))]


def map_stream(
    work: Callable[[int, Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`work(thread, item)` in order. Items are made in this thread, one ahead of the threads."""
    if threads == 1:
        return (work(0, item) for item in items)
    return map_behind(work, items, threads)


def map_behind(
    work: Callable[[int, Item], Result], items: Iterable[Item], threads: int = 1
) -> Iterator[Result]:
    """As `map_stream`, but even one thread is another than the caller's."""
    pending: deque[Future[Result]] = deque()
    for index, item in enumerate(items):
        oldest = [pending.popleft().result()] if len(pending) == threads else []
        pending.append(_submit(work, index % threads, item))
        yield from oldest
    while pending:
        yield pending.popleft().result()


def _run(work: Callable[[int, Item], None], shares: Sequence[Iterable[Item]]) -> None:
    abandoned = False

    def run_share(thread: int) -> None:
        for item in shares[thread]:
            if abandoned:
                return
            work(thread, item)

    helpers = [_submit(run_share, thread) for thread in range(1, len(shares))]
    try:
        if shares:
            run_share(0)
        for helper in helpers:
            helper.result()
    finally:
        abandoned = True  # after Ctrl-C or an error, helpers stop at their next item


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@functools.cache
def _no_library() -> threadpoolctl.ThreadpoolController:
    return _blas().select(user_api=[])


def _let_other_threads_set_limits() -> None:
    """From threadpoolctl 3.8, the thread that sets one owns OpenBLAS until it ends a `with`."""
    with _no_library().limit():
        pass


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread while any call is in here: its idle threads spin against ours."""
    shared = _shared
    with shared.lock:
        if not shared.blas_users:
            shared.blas_limit = _blas().limit(limits=1)
            _let_other_threads_set_limits()
        shared.blas_users += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_users -= 1
            if not shared.blas_users:
                shared.blas_limit.restore_original_limits()
                _let_other_threads_set_limits()
