"""An estimator's state: a fit replaces it in one step, and a pickle holds no private name."""

import functools
import importlib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from gpulin._validation import Rule, check_parameters

_PUBLIC_MODULES = ("gpulin", "gpulin.text")


class Stateful:
    """A mixin for every public estimator and transformer."""

    _rules: ClassVar[dict[str, Rule]] = {}

    def _check_arguments(self) -> None:
        check_parameters(self, self._rules)

    @contextmanager
    def _draft(self) -> Iterator[Self]:
        """A copy to fit, which replaces this object's state only if nothing goes wrong."""
        self._check_arguments()
        draft = object.__new__(type(self))  # `copy.copy` would go through the pickled state
        draft.__dict__.update(self.__dict__)
        yield draft
        self.__dict__ = draft.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle brings its migration. An argument that it lacks takes its default."""
        kind: Any = type(self)
        state = vars(self).pop("_upgrade", dict)(state)
        super().__setstate__(_defaults(kind) | state)  # type: ignore[misc]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """By the class's public name, which outlives any move of a private module."""
        if is_public(type(self)):
            return _blank_v3, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    arguments = inspect.signature(kind).parameters.items() if is_public(kind) else ()
    return {name: x.default for name, x in arguments if x.default is not x.empty}


def public_class(name: str) -> type | None:
    found = (getattr(importlib.import_module(module), name, None) for module in _PUBLIC_MODULES)
    return next((x for x in found if isinstance(x, type) and issubclass(x, Stateful)), None)


def is_public(kind: type) -> bool:
    """False for a user's subclass."""
    return public_class(kind.__name__) is kind


def _blank_v3(name: str) -> Any:
    """Pickles call this as `gpulin._blank_v3`, so it keeps that name. It makes only our classes."""
    if (kind := public_class(name)) is None:
        raise ValueError(f"This release of gpulin has no class {name!r}.")
    return object.__new__(kind)


_blank_v3.__module__ = "gpulin"


def publish_functions(namespace: dict[str, Any]) -> None:
    """Have pickles name a module's functions by their public path too, as in `scoring=`."""
    for name in namespace["__all__"]:
        if callable(value := namespace[name]) and not isinstance(value, type):
            value.__module__ = namespace["__name__"]
