"""Tf-idf: from counts of terms to the values of features."""

from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import Array, Backend, CsrParts, csr_output, namespace, normalise_rows


class Weighting(NamedTuple):
    """In this order: `1 + log(value)`, a factor for each feature, and rows of length 1."""

    sublinear: bool = False
    idf: np.ndarray | None = None
    norm: str | None = None

    def matrix(self, counts: CsrParts, backend: Backend) -> Any:
        """On the backend's device, from canonical parts that it may overwrite."""

        def weigh(values: Array, columns: Array, indptr: Array) -> None:
            xp = namespace(values)
            if self.sublinear:
                xp.log(values, out=values)
                values += 1
            if self.idf is not None:
                values *= xp.asarray(self.idf).take(columns)
            if self.norm:
                normalise_rows(values, indptr, self.norm == "l2")

        return csr_output(counts, backend, weigh)
