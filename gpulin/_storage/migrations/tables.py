"""Saved state of `TableVectorizer`."""

from typing import Any

PRIVATE: dict[str, str] = {"columns": "_columns"}
STEPS: list[tuple[int, str, Any]] = []
