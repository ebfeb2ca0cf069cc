"""Dual coordinate descent on the few rows that lie inside a rare label's margin."""
