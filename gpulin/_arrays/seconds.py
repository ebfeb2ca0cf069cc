"""How long a job should take on the CPU and on a GPU, which is how "auto" chooses between them.

The CPU's rates were measured on one core of a server. The GPU's are estimates for a mid-range card,
and `python -m bench --device cuda` prints those of the card at hand.
"""

from typing import NamedTuple

from gpulin._arrays.intake import Features
from gpulin._arrays.interface import CsrParts

# Seconds to import CuPy, start CUDA and compile a job's kernels; and to set up any later job.
START_UP, SET_UP = 3.0, 0.05
# Seconds for a launch; bytes a second in a product, and across to the GPU; multiply-adds a second.
LAUNCH, BANDWIDTH, UPLOAD_BANDWIDTH, ARITHMETIC = 5e-6, 2e11, 1e10, 3e12
# Most cards are this much slower at float64.
_DOUBLE_SLOWDOWN = 32
# Seconds that a core takes over a float32 entry in a product, and over each of its outputs.
_SPARSE_ENTRY, _DENSE_ENTRY = (1e-9, 1e-10), (1.5e-10, 1.8e-11)
# Memory serves no more cores than this at full speed.
_MAX_CORES = 16
# Products in a usual certified fit, and the launches that go with each. Dense features are mostly
# correlated, and need more.
_SPARSE_PRODUCTS, _DENSE_PRODUCTS, _LAUNCHES_OF_A_PRODUCT = 40, 200, 15


class Effort(NamedTuple):
    """What a job does, in products with all of `X`, and in launches on a GPU."""

    products: float
    launches: float


ONE_PRODUCT = Effort(1, _LAUNCHES_OF_A_PRODUCT)


def gpu_gain(features: Features, outputs: float, effort: Effort | None, threads: int) -> float:
    """The seconds that a GPU should save, once CUDA runs. No `effort` is a certified fit's."""
    entries, size = features.entries, features.dtype.itemsize
    is_sparse = isinstance(features.values, CsrParts)
    usual = _SPARSE_PRODUCTS if is_sparse else _DENSE_PRODUCTS
    products, launches = effort or (usual, usual * _LAUNCHES_OF_A_PRODUCT)
    by_entry, by_output = _SPARSE_ENTRY if is_sparse else _DENSE_ENTRY
    on_cpu = entries * (by_entry + by_output * outputs) * size / 4 / min(threads, _MAX_CORES)
    stored = entries * (size + 4 * is_sparse)
    arithmetic = entries * outputs / ARITHMETIC * (_DOUBLE_SLOWDOWN if size == 8 else 1)
    on_gpu = max(read_seconds(stored, outputs if is_sparse else 1), arithmetic)
    return products * (on_cpu - on_gpu) - launches * LAUNCH - stored / UPLOAD_BANDWIDTH - SET_UP


def read_seconds(stored: float, outputs: float) -> float:
    """On a GPU. Outputs share the read of a sparse matrix's bytes, but each gathers its weights."""
    return stored * (7 + outputs) / 8 / BANDWIDTH
