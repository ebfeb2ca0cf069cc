"""Models in files, and as scikit-learn's objects."""

from gpulin._storage.export import to_sklearn
from gpulin._storage.files import load, save

__all__ = ["load", "save", "to_sklearn"]
