"""A function for each command, which calls the library and prints."""

import csv
import json as json_format
import platform
import sys
import time
import warnings
from collections import ChainMap
from importlib import metadata
from typing import Any

import gpulin
from gpulin import _workflow as workflow
from gpulin._cli.reports import describe_columns, format_evaluation, format_training, show


def train(data: list[str], class_weight: Any = (), **options: Any) -> None:
    def tell(part: dict[str, Any]) -> None:
        show(*format_training(part, options))

    if "balanced" in class_weight and len(class_weight) > 1:
        raise ValueError("--class-weight takes either balanced, or weights by label.")
    weights = "balanced" if "balanced" in class_weight else dict(ChainMap(*class_weight[::-1]))
    options |= {"class_weight": weights or None, "verbose": sys.stderr.isatty()}
    workflow.train(data, on_report=tell, **options)


def predict(path: str, data: str, **options: Any) -> None:
    predictor = workflow.Predictor(path, verbose=sys.stderr.isatty(), **options)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if predictor.header:
        writer.writerow(predictor.header)
        sys.stdout.flush()
    if data == "-" and workflow.is_pipe(sys.stdin.buffer):
        with warnings.catch_warnings(action="ignore"):
            predictor.warm_up()
    for rows in predictor.answers(data):
        writer.writerows([] if row == [""] else row for row in rows)
        sys.stdout.flush()


def evaluate(path: str, data: str, json: bool = False, **options: Any) -> None:
    report = workflow.evaluate(path, data, verbose=sys.stderr.isatty(), **options)
    show(*json_format.dumps(report, indent=2).split("\n") if json else format_evaluation(report))


def inspect(path: str, **options: Any) -> None:
    steps, columns, facts, strongest = workflow.describe(path, **options)
    show(*steps)
    for title, value in (describe_columns(columns) | facts).items():
        show(f"{title}: {value}")
    if strongest:
        show("Strongest features:")
    for name, features in strongest.items():
        show(f"  {name}: {', '.join(map(repr, features))}")


def compile() -> None:
    start = time.perf_counter()
    folder = workflow.compile_kernels(verbose=True)
    print(f"The kernels are ready under {folder}, in {time.perf_counter() - start:.0f} s")


def demo(**options: Any) -> None:
    from gpulin._cli.demo import run  # scikit-learn's data sets are slow to import

    run(**options)


def info(check: bool = False) -> None:
    print(f"gpulin {gpulin.__version__} on Python {platform.python_version()}")
    print(
        ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    )
    if workflow.has_kernels():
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
    print(f"\n{platform.platform()}\n{workflow.cuda_versions(gpus[0])}")
    failures = 0
    for gpu in gpus:
        print(f"\n{gpu} against the CPU:")
        for name, passed, detail in workflow.check_gpu(gpu):
            print(f"  {'ok' if passed else 'FAILED':8}{name:32}{detail}", flush=True)
            failures += not passed
    if failures:
        raise RuntimeError(
            f'{failures} check(s) failed. Pass device="cpu" for now, and paste all of the above '
            "into a bug report."
        )
    print("\nAll checks passed.")
