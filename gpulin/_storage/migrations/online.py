"""Saved state of the perceptron and SGD."""

from typing import Any

from gpulin._arrays import NO_MOMENTS

PRIVATE: dict[str, str] = {
    "averaged_steps": "_averaged_steps",
    "error_size": "_error_size",
    "origins": "_origins",
    "step_scale": "_scale",
    "unaveraged_weights": "_unaveraged_weights",
}


def _add_moments(_arguments: dict[str, Any], state: dict[str, Any]) -> None:
    """The first SGD kept no means, so it goes on as if they had been zero."""
    if len(state.get("step_scale") or ()) == 3:
        state["step_scale"] = (*state["step_scale"], *NO_MOMENTS)


STEPS: list[tuple[int, str, Any]] = [(3, "SGDClassifier SGDRegressor", _add_moments)]


def fits_shape(state: dict[str, Any], width: int, columns: int) -> bool:
    """Whether what `partial_fit` goes on from suits `coef_`. Kernels check no bounds."""
    shapes = {"_unaveraged_weights": (width + 1, columns), "_origins": (width,)}
    are_right = all(state.get(name) is None or state[name].shape == x for name, x in shapes.items())
    return are_right and (state.get("_scale") is None or _fits_width(state["_scale"], width))


def _fits_width(scale: tuple[Any, ...], width: int) -> bool:
    """SGD's mean squares and a table whose first row lists features."""
    squares, table = scale[0], scale[3:]
    if len(table) != 4 or not (
        table[0].dtype.kind == "i" and ((table[0] >= 0) & (table[0] < width)).all()
    ):
        return False
    return squares.shape == (width,) and all(x.shape == (len(table[0]),) for x in table)
