"""Training on more rows than fit in memory, and updates."""
