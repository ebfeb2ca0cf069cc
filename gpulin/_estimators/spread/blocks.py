"""Rows that stay on their workers, and rounds of work on all of them."""

import concurrent.futures
import time
import warnings
from collections.abc import Callable
from typing import Any

import dask
import dask.array
import dask.base
import numpy as np

from gpulin._arrays import is_dask, to_numpy
from gpulin._estimators.labels import label_array

_FAN_IN = 8
_SECONDS_BETWEEN_ROLL_CALLS = 1

# A chunk's index, and its rows, labels and weights, as delayed values.
Part = tuple[int, Any, Any, Any]


class Block:
    """One chunk's rows, and what a fit has cached about them, which may be lost at any time."""

    def __init__(self, index: int, X: Any, y: Any, weights: Any) -> None:
        self.index, self.X, self.y, self.weights = index, X, y, weights
        self.cache: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cache": {}}


class Lost:
    """What a block gives if its cache is gone. A sum that includes one is one too."""


def frame_header(X: Any) -> Any:
    """For a Dask frame, an empty pandas frame with its columns, and otherwise None."""
    if not hasattr(X, "columns"):
        return None
    import pandas

    return pandas.DataFrame(columns=X.columns)


def row_chunks(X: Any) -> Any:
    X = X.to_dask_array() if hasattr(X, "to_dask_array") else X
    if not isinstance(X, dask.array.Array):
        raise ValueError(f"X must be a Dask array of features, not a {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, with a row for each sample, but its shape is {X.shape}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _as_array(values: Any, name: str) -> Any:
    values = values.to_dask_array() if hasattr(values, "to_dask_array") else values
    if is_dask(values) and not isinstance(values, dask.array.Array):
        raise ValueError(f"{name} must be an array or a series, not a {type(values).__name__}.")
    return values


def _persisted(*values: Any) -> list[Any]:
    """In one graph, so that a source that the arrays share is read once."""
    return list(dask.persist(*values, traverse=False))


def _has_unknown_size(values: Any) -> bool:
    return is_dask(values) and bool(np.isnan(values.shape).any())


def _sized(*values: Any) -> list[Any]:
    if not any(map(_has_unknown_size, values)):
        return list(values)
    return [x.compute_chunk_sizes() if _has_unknown_size(x) else x for x in _persisted(*values)]


def _aligned(values: Any, name: str, heights: tuple[int, ...]) -> Any:
    if values is None or np.isscalar(values):
        return values
    if not is_dask(values):
        # NumPy would turn NaN among strings into a label.
        has_text = isinstance(values, list | tuple) and any(isinstance(x, str) for x in values)
        read = label_array(values, len(values)) if has_text else to_numpy(values)
        values = dask.array.from_array(
            read, (max(heights), *read.shape[1:]) if read.ndim else -1, name=False
        )
    if values.shape[:1] != (sum(heights),):
        raise ValueError(f"X has {sum(heights)} rows, but {name} has shape {values.shape}.")
    return values.rechunk((heights, *values.shape[1:]))


def delayed_chunks(collection: Any) -> list[Any]:
    """Optimising the graph would drop its futures, and a cluster would forget persisted chunks."""
    chunks = collection.to_delayed(optimize_graph=False)
    return chunks if isinstance(chunks, list) else chunks.ravel().tolist()


class Blocks:
    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.header = frame_header(X)
        X, y, weights = _sized(
            row_chunks(X), _as_array(y, "y"), _as_array(sample_weight, "sample_weight")
        )
        self.shape, heights = (int(X.shape[0]), int(X.shape[1])), X.chunks[0]
        if 0 in self.shape:
            raise ValueError(f"X is empty: its shape is {self.shape}.")
        held = _persisted(X, _aligned(y, "y", heights), _aligned(weights, "sample_weight", heights))
        columns = [delayed_chunks(x) if is_dask(x) else [x] * len(heights) for x in held]
        chunks = zip(range(len(heights)), *columns, strict=True)
        parts: list[Part] = [part for part in chunks if heights[part[0]]]

        client = getattr(dask.base.get_scheduler(), "__self__", None)
        self._runner: Any = _Cluster(client, parts) if hasattr(client, "who_has") else _Local(parts)

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(block, *arguments)` of every block, for results that are small."""
        return self._runner.run(Opaque((function, arguments)), lambda calls: calls)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of such results, which are lists of arrays, taken in a tree on the workers."""

        def add_up(level: list[Any]) -> list[Any]:
            while len(level) > 1:
                groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
                level = [self._runner.submit(_add, *group) for group in groups]
            return level

        return self._runner.run(Opaque((function, arguments)), add_up)[0]


class _Local:
    def __init__(self, parts: list[Part]) -> None:
        self._blocks = dask.persist(*(dask.delayed(Block)(*part) for part in parts))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return dask.delayed(function)(*arguments)

    def run(self, work: "Opaque", combine: Callable[[list[Any]], list[Any]]) -> list[Any]:
        calls = [self.submit(_call, block, work) for block in self._blocks]
        return list(dask.compute(*combine(calls), optimize_graph=False))


class _Cluster:
    """Tasks are tied to their block's worker, or the scheduler might move the rows to them."""

    def __init__(self, client: Any, parts: list[Part]) -> None:
        self._client = client
        # The arrays are persisted already. This gives each chunk a graph with one future in it.
        held = dask.persist(*(value for part in parts for value in part), optimize_graph=False)
        futures = [client.futures_of(x)[0] if is_dask(x) else x for x in held]
        self._parts = [futures[i : i + 4] for i in range(0, len(futures), 4)]
        self._homes, self._blocks = [""] * len(parts), [None] * len(parts)
        self._settle()

    def submit(self, function: Callable[..., Any], *arguments: Any, **where: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # weights have to be sent
            return self._client.submit(function, *arguments, pure=False, **where)

    def run(self, work: "Opaque", combine: Callable[[list[Any]], list[Any]]) -> list[Any]:
        while True:
            # One task holds the arguments, so that they cross to each worker once.
            shared = self.submit(_same, work)
            pairs = zip(self._blocks, self._homes, strict=True)
            results = combine([self.submit(_call, x, shared, workers=[home]) for x, home in pairs])
            if (values := self._gathered(results)) is not None:
                return values
            self._settle()

    def _settle(self) -> None:
        """Make a block, where its rows are now, of each chunk that is new or has moved."""
        for i, holders in enumerate(self._holders()):
            if self._homes[i] not in holders:
                self._homes[i] = holders[0]
                self._blocks[i] = self.submit(Block, *self._parts[i], workers=holders[:1])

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


def _same(value: Any) -> Any:
    return value


class Opaque:
    """Keeps Dask from looking for tasks inside a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(block: Block, shared: Opaque) -> Any:
    function, arguments = shared.value
    try:
        return function(block, *arguments)
    except ValueError as error:
        raise ValueError(f"In chunk {block.index}: {error}") from None


def _add(*results: Any) -> Any:
    if any(isinstance(result, Lost) for result in results):
        return Lost()
    return [sum(terms[1:], terms[0]) for terms in zip(*results, strict=True)]
