"""Models in files, LIBLINEAR's too, and as scikit-learn's objects."""

from gpulin._storage.export import to_sklearn
from gpulin._storage.files import load, save
from gpulin._storage.liblinear import load_liblinear, save_liblinear

__all__ = ["load", "load_liblinear", "save", "save_liblinear", "to_sklearn"]
