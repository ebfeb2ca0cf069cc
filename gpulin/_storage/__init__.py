"""Models in files, LIBLINEAR's too, and exported to scikit-learn, ONNX and PyTorch."""

from gpulin._storage.files import load, save
