"""Saved state of the perceptron and SGD."""

from typing import Any

PRIVATE: dict[str, str] = {
    "averaged_steps": "_averaged_steps",
    "error_size": "_error_size",
    "step_scale": "_scale",
    "unaveraged_weights": "_unaveraged_weights",
}
STEPS: list[tuple[int, str, Any]] = []


def fits_shape(state: dict[str, Any], width: int, columns: int) -> bool:
    """Whether what `partial_fit` goes on from suits `coef_`. Kernels check no bounds."""
    unaveraged, scale = state.get("_unaveraged_weights"), state.get("_scale")
    return (unaveraged is None or unaveraged.shape == (width + 1, columns)) and (
        scale is None or _fits_width(scale, width)
    )


def _fits_width(scale: tuple[Any, ...], width: int) -> bool:
    """SGD's mean squares and, in newer files, a table whose first row lists features."""
    squares, table = scale[0], scale[3:]
    if table and not (table[0].dtype.kind == "i" and ((table[0] >= 0) & (table[0] < width)).all()):
        return False
    return squares.shape == (width,) and all(x.shape == (len(table[0]),) for x in table)
