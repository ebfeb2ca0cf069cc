"""Saved state of the certified models and naive Bayes."""

from typing import Any

PRIVATE: dict[str, str] = {"duals": "_duals", "multilabel": "_multilabel"}
STEPS: list[tuple[int, str, Any]] = []
