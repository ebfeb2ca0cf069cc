"""Training on more rows than fit in memory."""

from gpulin._workflow.streaming.fit import Chunks, fit_stream

__all__ = ["Chunks", "fit_stream"]
