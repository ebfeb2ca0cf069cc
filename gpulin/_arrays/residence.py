"""Moved to `place`."""

from gpulin._arrays.place import backend_of, namespace  # noqa: F401
