"""The default run: each main job once, on generated data, within two minutes."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import gpulin
from bench.options import Options
from bench.race import HEADER
from bench.report import print_table
from bench.sections import calls, serving
from bench.sections.calls import Call
from bench.sections.races import Problem, races

_TEXT, _EMBEDDINGS = "Generated text", "Generated embeddings in 30 classes"
_PROBLEMS = [Problem(_TEXT, "hinge"), Problem(_TEXT, "logistic"), Problem(_EMBEDDINGS, "softmax")]
# For all the searches among the peers, and for one fit.
_SEARCH_SECONDS, _LIMIT = 48, 5


def has_gpu() -> bool:
    """One that can give times, which the simulator cannot."""
    gpu = gpulin.devices()[1]
    return gpu.available and "NOT a GPU" not in gpu.detail


def run(options: Options) -> None:
    options = dataclasses.replace(
        options, limit=min(options.limit, _LIMIT), repeats=min(options.repeats, 3)
    )
    devices = ["cpu", "cuda"] if has_gpu() else ["cpu"]

    def race_rows() -> Iterator[list[Any]]:
        budget = _SEARCH_SECONDS / len(_PROBLEMS) / len(devices) ** 2
        for gpu in (device == "cuda" for device in devices):
            for problem, race in races(_PROBLEMS, options):
                yield [f"{problem}{', GPU' * gpu}", *race.cells(gpu=gpu, budget=budget)]

    print_table("To within 0.1% of the optimum", HEADER, race_rows())
    epochs = [
        Call(name, "SGDClassifier", {"max_iter": 5, "tol": None, "device": x}, f"five epochs, {x}")
        for name, x in itertools.product((_TEXT, _EMBEDDINGS), devices)
    ]
    print_table("Minibatches, with test accuracy", calls.HEADER, calls.rows(epochs, options))
    scoring = (row for count in (None, 1) for row in serving.matrix_rows(_TEXT, count, options))
    print_table("Scoring", serving.HEADER, scoring)
    print("\nFor your own data, add --file DATA. For every table, add --long.")
