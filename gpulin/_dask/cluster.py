"""Rounds of work on chunks that stay on their workers, with the results added up in a tree."""

import concurrent.futures
import contextlib
import copy
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dask
import dask.base
import numpy as np

from gpulin._arrays import is_dask, joined_rows, output_backend, read_features
from gpulin._arrays.host.memory import free_host_bytes
from gpulin._jit.threads import thread_count
from gpulin._solvers import add_up

# A worker holds this many weight-sized results at once.
_FAN_IN = 8
# Long beside a round, so that a healthy cluster is seldom asked.
_SECONDS_BETWEEN_ROLL_CALLS = 1
# A worker that takes all the rows needs room for this many times their size.
_ROOM_FOR_A_COPY = 6

# A chunk's index, and its rows, labels and weights, as delayed values.
Part = tuple[int, Any, Any, Any]
_COLUMNS = ("X", "y", "weights")


class Chunk:
    """Some rows as the caller gave them, and a fit's cache, which may be lost at any time."""

    backend = output_backend("cpu", 1)

    def __init__(self, index: int, X: Any, y: Any, weights: Any) -> None:
        self.index, self.X, self.y, self.weights = index, X, y, weights
        self.cache: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cache": {}}


class Lost:
    """What a chunk gives if its cache is gone. A sum that includes one is one too."""


class Scheduler:
    """One of Dask's own, on this machine."""

    def __init__(self, parts: list[Part]) -> None:
        self._chunks = dask.persist(*(dask.delayed(Chunk)(*part) for part in parts))

    def copies(self) -> tuple["Scheduler", int, int] | None:
        """One whose chunks are each all the rows, their number, and the threads for each."""
        if not self._has_room([free_host_bytes()]):
            return None
        X, y, weights = (dask.delayed(_joined_chunks)(x, *self._chunks) for x in _COLUMNS)
        return Scheduler([(0, X, y, weights)]), 1, thread_count(None)

    def _has_room(self, limits: Iterable[int | None]) -> bool:
        size = _ROOM_FOR_A_COPY * self.total(_size_in_bytes)
        return all(size < limit for limit in limits if limit)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of `function(chunk, *arguments)`."""
        work = Opaque((function, arguments))
        calls = [self._submit(_call, chunk, work) for chunk in self._chunks]
        return self._add_in_tree(calls).compute(optimize_graph=False)

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return dask.delayed(function)(*arguments)

    def _add_in_tree(self, level: list[Any]) -> Any:
        while len(level) > 1:
            level = [
                self._submit(_add, *level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
            ]
        return level[0]


def place_chunks(parts: list[Part]) -> Scheduler:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return _Cluster(client, parts) if hasattr(client, "who_has") else Scheduler(parts)


class _Cluster(Scheduler):
    """Tasks are tied to their chunk's worker, or the scheduler might move the rows to them."""

    def __init__(self, client: Any, parts: list[Part]) -> None:
        self._client = client
        # The arrays are persisted already. This gives each chunk a graph with one future in it.
        held = dask.persist(*(value for part in parts for value in part), optimize_graph=False)
        futures = [client.futures_of(x)[0] if is_dask(x) else x for x in held]
        self._parts = [futures[i : i + 4] for i in range(0, len(futures), 4)]
        self._homes, self._chunks = [""] * len(parts), [None] * len(parts)
        self._settle()

    def copies(self) -> tuple[Scheduler, int, int] | None:
        threads = self._client.nthreads()
        if not self._has_room(self._client.run(_memory_limit, workers=list(threads)).values()):
            return None
        whole = copy.copy(self)
        columns = list(zip(*self._parts, strict=True))[1:]
        # If a worker dies, another makes its copy again.
        wheres = [{"workers": [worker], "allow_other_workers": True} for worker in threads]
        whole._parts = [
            [index, *(self._submit(_joined, *blocks, **where) for blocks in columns)]
            for index, where in enumerate(wheres)
        ]
        whole._homes, whole._chunks = [""] * len(threads), [None] * len(threads)
        whole._settle()
        return whole, len(threads), min(threads.values())

    def _submit(self, function: Callable[..., Any], *arguments: Any, **where: Any) -> Any:
        # Weights have to be sent, however large they are.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._client.submit(function, *arguments, pure=False, **where)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        while True:
            # One task holds the arguments, so that they cross to each worker once.
            shared = self._submit(_same, Opaque((function, arguments)))
            pairs = zip(self._chunks, self._homes, strict=True)
            calls = [self._submit(_call, x, shared, workers=[home]) for x, home in pairs]
            if values := self._gathered([self._add_in_tree(calls)]):
                return values[0]
            self._settle()

    def _settle(self) -> None:
        """Make a `Chunk`, where its rows are now, of each part that is new or has moved."""
        for i, holders in enumerate(self._holders()):
            if self._homes[i] not in holders:
                self._homes[i] = holders[0]
                self._chunks[i] = self._submit(Chunk, *self._parts[i], workers=holders[:1])

    def _holders(self) -> list[list[str]]:
        import distributed

        chunks = [rows for _, rows, _, _ in self._parts]
        while True:
            distributed.wait(chunks)
            for chunk in chunks:
                if chunk.status == "error":
                    chunk.result()  # raises what went wrong
            places = self._client.who_has(chunks)
            if all(places.get(chunk.key) for chunk in chunks):
                return [list(places[chunk.key]) for chunk in chunks]
            time.sleep(0.1)

    def _gathered(self, results: list[Any]) -> list[Any] | None:
        """None if a worker that they need has gone, for which `gather` would wait for ever."""
        pool = concurrent.futures.ThreadPoolExecutor(1)
        answer = pool.submit(self._client.gather, results)
        pool.shutdown(wait=False)
        try:
            while not concurrent.futures.wait([answer], _SECONDS_BETWEEN_ROLL_CALLS).done:
                if not set(self._homes) <= set(self._client.nthreads()):
                    return None
            return answer.result()
        finally:
            if not answer.done():
                self._client.cancel(results)  # ends their tasks, and the thread


def _size_in_bytes(chunk: Chunk) -> int:
    features = read_features(chunk.X)
    return features.entries * (features.dtype.itemsize + 4 * hasattr(chunk.X, "nnz"))


def _memory_limit(dask_worker: Any) -> int | None:
    return dask_worker.memory_manager.memory_limit or free_host_bytes()


def _joined(*blocks: Any) -> Any:
    """Weights may be None, or one number for all."""
    return blocks[0] if blocks[0] is None or np.isscalar(blocks[0]) else joined_rows(list(blocks))


def _joined_chunks(name: str, *chunks: Chunk) -> Any:
    return _joined(*(getattr(chunk, name) for chunk in chunks))


def _same(value: Any) -> Any:
    return value


class Opaque:
    """Keeps Dask from looking for tasks inside a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(chunk: Chunk, shared: Opaque) -> Any:
    function, arguments = shared.value
    with naming_chunk(chunk.index):
        return function(chunk, *arguments)


@contextlib.contextmanager
def naming_chunk(index: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In chunk {index}: {error}") from None


def _add(*results: Any) -> Any:
    return Lost() if any(isinstance(result, Lost) for result in results) else add_up(*results)
