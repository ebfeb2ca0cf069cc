"""Models in files, LIBLINEAR's too, and exported to scikit-learn, ONNX and PyTorch."""

from gpulin._storage.export import to_sklearn
from gpulin._storage.files import load, save
from gpulin._storage.layer import to_torch
from gpulin._storage.liblinear import load_liblinear, save_liblinear
from gpulin._storage.onnx_graph import to_onnx

__all__ = ["load", "load_liblinear", "save", "save_liblinear", "to_onnx", "to_sklearn", "to_torch"]
