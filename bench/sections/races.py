"""The certified solvers' races to within 0.1% of the optimum, and defaults against defaults."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from bench import data
from bench.objectives import L1_RATIOS, SVR_LOSSES
from bench.options import Options
from bench.race import HEADER, Race, Setting
from bench.report import duration, print_table
from bench.workers import Task, Workers


class Problem(NamedTuple):
    dataset: str
    loss: str
    C: float = 1
    tol: float | None = None
    """gpulin's, if it is not searched for."""

    def __str__(self) -> str:
        words = self.loss.replace("crammer_singer", "Crammer-Singer").replace("l1", "L1")
        return f"{self.dataset}, {words.replace('_', ' ')}" + f", C={self.C:g}" * (self.C != 1)


_BINARY = ("hinge", "squared_hinge", "logistic")
_MULTICLASS = ("hinge", "squared_hinge", "softmax")
_RACE = [
    *(Problem(f"IMDB {x}", loss) for x in ("counts", "tf-idf", "bigrams") for loss in _BINARY),
    *(Problem("20 Newsgroups", loss) for loss in _MULTICLASS[1:]),
    Problem("Reuters", "squared_hinge"),
    *(Problem("Banking77", "softmax", C) for C in (1, 30, 1000)),
    *(Problem("Fashion-MNIST", loss) for loss in _MULTICLASS[1:]),
    Problem("Generated embeddings in 1,000 classes", "softmax"),
    *(Problem(name, loss) for name in ("a9a", "w8a", "german.numer") for loss in _BINARY),
]
_CORNERS = [
    *(Problem(f"IMDB {x}", loss, tol=1e-3) for x in ("tf-idf", "bigrams") for loss in _BINARY),
    *(
        Problem(name, loss)
        for name, (_, classes) in data.SAMPLES.items()
        for loss in (_BINARY if classes == 2 else _MULTICLASS)
    ),
    *(Problem("IMDB tf-idf", loss, 100) for loss in _BINARY),
    *(Problem("20 Newsgroups", loss, 100) for loss in _MULTICLASS),
]
_OTHER_MODELS = [
    *(Problem(f"IMDB {x}", "l1_logistic") for x in ("tf-idf", "bigrams", "counts")),
    Problem("IMDB counts", "l1_squared_hinge"),
    Problem("20 Newsgroups", "crammer_singer"),
    *(Problem("IMDB tf-idf", loss) for loss in SVR_LOSSES),
    # These keep about 1,000 weights.
    Problem("IMDB tf-idf", "lasso", 0.4),
    Problem("IMDB tf-idf", "elastic_net", 0.16),
]
_LIBRARIES = ("gpulin", "scikit-learn", "LIBLINEAR", "Snap ML")


def races(problems: Iterable[Problem], options: Options) -> Iterator[tuple[Problem, Race]]:
    with closing(Workers()) as workers:
        for problem in problems:
            if options.wants(str(problem), problem.dataset):
                X, y, _, _ = data.load(options.data, problem.dataset)
                y = y if y.ndim == 2 else np.unique(y, return_inverse=True)[1]
                if problem.loss in (*SVR_LOSSES, *L1_RATIOS):
                    y = 2.0 * y - 1  # targets that need no intercept
                task = Task(X, y, problem.loss, problem.C)
                yield (
                    problem,
                    Race(task, workers, options.limit, options.repeats, verbose=options.verbose),
                )


def _print(title: str, problems: list[Problem], options: Options) -> None:
    print_table(title, HEADER, ([x, *race.cells(x.tol)] for x, race in races(problems, options)))


def run(options: Options) -> None:
    _print("The race", _RACE, options)


def run_corners(options: Options) -> None:
    """The race where it is hardest: at a tight `tol`, on few rows, and at a large C."""
    _print("Corners", _CORNERS, options)


def run_other_models(options: Options) -> None:
    _print("L1 and other models", _OTHER_MODELS, options)


def run_defaults(options: Options) -> None:
    def rows() -> Iterator[list[Any]]:
        for problem, race in races(_RACE, options):
            results = race.defaults()
            yield [problem, *(_default_cell(results.get(x)) for x in _LIBRARIES)]

    title = "Defaults against defaults: time, and distance above the optimum"
    print_table(title, ["Problem", *_LIBRARIES], rows())


def _default_cell(result: Setting | str | None) -> str:
    if isinstance(result, Setting):
        excess = f"{100 * result.excess:.2g}%" if result.excess < 0.99 else f"{result.excess:.0%}"
        return f"{duration(result.seconds)}, {excess if result.excess >= 1e-5 else '<0.001%'}"
    return result or "no softmax"
