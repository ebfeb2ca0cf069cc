"""Choices made on held-out rows: C, alpha, thresholds and calibration."""
