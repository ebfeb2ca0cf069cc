"""Crammer-Singer, the regressors and complement naive Bayes on text, beside their peers."""

import functools
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from sklearn import linear_model, naive_bayes
from sklearn.base import is_regressor

import gpulin
from bench import data, entrants
from bench.entrants import Entrant
from bench.objectives import SVR_LOSSES
from bench.options import Options
from bench.race import Race
from bench.report import duration, print_table, ratio
from bench.timing import medians
from bench.workers import Task, Workers

# Data set, loss, and any alpha: these keep about 1,000 weights.
_RACES: list[tuple[str, str, float | None]] = [
    ("20 Newsgroups", "crammer_singer", None),
    *(("IMDB tf-idf", loss, None) for loss in SVR_LOSSES),
    ("IMDB tf-idf", "lasso", 1e-4),
    ("IMDB tf-idf", "elastic_net", 2.5e-4),
]
# Data set, class, and the arguments of both libraries.
_CALLS: list[tuple[str, str, dict[str, Any]]] = [
    ("IMDB tf-idf", "SGDRegressor", {"random_state": 0}),
    ("IMDB tf-idf", "RidgeClassifierCV", {"cv": 5}),
    ("IMDB counts", "ComplementNB", {}),
    ("20 Newsgroups", "ComplementNB", {}),
]
# These keep the section to a few minutes.
_MAX_REPEATS, _MAX_SECONDS = 3, 20


def run(options: Options) -> None:
    header = ["Problem", "gpulin", "`tol`", "Fastest peer", "Its time", "Speed-up"]
    print_table("More models, to within 0.1% of the optimum", header, _races(options))
    header = ["Fit", "gpulin", "Its score", "scikit-learn", "Its score", "Speed-up"]
    with warnings.catch_warnings(action="ignore"):
        print_table("The same call, with test accuracy or R²", header, _calls(options))


def _as_numbers(labels: np.ndarray) -> np.ndarray:
    """Two classes as -1 and +1, which need no intercept."""
    return 2.0 * np.unique(labels, return_inverse=True)[1] - 1


def _races(options: Options) -> Iterator[list[Any]]:
    limit, repeats = min(options.limit, _MAX_SECONDS), min(options.repeats, _MAX_REPEATS)
    with closing(Workers()) as workers:
        for name, loss, alpha in _RACES:
            words = "Crammer-Singer" if loss == "crammer_singer" else loss.replace("_", " ")
            title = f"{name}, {words}" + (f", alpha={alpha:g}" if alpha else "")
            if not options.wants(title, name):
                continue
            print(title, file=sys.stderr, flush=True)
            X, y, _, _ = data.load(options.data, name)
            y = np.unique(y, return_inverse=True)[1] if loss == "crammer_singer" else _as_numbers(y)
            race = Race(
                Task(X, y, loss, 1 / (alpha * len(y)) if alpha else 1), workers, limit, repeats
            )
            own, peer = race.tuned(Entrant("gpulin", ""), entrants.peers(loss, X, y))
            theirs, bound = (peer.seconds, "") if peer else (limit, "over ")
            yield [
                *(title, duration(own.seconds), f"{own.tol:.2g}"),
                *(peer.entrant if peer else "none finished", bound + duration(theirs)),
                bound + ratio(theirs, own.seconds),
            ]


def _calls(options: Options) -> Iterator[list[str]]:
    for name, kind, arguments in _CALLS:
        listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        if not options.wants(title := f"{name}, `{kind}({listed})`", name):
            continue
        X, y, test_X, test_y = data.load(options.data, name)
        library = naive_bayes if hasattr(naive_bayes, kind) else linear_model
        ours = getattr(gpulin, kind)(device="cpu", **arguments)
        models = (ours, getattr(library, kind)(**arguments))
        if is_regressor(ours):
            y, test_y = _as_numbers(y), _as_numbers(test_y)
        calls = [functools.partial(model.fit, X, y) for model in models]
        times, cells = medians(calls, min(options.repeats, _MAX_REPEATS)), []
        for model, seconds in zip(models, times, strict=True):
            cells += [duration(seconds), f"{model.score(test_X, test_y):.4f}"]
        yield [title, *cells, ratio(times[1], times[0])]
