"""`Rows` whose states are built, changed and summed on the workers that hold their chunks.

`map`, and a `run` with no result, wait and travel with the next call that has one. A state has a
version, which each round names, so a chunk that was rebuilt, copied or run twice adds nothing wrong
to a sum: it makes the state anew if no step had changed it, and otherwise says that it is lost.
"""

import secrets
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple

import numpy as np

from gpulin._arrays import Array
from gpulin._dask.cluster import Chunk, Lost, Scheduler, place_chunks
from gpulin._dask.collections import aligned_chunks
from gpulin._solvers import Rows, StateLost
from gpulin._solvers.rows import Derived, Result, State

Call = tuple[Callable[..., Any], Sequence[Any]]


class _Update(NamedTuple):
    """What a round asks of one state."""

    version: int
    build: Call | None
    steps: list[Call]
    new_version: int


def hold_rows(X: Any, y: Any, sample_weight: Any) -> tuple[tuple[int, int], Rows[Chunk]]:
    """The shape of `X`, and its chunks, which stay on their workers while the result lives."""
    shape, parts = aligned_chunks(X, y, sample_weight)
    return shape, DaskRows(place_chunks(parts), [], None)


class DaskRows(Generic[State]):
    # One thread, since a round has to end before the next.
    backend = Chunk.backend

    def __init__(
        self, scheduler: Scheduler, ancestors: list["DaskRows[Any]"], build: Call | None
    ) -> None:
        self._scheduler, self._ancestors, self._build = scheduler, ancestors, build
        self.memo: dict[Any, Any] = ancestors[0].memo if ancestors else {}
        """As `Matrix.memo`, for all the rows together."""
        self._version = secrets.randbits(62)
        self._steps: list[Call] = []

    def map(self, build: Callable[..., Derived], *arguments: Any) -> "DaskRows[Derived]":
        return DaskRows(self._scheduler, [*self._ancestors, self], (build, arguments))

    def copies(self) -> tuple["DaskRows[State]", int, int] | None:
        """The same `map`s on a copy of all the rows for each worker, if they have room.

        Also gives the number of copies, and the threads that each may use.
        """
        if not (found := self._scheduler.copies()):
            return None
        rows: DaskRows[Any] = DaskRows(found[0], [], None)
        for ancestor in [*self._ancestors, self][1:]:
            assert ancestor._build
            rows = rows.map(ancestor._build[0], *ancestor._build[1])
        return rows, *found[1:]

    def run(self, step: Callable[..., None], *arguments: Any, out: Sequence[Array] = ()) -> None:
        copies = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
        if not out:
            self._steps.append((step, copies))
            return
        sums = self._round((_run_step, (step, copies, [(x.shape, x.dtype) for x in out])), True)
        for array, total in zip(out, sums, strict=True):
            array[...] = total

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._round((function, arguments), False)

    def _round(self, last: Call, changes_state: bool) -> Any:
        lineage = [*self._ancestors, self][1:]  # the first is the chunks themselves
        updates = [rows._take_update(changes_state and rows is self) for rows in lineage]
        result = self._scheduler.total(_on_chunk, updates, last)
        if isinstance(result, Lost):
            raise StateLost(
                "Workers keep losing their state. They may be short of memory. Dask's "
                '"processes" scheduler keeps none: use a distributed Client, or threads.'
            )
        return result

    def _take_update(self, changes_state: bool) -> _Update:
        changed = changes_state or bool(self._steps)
        update = _Update(self._version, self._build, self._steps, self._version + changed)
        self._version = update.new_version
        self._steps = []
        self._build = None if changed else self._build
        return update


def _on_chunk(chunk: Chunk, updates: list[_Update], last: Call) -> Any:
    """The cache holds one state at each depth of `map`, which bounds its memory."""
    state: Any = chunk
    for depth, update in enumerate(updates):
        version, held = chunk.cache.pop(depth, (None, None))
        if version != update.version:
            if update.build is None:
                return Lost()
            held, chunk.cache = None, {key: x for key, x in chunk.cache.items() if key < depth}
            held = _call(state, *update.build)
        state = held
        for step, arguments in update.steps:
            _call(state, _run_step, (step, arguments, []))
        chunk.cache[depth] = (update.new_version, state)
    return _call(state, *last)


def _call(state: Any, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    with state.backend.active():
        result = function(state, *arguments)
        state.backend.finish()  # the next task may come on another thread, with another stream
        return result


def _run_step(
    state: Any, step: Callable[..., None], arguments: Any, layouts: Any
) -> tuple[Any, ...]:
    backend = state.backend
    out = [backend.xp.zeros(shape, dtype=dtype) for shape, dtype in layouts]
    step(
        state, *(backend.from_host(x) if isinstance(x, np.ndarray) else x for x in arguments), *out
    )
    return tuple(map(backend.to_host, out))
