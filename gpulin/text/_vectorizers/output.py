"""The options that every vectorizer has for its output: `dtype`, `device` and `n_jobs`."""

import warnings
from typing import Any

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import Backend, CsrParts, check_output_type, output_backend
from gpulin.text._weighting import Weighting

HASHED_WIDTH = rules.Rule(
    "an integer from 1 to 2**31 - 2", lambda n: rules.COUNT.accepts(n) and n < 2**31 - 1
)
_N_JOBS = rules.NONE | rules.NON_ZERO
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def open_device(vectorizer: Any, *, fitting: bool) -> Backend:
    n_jobs = getattr(vectorizer, "n_jobs", 1)
    if n_jobs is not None and hasattr(vectorizer, "n_jobs"):
        rules.require(f"n_jobs of {type(vectorizer).__name__}", n_jobs, _N_JOBS)
    try:
        return output_backend(vectorizer.device, n_jobs)
    except RuntimeError as error:
        if fitting:
            raise
        # A fitted pipeline has to work on any machine.
        warnings.warn(f"The features stay on the CPU, because {error}", stacklevel=3)
        return output_backend("cpu", n_jobs)


def output_dtype(dtype: Any, backend: Backend, *, weighted: bool) -> np.dtype:
    chosen = np.dtype(dtype)
    if weighted and chosen not in _FLOATS:
        return _FLOATS[1]
    check_output_type(chosen, backend)
    return chosen


def finish(
    counts: CsrParts, binary: bool, dtype: np.dtype, weighting: Weighting, backend: Backend
) -> Any:
    values = counts.data.astype(dtype, copy=False)
    if binary:
        values.fill(1)
    return weighting.matrix(counts._replace(data=values), backend)
