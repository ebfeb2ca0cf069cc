"""A hash of all that is compiled into a kernel. Numba's own looks only at the kernel's file."""

import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy"}


def fingerprint(*values: Any) -> str:
    """Of functions as they are in memory, with the helpers and constants that they name."""
    parts = "\0".join(_parts(values, {}))
    return hashlib.sha256(parts.encode(errors="surrogatepass")).hexdigest()


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    value = value if isinstance(value, type | ModuleType) else inspect.unwrap(value)
    inner: Any = ()
    if isinstance(value, FunctionType | type) and _is_ours(value.__module__):
        yield value.__qualname__
        if id(value) not in seen:
            seen[id(value)] = value
            inner = _contents(value)
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        inner = (value.co_consts, value.co_names, value.co_varnames)
    elif isinstance(value, tuple | list | dict):
        yield f"{len(value)} items"
        inner = value.items() if isinstance(value, dict) else value
    elif isinstance(value, set | frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, ModuleType):
        yield value.__name__
    else:
        yield re.sub(r" at 0x\w+", "", repr(value))
    for item in inner:
        yield from _parts(item, seen)


def _is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES


def _contents(value: FunctionType | type) -> list[Any]:
    if isinstance(value, type):
        return [*value.__bases__, *vars(value).values()]
    names = list(_names(value.__code__))
    used = [value.__globals__.get(name) for name in names]
    modules = [x for x in used if isinstance(x, ModuleType) and _is_ours(x.__name__)]
    used += [vars(module).get(name) for module in modules for name in names]
    return [value.__code__, value.__defaults__, value.__annotations__, closure(value), used]


def closure(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
