"""How kernels are compiled, and how arguments are presented so that few versions are needed."""

import contextlib
import functools
import hashlib
import inspect
import math
import textwrap
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from gpulin._jit.cache import SharedCache
from gpulin._jit.waiting import announce_compiling, without_collection

# Sums may be reordered, but NaN and infinity keep their meaning: input checks rely on them.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def _give_cache(compiled: Any, function: Callable[..., Any]) -> None:
    # Numba falls back from the package's folder to the user's cache, and raises if neither works.
    with contextlib.suppress(RuntimeError):
        compiled._cache = SharedCache(function)


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("gpulin."):
            announce_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher: Any = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **options)
    if dispatcher is function:  # NUMBA_DISABLE_JIT
        return function
    _give_cache(dispatcher, function)
    load_or_compile = dispatcher.compile

    def compile_once(signature: Any) -> Any:
        claim = getattr(dispatcher._cache, "claim", contextlib.nullcontext)
        with global_compiler_lock, claim(signature), without_collection():
            return load_or_compile(signature)

    dispatcher.compile = compile_once
    return dispatcher


def kernel(function: Callable[..., Any]) -> Any:
    return _dispatcher(function, **_OPTIONS)


def exact_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose arithmetic is rounded step by step, as written."""
    return _dispatcher(function, error_model="numpy")


def helper(function: Callable[..., Any]) -> Any:
    """Part of a kernel. It compiles faster for having no entry point from Python."""
    return numba.extending.register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


@functools.cache
def callback(function: Callable[..., float]) -> Any:
    """A C function of doubles, and of vectors of them. A kernel that takes its address caches."""
    number, vector = numba.float64, numba.types.CPointer(numba.float64)
    parameters = inspect.signature(function).parameters.values()
    arguments = tuple(number if each.annotation is float else vector for each in parameters)
    compiled = CFunc(function, (arguments, number), locals={}, options={"error_model": "numpy"})
    _give_cache(compiled, function)
    with global_compiler_lock, without_collection():
        compiled.compile()
    return compiled


@functools.cache
def callback_from_source(source: str) -> Any:
    """A `callback` of `x`, `y` and `z`, from the body of a function."""

    def function(x: float, y: float, z: float) -> float:
        return _evaluate(source, x, y, z)

    # Numba names cache files after the function, and processes must not share one by chance.
    function.__qualname__ = "formula_" + hashlib.sha256(source.encode()).hexdigest()[:20]
    return callback(function)


def _evaluate(source: str, x: float, y: float, z: float) -> float:
    raise NotImplementedError("Only compiled code calls this.")


@numba.extending.overload(_evaluate, prefer_literal=True, jit_options={"error_model": "numpy"})
def _define_evaluate(source, x, y, z):  # type: ignore[no-untyped-def]
    # Numba has no disk cache for generated code itself, but has for a function that holds its text.
    names = {**vars(math), "real": numba.float64, "larger": max, "smaller": min, "pick": _pick}
    exec(f"def evaluate(source, x, y, z):\n{textwrap.indent(source.literal_value, ' ')}", names)
    return names["evaluate"]


@helper
def _pick(first: bool, a: float, b: float) -> float:
    return a if first else b
