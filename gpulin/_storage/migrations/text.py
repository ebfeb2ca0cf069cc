"""Saved state of the vectorizers."""

from typing import Any

PRIVATE: dict[str, str] = {
    "added_columns": "_added",
    "idf": "_idf",
    "output": "_sklearn_output_config",
    "sublinear_and_norm": "_fitted_scaling",
}
STEPS: list[tuple[int, str, Any]] = []
