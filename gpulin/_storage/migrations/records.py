"""What a trained model keeps of its training file, on an object of any class."""

from typing import Any

PRIVATE: dict[str, str] = {}
STEPS: list[tuple[int, str, Any]] = []
