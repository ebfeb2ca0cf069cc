"""One warm process for each library, so that thread pools don't meet and a slow fit can be cut."""

import multiprocessing
import os
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

from bench import entrants
from bench.data import as_float
from bench.entrants import Entrant

# Idle OpenMP and BLAS threads spin for a moment, and would slow the next entrant.
_SETTLING_SECONDS = 0.15
# For a library's import and its compiling.
_MAX_WARMING_SECONDS = 90


class Task(NamedTuple):
    X: Any
    y: np.ndarray
    loss: str
    C: float = 1.0


class Cut(Exception):
    """The fit ran past its time limit, or failed. The message says which."""


class Workers:
    def __init__(self) -> None:
        self._workers: dict[str, tuple[Any, Any]] = {}
        self._tasks: dict[str, Task] = {}
        self._latest = ""

    def fit(
        self, entrant: Entrant, tol: float | None, task: Task, limit: float
    ) -> tuple[float, np.ndarray]:
        """Seconds for the whole fit call, and the coefficients."""
        library = entrant.library
        if library not in self._workers:
            context = multiprocessing.get_context("spawn")
            connection, other_end = context.Pipe()
            process = context.Process(target=_serve, args=(other_end,), daemon=True)
            process.start()
            other_end.close()
            self._workers[library] = (process, connection)
        connection = self._workers[library][1]
        if library != self._latest:
            time.sleep(_SETTLING_SECONDS)
        self._latest = library
        try:
            connection.send((entrant, tol, None if self._tasks.get(library) is task else task))
            self._tasks[library] = task
            answer = None
            if connection.poll(_MAX_WARMING_SECONDS + limit):
                connection.recv()  # the input is converted and the library is warm
                answer = connection.recv() if connection.poll(limit) else None
        except (EOFError, OSError):
            self._stop(library)
            raise Cut("crashed") from None
        if answer is None:
            self._stop(library)
            raise Cut(f"over {limit:.2g} s")
        if isinstance(answer, str):
            raise Cut(answer)
        return answer

    def _stop(self, library: str) -> None:
        process, _ = self._workers.pop(library)
        self._tasks.pop(library, None)
        process.kill()
        process.join()

    def close(self) -> None:
        for library in list(self._workers):
            self._stop(library)


def _serve(connection: Any) -> None:
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # peers print from C
    converted: dict[str, Any] = {}
    warm = False
    while True:
        entrant, tol, new_task = connection.recv()
        if new_task is not None:
            task, converted = new_task, {}
        if entrant.dtype not in converted:
            X = as_float(task.X, entrant.dtype)
            sparse_only = entrant.library == "LIBLINEAR"
            converted[entrant.dtype] = scipy.sparse.csr_matrix(X) if sparse_only else X
            if entrant.library in ("gpulin", "skglm"):  # they compile only what a fit reaches
                _fit_or_report(entrant, 1e-3, task._replace(X=X))
        X = converted[entrant.dtype]
        if not warm:
            _fit_or_report(entrant, 0.1, task._replace(X=X[:600], y=task.y[:600]))
            warm = True
        with threadpool_limits(entrant.threads):
            connection.send(None)
            connection.send(_fit_or_report(entrant, tol, task._replace(X=X)))


def _fit_or_report(
    entrant: Entrant, tol: float | None, task: Task
) -> tuple[float, np.ndarray] | str:
    try:
        start = time.perf_counter()
        coef = entrants.fit(entrant, tol, task.loss, task.X, task.y, task.C)
        return time.perf_counter() - start, coef
    except Exception as error:  # a peer's refusal is a result
        return f"failed: {error}"[:120]
