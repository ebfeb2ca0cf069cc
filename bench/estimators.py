"""gpulin's estimators beside scikit-learn's, called in the same way on the same matrix."""

import functools
import itertools
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

import gpulin
from bench import data, generated
from bench.entrants import CORES
from bench.options import Options
from bench.report import duration, print_table, ratio
from bench.timing import medians

_HEADER = ["gpulin", "Its score", "scikit-learn", "Its score", "Speed-up"]
_JOBS: list[tuple[str, str, dict[str, Any]]] = [
    ("IMDB tf-idf", "LinearSVC", {"C": 0.1}),
    ("IMDB tf-idf", "LinearSVC", {"loss": "hinge"}),
    ("IMDB tf-idf", "LogisticRegression", {}),
    ("IMDB tf-idf", "SGDClassifier", {}),
    ("IMDB tf-idf", "Perceptron", {"average": True}),
    ("20 Newsgroups", "LinearSVC", {}),
    ("Reuters", "LinearSVC", {}),
]
_THREADED = list(
    itertools.product(
        ("IMDB bigrams", "20 Newsgroups"), ("LinearSVC", "LogisticRegression", "SGDClassifier")
    )
)


def _pair(name: str, arguments: dict[str, Any], multilabel: bool = False) -> tuple[Any, Any]:
    ours = getattr(gpulin, name)(device="cpu", **arguments)
    if name == "Perceptron" and arguments.get("average"):  # scikit-learn's cannot average
        rule = {"penalty": None, "learning_rate": "constant", "eta0": 1}
        theirs = linear_model.SGDClassifier("perceptron", **rule, **arguments)
    else:
        theirs = getattr(svm if name == "LinearSVC" else linear_model, name)(**arguments)
    if name in ("Perceptron", "SGDClassifier"):
        ours.set_params(random_state=0)
        theirs.set_params(random_state=0, n_jobs=CORES)
    return ours, OneVsRestClassifier(theirs, n_jobs=CORES) if multilabel else theirs


def _compare(models: tuple[Any, Any], X: Any, dataset: data.Dataset, repeats: int) -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        times = medians([functools.partial(model.fit, X, dataset.y) for model in models], repeats)
    cells = []
    for model, seconds in zip(models, times, strict=True):
        # Micro-F1 is the accuracy when each row has one label.
        score = f1_score(dataset.test_y, model.predict(dataset.test_X), average="micro")
        cells += [duration(seconds), f"{score:.4f}"]
    return [*cells, ratio(times[1], times[0])]


def run_jobs(options: Options) -> None:
    def rows() -> Iterator[list[str]]:
        for name, estimator, arguments in _JOBS:
            listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
            title = f"{name}, `{estimator}({listed})`"
            if options.wants(title, name):
                dataset = data.load(options.data, name)
                models = _pair(estimator, arguments, dataset.y.ndim == 2)
                yield [title, *_compare(models, dataset.X, dataset, options.repeats)]

    print_table("Everyday fits, with test accuracy or micro-F1", ["Fit", *_HEADER], rows())


def run_online(options: Options) -> None:
    def rows() -> Iterator[list[str]]:
        for name in ("IMDB tf-idf", "Fashion-MNIST"):
            for estimator in ("Perceptron", "SGDClassifier"):
                title = f"{name}, `{estimator}`"
                if options.wants(title, name):
                    dataset = data.load(options.data, name)
                    models = _pair(estimator, {"max_iter": 10, "tol": None})
                    X = data.as_float(dataset.X, np.float32)
                    yield [title, *_compare(models, X, dataset, min(options.repeats, 3))]

    print_table("Ten epochs, with test accuracy", ["Fit", *_HEADER], rows())


def run_cores(options: Options) -> None:
    def rows() -> Iterator[list[str]]:
        for name, estimator in _THREADED:
            if options.wants(title := f"{name}, `{estimator}`", name):
                X, y, _, _ = data.load(options.data, name)
                models = [_pair(estimator, {})[0].set_params(n_jobs=jobs) for jobs in (1, CORES)]
                one, every = medians(
                    [functools.partial(x.fit, X, y) for x in models], options.repeats
                )
                yield [title, duration(one), duration(every), ratio(one, every)]

    print_table("Cores", ["Fit", "One thread", f"{CORES} threads", "Speed-up"], rows())


def run_many_classes(options: Options) -> None:
    """Each fit is timed once, as none compiles."""
    if not options.wants("Generated embeddings"):
        return
    X, y = generated.embeddings(60_000, 512, 1_000)
    rows = []
    for title, model in {
        "scikit-learn, default": linear_model.LogisticRegression(),
        "gpulin, default": gpulin.LogisticRegression(device="cpu"),
        "gpulin, `tol=0.1`": gpulin.LogisticRegression(tol=0.1, device="cpu"),
    }.items():
        start = time.perf_counter()
        model.fit(X[:50_000], y[:50_000])
        seconds = time.perf_counter() - start
        rows.append([title, duration(seconds), f"{model.score(X[50_000:], y[50_000:]):.4f}"])
    print_table("A thousand classes", ["`LogisticRegression`", "Time", "Test accuracy"], rows)


def run_scoring(options: Options) -> None:
    def rows() -> Iterator[list[str]]:
        for name, count in (("IMDB tf-idf", None), ("20 Newsgroups", None), ("IMDB tf-idf", 1)):
            title = f"{name}, {'one row' if count else 'the test set'}"
            if options.wants(title, name):
                dataset = data.load(options.data, name)
                calls = []
                for dtype in (np.float32, np.float64):  # each gets the type that suits it
                    X, test_X = (data.as_float(x, dtype) for x in (dataset.X, dataset.test_X))
                    for model in _pair("LinearSVC", {}):
                        calls.append(
                            functools.partial(model.fit(X, dataset.y).predict, test_X[:count])
                        )
                times = medians(calls, options.repeats, inner=1000 if count else 10)
                ours, theirs = min(times[::2]), min(times[1::2])
                yield [title, duration(ours), duration(theirs), ratio(theirs, ours)]

    print_table("`predict`", ["Input", "gpulin", "scikit-learn", "Speed-up"], rows())
