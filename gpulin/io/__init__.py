"""Read training data from files, as people really save them."""

from gpulin import _state
from gpulin.io._read import read_documents, read_table
from gpulin.io._svmlight import read_svmlight

__all__ = ["read_documents", "read_svmlight", "read_table"]

_state.publish_functions(globals())
