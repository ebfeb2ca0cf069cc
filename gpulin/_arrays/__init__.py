"""The array layer: devices, matrices and formulas. Only it knows host from device."""

from gpulin._arrays.devices import (
    choose_backend,
    cuda_versions,
    devices,
    output_backend,
    parse_device,
)
from gpulin._arrays.host import cholesky
from gpulin._arrays.host.formulas import NumpyOps, scalar_function
from gpulin._arrays.intake import (
    Features,
    is_dask,
    is_mapped,
    joined_rows,
    read_features,
    sparse_columns,
    to_csr,
    to_host_matrix,
    to_numpy,
    unwrapped,
)
from gpulin._arrays.interface import (
    Array,
    Backend,
    Batches,
    CsrParts,
    Matrix,
    Ops,
    weigh,
)
from gpulin._arrays.moments import (
    COMMON_SHARE,
    NO_MOMENTS,
    Moments,
    common_moments,
    evenly_spaced,
    sample_rows,
)
from gpulin._arrays.output import check_output_type, csr_output, normalise_rows
from gpulin._arrays.place import (
    Place,
    backend_of,
    dense_array,
    device_name,
    device_of,
    namespace,
    together,
)
from gpulin._arrays.values import (
    binarized,
    count_matrix,
    largest_value,
    require_non_negative,
    row_runs,
    scaled_features,
)
