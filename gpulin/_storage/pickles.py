"""Pickles from before format 3, which go through the same migrations as model files."""

import functools
from typing import Any

from gpulin._state import _blank_v3
from gpulin._storage.migrations import PRIVATE, upgrade

# The attributes that those releases had under another name than their key in files.
_KEYS = {
    **{f"_{key}": key for key in ("averaged_steps", "columns", "duals", "error_size", "idf")},
    **{f"_{key}": key for key in ("multilabel", "unaveraged_weights")},
    "_added": "added_columns",
    "_fitted_scaling": "sublinear_and_norm",
    "_scale": "step_scale",
}


def _blank(name: str) -> Any:
    """They call this as `gpulin._blank`."""
    model = _blank_v3(name)
    vars(model)["_upgrade"] = functools.partial(_upgraded, name)
    return model


def _upgraded(name: str, held: dict[str, Any]) -> dict[str, Any]:
    arguments = {key: x for key, x in held.items() if key == key.strip("_")}
    state = {_KEYS.get(key, key): x for key, x in held.items() if key not in arguments}
    upgrade(2, name, arguments, state)
    return arguments | {PRIVATE.get(key, key): x for key, x in state.items()}
