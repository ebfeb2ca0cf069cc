"""`gpulin info`."""

import platform
from importlib import metadata

import gpulin
from gpulin._workflow import check_gpu, cuda_versions, has_kernels


def run(check: bool = False) -> None:
    print(f"gpulin {gpulin.__version__} on Python {platform.python_version()}")
    print(
        ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    )
    if has_kernels():
        print(f"numba {metadata.version('numba')}: compiled kernels are on")
    else:
        print("numba does not import: large fits on the CPU take the slower NumPy path")
    print()
    for name, available, detail in gpulin.devices():
        print(f"{name:8}{'works' if available else 'unavailable':13}{detail}")
    if check:
        _check([x.name for x in gpulin.devices()[1:] if x.available])


def _check(gpus: list[str]) -> None:
    if not gpus:
        print("\nNo GPU works, so there is nothing to check.")
        return
    print(f"\n{platform.platform()}\n{cuda_versions(gpus[0])}")
    failures = 0
    for gpu in gpus:
        print(f"\n{gpu} against the CPU:")
        for name, passed, detail in check_gpu(gpu):
            print(f"  {'ok' if passed else 'FAILED':8}{name:32}{detail}", flush=True)
            failures += not passed
    if failures:
        raise RuntimeError(
            f'{failures} check(s) failed. Pass device="cpu" for now, and paste all of the above '
            "into a bug report."
        )
    print("\nAll checks passed.")
