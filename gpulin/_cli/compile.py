"""`gpulin compile`."""

import time

from gpulin._workflow import compile_kernels


def run() -> None:
    start = time.perf_counter()
    folder = compile_kernels(verbose=True)
    print(f"The kernels are ready under {folder}, in {time.perf_counter() - start:.0f} s")
