"""How kernels are compiled, and how arguments are presented so that few versions are needed."""

import functools
import hashlib
import inspect
import math
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import numba
from numba.core.ccallback import CFunc

from gpulin._jit.waiting import announce_compiling, loading

# Sums may be reordered, but NaN and infinity keep their meaning: input checks rely on them.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


@functools.cache
def _warn_of_no_cache() -> None:
    warnings.warn(
        f"gpulin cannot use the cache of Numba {numba.__version__}, so each process compiles its "
        "kernels anew. Upgrade gpulin.",
        RuntimeWarning,
        stacklevel=1,
    )


def _open_cache(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    try:
        from gpulin._jit.cache import KernelCache

        return KernelCache(function, options, _OPTIONS, _define_evaluate)
    except (OSError, RuntimeError):  # neither the package's folder nor the user's is writable
        return None
    except Exception:  # it is built on names that Numba does not promise
        _warn_of_no_cache()
        return None


def _with_cache(compiled: Any, function: Callable[..., Any], options: dict[str, Any]) -> Any:
    load_or_compile = compiled.compile
    open_cache = functools.cache(lambda: _open_cache(function, options))

    def compile_once(*signature: Any) -> Any:
        with loading():
            if (cache := open_cache()) is None:
                announce_compiling()
                return load_or_compile(*signature)
            compiled._cache = cache
            with cache.claims:
                return load_or_compile(*signature)

    compiled.compile = compile_once
    return compiled


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher: Any = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **options)
    is_disabled = dispatcher is function  # by NUMBA_DISABLE_JIT
    return function if is_disabled else _with_cache(dispatcher, function, options)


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
    # Sums and maxima along a vector become vector code only if they may be reordered.
    options = {
        "error_model": "numpy",
        "fastmath": vector in arguments and {"reassoc", "contract", "nsz", "nnan"},
    }
    compiled = CFunc(function, (arguments, number), locals={}, options=options)
    _with_cache(compiled, function, options).compile()
    return compiled


@functools.cache
def callback_from_source(source: str) -> Any:
    """A `callback` of `x`, `y` and `z`, from the body of a function."""

    def function(x: float, y: float, z: float) -> float:
        return _evaluate(source, x, y, z)

    # Numba names symbols after the function, and two formulas must not share one.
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
