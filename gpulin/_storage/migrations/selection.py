"""Saved state of searches, thresholds and calibration."""

from typing import Any

PRIVATE: dict[str, str] = {}
STEPS: list[tuple[int, str, Any]] = []
