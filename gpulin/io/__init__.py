"""Read training data from files, as people really save them."""

from gpulin.io._documents import read_documents
from gpulin.io._svmlight import read_svmlight

__all__ = ["read_documents", "read_svmlight"]

for _name in __all__:
    globals()[_name].__module__ = __name__
