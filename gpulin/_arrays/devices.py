"""Which devices work, and which one a job gets."""

import functools
import importlib.util
import os
import re
import sys
from typing import NamedTuple

from gpulin._arrays import seconds
from gpulin._arrays.host.backend import HostBackend
from gpulin._arrays.intake import Features
from gpulin._arrays.interface import Backend
from gpulin._jit.threads import thread_count
from gpulin._validation import warn

_INSTALL = (
    "install gpulin's cuda12 or cuda13 extra, whichever matches the driver, "
    'or pip install "cupy-cuda13x[ctk]"'
)


class Device(NamedTuple):
    """A value for `device`, whether it works, and what it is or why it doesn't."""

    name: str
    available: bool
    detail: str


def devices() -> list[Device]:
    """List the CPU and every GPU, each with whether it works and, if not, why.

    Returns
    -------
    list of named tuples
        `(name, available, detail)` for each device, the CPU first. Where no GPU is found, one
        unavailable entry named "cuda" gives the reason.

    Examples
    --------
    >>> import gpulin
    >>> gpulin.devices()[0][:2]
    ('cpu', True)
    """
    cpu = Device("cpu", True, f"{thread_count(None)} threads")
    count, problem = _count_gpus()
    if not count:
        return [cpu, Device("cuda", False, problem)]
    return [cpu, *(_probe_gpu(index) for index in range(count))]


def cuda_versions(device: str) -> str:
    """What a bug report needs to say of a GPU that works."""
    import cupy

    from gpulin._arrays.cuda.cusparse import library_version

    runtime = cupy.cuda.runtime
    with output_backend(device, 1).active():
        return (
            f"CuPy {cupy.__version__}, driver {runtime.driverGetVersion()}, runtime "
            f"{runtime.runtimeGetVersion()}, cuSPARSE {library_version()}, compute capability "
            f"{cupy.cuda.Device().compute_capability}"
        )


def parse_device(device: object) -> tuple[str, int | None]:
    """Split a `device` argument into its kind and its GPU number, if it has one."""
    if isinstance(device, str):
        if device in ("auto", "cpu", "cuda"):
            return device, None
        if match := re.fullmatch(r"cuda:([0-9]+)", device):
            return "cuda", int(match[1])
    raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {device!r}.')


def choose_backend(
    device: str,
    features: Features,
    work: int,
    n_jobs: int | None,
    *,
    state_bytes: int = 0,
    effort: seconds.Effort | None = None,
    scoring: bool = False,
) -> Backend:
    """Apply the rules in docs/devices.md. `work` is a product's multiply-adds, or 0 for no job."""
    (kind, index), host = parse_device(device), HostBackend(n_jobs)
    effort = seconds.ONE_PRODUCT if scoring else effort
    gain = work and seconds.gpu_gain(features, work / features.entries, effort, host.threads)
    if features.gpu is not None and (scoring or (kind != "cpu" and index is None)):
        # Only a fit of very many small steps loses this much where its rows are.
        stays = scoring or kind == "cuda" or gain > -seconds.START_UP
        return _cuda_backend(features.gpu) if stays else host
    if kind == "cuda" and (not scoring or _find_gpu(index).available):
        return output_backend(device, n_jobs)
    if kind != "auto" or gain <= 0 or (gain <= seconds.START_UP and not _cuda_is_running()):
        return host
    if not _find_gpu(None).available or max(features.shape) >= 2**31 - 1:
        return host
    backend = output_backend("cuda", n_jobs)
    with backend.active():
        free = backend.free_bytes(3 * state_bytes) or 0
    if 2 * state_bytes < free:  # X itself need not fit, since it can cross in chunks
        return backend
    warn(
        f"This job runs on the CPU, since {backend.name} has {free / 2**20:,.0f} MiB free, and its "
        f'weights and scores need {state_bytes / 2**19:,.0f} MiB. Pass device="cpu" to choose that.'
    )
    return host


def output_backend(device: str, n_jobs: int | None) -> Backend:
    """Where features that are made on the host should go. "auto" leaves them there."""
    kind, index = parse_device(device)
    if kind != "cuda":
        return HostBackend(n_jobs)
    gpu = _find_gpu(index)
    if not gpu.available:
        raise RuntimeError(
            f'device="{device}" is not available: {gpu.detail}. To run on the CPU, pass '
            'device="cpu" or "auto".'
        )
    return _cuda_backend(int(gpu.name.partition(":")[2]))


def _cuda_backend(index: int) -> Backend:
    from gpulin._arrays.cuda.backend import CudaBackend

    return CudaBackend(index)


def _cuda_is_running() -> bool:
    """Whether gpulin or its caller has used a GPU through CuPy."""
    if "cupy" not in sys.modules or not _count_gpus()[0]:
        return False
    pool = sys.modules["cupy"].get_default_memory_pool()
    return bool(_probe_gpu.cache_info().currsize or pool.total_bytes())


def _find_gpu(index: int | None) -> Device:
    count, problem = _count_gpus()
    if not count:
        return Device("cuda", False, problem)
    if index is None:
        import cupy

        index = cupy.cuda.runtime.getDevice()
    if index >= count:
        return Device("cuda", False, f"this machine has {count} GPU(s), numbered from 0")
    return _probe_gpu(index)


@functools.cache
def _count_gpus() -> tuple[int, str]:
    try:
        if importlib.util.find_spec("cupy") is None:
            return 0, f"CuPy is not installed; {_INSTALL}"
        import cupy
    except Exception as error:  # a broken CUDA install raises more than ImportError
        return 0, f"CuPy fails to import ({_first_line(error)}); {_INSTALL}"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        return 0, (
            f"CuPy finds no usable GPU ({_first_line(error)}); check the NVIDIA driver with "
            "nvidia-smi, and CUDA_VISIBLE_DEVICES"
        )
    return count, "the driver reports no GPU; check CUDA_VISIBLE_DEVICES"


@functools.cache
def _probe_gpu(index: int) -> Device:
    """Use each part of CUDA that a fit does: a device can be listed and a library missing."""
    import cupy

    name = f"cuda:{index}"
    try:
        with cupy.cuda.Device(index) as device:
            _ = device.cublas_handle, device.cusparse_handle
            cupy.linalg.inv(cupy.ones((1, 1)))
            # The reduction along rows is CUB's, whose headers NVRTC must find.
            (cupy.zeros((2, 128), dtype=cupy.float32) + 1).argmax(axis=1).get()
            properties = cupy.cuda.runtime.getDeviceProperties(index)
    except Exception as error:
        return Device(name, False, f"a test kernel fails ({_first_line(error)}); {_INSTALL}")
    memory = properties["totalGlobalMem"] / 2**30
    return Device(name, True, f"{properties['name'].decode()}, {memory:.0f} GiB")


def _first_line(error: Exception) -> str:
    lines = (line.strip() for line in str(error).splitlines())
    return next((line for line in lines if line.strip("=")), type(error).__name__)


def _forget_gpus() -> None:
    _count_gpus.cache_clear()
    _probe_gpu.cache_clear()


# A forked child cannot use its parent's CUDA context.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_gpus)
