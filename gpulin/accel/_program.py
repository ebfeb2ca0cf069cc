"""A program's code and its `__main__` module, with `sys.argv` and `sys.path` as Python sets them.

`runpy` takes the module away once the last line has run. Threads and exit handlers may still need
it then, as to pickle a class that the program defines.
"""

import builtins
import importlib.util
import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader, SourcelessFileLoader
from types import CodeType, ModuleType
from typing import Any


class NoProgram(Exception):
    pass


def load_module(name: str) -> tuple[ModuleType, CodeType]:
    spec = _find(name)
    if spec.submodule_search_locations is not None:
        spec = _find(f"{name}.__main__")
    sys.argv[0] = str(spec.origin)
    return _from_spec(spec)


def load_script(name: str) -> tuple[ModuleType, CodeType]:
    """It may be a folder or a ZIP archive, with a `__main__.py`."""
    path = os.path.abspath(name)
    if not os.path.exists(path):
        raise NoProgram(f"there is no file {name!r}")
    finder = pkgutil.get_importer(path)
    if not sys.flags.safe_path:  # in place of the working folder
        sys.path[0] = path if finder else os.path.dirname(os.path.realpath(path))
    elif finder:
        sys.path.insert(0, path)
    if finder:
        if (spec := finder.find_spec("__main__")) is None:
            raise NoProgram(f"{name!r} has no __main__.py")
        return _from_spec(spec)
    loader: Any
    if path.endswith(".pyc"):
        loader = SourcelessFileLoader("__main__", path)
        code = loader.get_code("__main__")
    else:  # its `get_code` would write a cache
        loader = SourceFileLoader("__main__", path)
        code = loader.source_to_code(loader.get_data(path), path)
    return _as_main(ModuleType("__main__"), __file__=path, __cached__=None, __loader__=loader), code


def _find(name: str) -> ModuleSpec:
    try:
        spec = importlib.util.find_spec(name) if name[:1].strip(".") else None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # its package lacks something else
            raise
        spec = None
    if spec is None:
        raise NoProgram(f"there is no module named {name!r}")
    return spec


def _from_spec(spec: ModuleSpec) -> tuple[ModuleType, CodeType]:
    loader: Any = spec.loader
    if (code := loader.get_code(spec.name)) is None:
        raise NoProgram(f"{spec.name!r} has no Python code to run")
    return _as_main(importlib.util.module_from_spec(spec)), code


def _as_main(module: ModuleType, **names: Any) -> ModuleType:
    vars(module).update(names, __name__="__main__", __builtins__=builtins)
    return module
