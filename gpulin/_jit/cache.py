"""Numba's disk cache, made so that no state of it fails a fit or runs stale code."""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

from gpulin._jit.fingerprint import closure, fingerprint
from gpulin._jit.waiting import announce_compiling, have_forks_wait

# A process that was suspended with a lock must not hold up the others for ever.
_MAX_WAIT_SECONDS = 60.0


class _SealedFiles(IndexDataCacheFile):
    """Each entry has a checksum of its bytes, its key and its source. LLVM aborts on bad bytes."""

    def __init__(self, folder: str, name: str, source: str) -> None:
        super().__init__(folder, name, source)
        self._source = f"{source} {numba.__version__}"

    def _seal(self, key: Any, payload: bytes) -> bytes:
        return hashlib.sha256(f"{self._source} {key}".encode() + payload).digest()

    def save(self, key: Any, data: Any) -> None:
        payload = dumps(data)
        super().save(key, (self._seal(key, payload), payload))

    def load(self, key: Any) -> Any:
        seal, payload = super().load(key) or (None, b"")
        return pickle.loads(payload) if seal == self._seal(key, payload) else None

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:  # the next save replaces it
            return {}


class KernelCache(FunctionCache):
    """Make one when the function is first called, by when its helpers are defined."""

    def __init__(self, function: Any, *compiled_with: Any) -> None:
        super().__init__(function)
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        variant = fingerprint(function.__qualname__, closure(function))[:12]
        name = f"{name}-{variant}.{sys.implementation.cache_tag}"
        self._cache_file = _SealedFiles(self.cache_path, name, fingerprint(function, compiled_with))
        self._stem = os.path.join(self.cache_path, name)
        self.claims = contextlib.ExitStack()
        """Close it once a signature is loaded or compiled."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (found := self._load(sig, target_context)) is not None:
            return found
        announce_compiling()
        # Wait for any process that is compiling this signature, and have others wait in turn.
        self.claims.enter_context(_locked(f"{self._stem}.{fingerprint(str(sig))[:12]}"))
        return self._load(sig, target_context)

    def _load(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):  # whatever is wrong with it, compiling mends
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        # Unlocked, one of two processes' entries would be lost. A full disk loses it too.
        with contextlib.suppress(Exception), _locked(self._stem):
            super().save_overload(sig, data)


def folder() -> Path | None:
    """The one that holds the cache of each of the package's folders."""
    try:
        own = Path(FunctionCache(folder).cache_path)
    except RuntimeError:
        return None
    return own.parents[1] if own.name == "__pycache__" else own.parent


@functools.cache
def _filelock() -> Any:
    """Only a process that compiles pays for the import."""
    import filelock

    have_forks_wait()
    return filelock


@contextlib.contextmanager
def _locked(stem: str) -> Iterator[None]:
    """A lock only saves work, so one that cannot be had is done without."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, RuntimeError):
            stack.enter_context(_filelock().FileLock(f"{stem}.lock", _MAX_WAIT_SECONDS))
        yield
