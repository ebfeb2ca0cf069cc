"""Rules for arguments. Those of a constructor are checked by `fit`, as scikit-learn's are."""

import inspect
import itertools
import json
import math
import os
import traceback
import warnings
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    expected: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        either = f"{self.expected} or {other.expected}"
        return Rule(either, lambda value: self.accepts(value) or other.accepts(value))


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(value)  # type: ignore[arg-type]


def one_of(*choices: str | int, aliases: tuple[str, ...] = ()) -> Rule:
    """A message leaves out the `aliases`, which are other libraries' spellings."""
    expected, choices = ", ".join(map(json.dumps, choices)), choices + aliases
    return Rule(expected, lambda value: isinstance(value, str | Real) and value in choices)


def non_negative_list(purpose: str) -> Rule:
    def accepts(value: Any) -> bool:
        is_list = isinstance(value, list | tuple) or np.ndim(value) == 1
        return is_list and all(map(NON_NEGATIVE.accepts, value))

    return Rule(f"numbers from 0 up, {purpose}", accepts)


NONE = Rule("None", lambda value: value is None)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = Rule("a finite number above 0", lambda value: _is_number(value) and value > 0)
NON_NEGATIVE = Rule("a finite number from 0 up", lambda value: _is_number(value) and value >= 0)
INFINITY = Rule("infinity", lambda value: isinstance(value, Real) and value == math.inf)
FRACTION = Rule("a number between 0 and 1", lambda value: _is_number(value) and 0 < value < 1)
SHARE = Rule("a number from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1)
NUMBER = Rule("a finite number", _is_number)
COUNT = Rule("an integer from 1 up", lambda value: _is_number(value, Integral) and value > 0)
WHOLE = Rule("an integer from 0 up", lambda value: _is_number(value, Integral) and value >= 0)
NON_ZERO = Rule("a non-zero integer", lambda value: _is_number(value, Integral) and value != 0)
RANDOM_STATE = Rule(
    "a NumPy RandomState or Generator",
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
)
WEIGHT_TABLES = Rule(
    "a dict, or a list of dicts",
    lambda value: (
        isinstance(value, Mapping)
        or (isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value))
    ),
)


def store_arguments(arguments: dict[str, Any]) -> None:
    """Keep a constructor's `locals()` as attributes, which is all that scikit-learn's do."""
    for name, value in arguments.items():
        if name != "self":
            setattr(arguments["self"], name, value)


def option(name: str, value: bool | None = None, *, flag: str | None = None) -> str:
    """How a message names an argument that the command has a flag for, to suit both callers."""
    prefix = "no-" if value is False else ""
    flag = flag or prefix + name.replace("_", "-")
    return f"{name}={'' if value is None else value} (--{flag})"


def require(name: str, value: Any, rule: Rule) -> None:
    if not rule.accepts(value):
        raise ValueError(f"{name} must be {rule.expected}, not {value!r}.")


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    """A subclass may lack some of its parent's arguments."""
    for name, value in vars(estimator).items():
        if name in rules:
            require(f"{name} of {type(estimator).__name__}", value, rules[name])


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """At the caller's own line, however deep in gpulin the warning starts."""
    package = os.path.dirname(__file__) + os.sep
    stack = traceback.walk_stack(inspect.currentframe())
    inside = itertools.takewhile(lambda x: x[0].f_code.co_filename.startswith(package), stack)
    warnings.warn(message, category, stacklevel=1 + len(list(inside)))
