"""The former name of `csr_output`, until its last caller has moved."""

from typing import Any

from gpulin._arrays.interface import Backend, CsrParts
from gpulin._arrays.output import csr_output


def weighted_matrix(parts: CsrParts, _weighting: None, backend: Backend) -> Any:
    return csr_output(parts, backend)
