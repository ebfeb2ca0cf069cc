"""gpulin's estimators beside scikit-learn's, called in the same way on the same matrix."""

import functools
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn import linear_model, naive_bayes, svm
from sklearn.base import clone, is_regressor
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.multiclass import OneVsRestClassifier

import gpulin
from bench import data, sources
from bench.entrants import CORES
from bench.options import Options
from bench.report import duration, print_table, ratio
from bench.timing import beside

HEADER = ["Fit", "gpulin", "Its score", "scikit-learn", "Its score", "Speed-up"]
_GRID = [0.01, 0.1, 1, 10, 100]
_ONLINE = ("Perceptron", "SGDClassifier")


class Call(NamedTuple):
    dataset: str
    estimator: str
    arguments: dict[str, Any] = {}  # noqa: RUF012
    shown: str = ""
    """In place of the arguments, in the row's title."""

    def __str__(self) -> str:
        listed = ", ".join(f"{key}={value!r}" for key, value in self.arguments.items())
        called = (
            f"`{self.estimator}`, {self.shown}" if self.shown else f"`{self.estimator}({listed})`"
        )
        return f"{self.dataset}, {called}"


def pair(name: str, arguments: dict[str, Any], multilabel: bool = False) -> tuple[Any, Any]:
    """gpulin's model and scikit-learn's."""
    ours = getattr(gpulin, name)(**{"device": "cpu"} | arguments)
    arguments = {key: value for key, value in arguments.items() if key != "device"}
    if name == "Perceptron" and arguments.get("average"):  # scikit-learn's cannot average
        rule = {"penalty": None, "learning_rate": "constant", "eta0": 1}
        theirs = linear_model.SGDClassifier("perceptron", **rule, **arguments)
    elif name == "LinearSVCCV":
        theirs = GridSearchCV(svm.LinearSVC(), {"C": _GRID}, n_jobs=CORES)
    else:
        library = next(x for x in (svm, linear_model, naive_bayes) if hasattr(x, name))
        theirs = getattr(library, name)(**arguments)
    if name == "LogisticRegressionCV":  # it shares out the folds
        theirs.set_params(scoring="accuracy", n_jobs=CORES if "cv" not in arguments else None)
    if name.startswith(("Perceptron", "SGD")):
        for model in (ours, theirs):
            model.set_params(random_state=0)
    if name in _ONLINE:
        theirs.set_params(n_jobs=CORES)
    return ours, OneVsRestClassifier(theirs, n_jobs=CORES) if multilabel else theirs


def compare(models: tuple[Any, Any], dataset: data.Dataset, repeats: int) -> list[str]:
    """A row under `HEADER`, less its title."""
    X, y, test_X, test_y = dataset
    if is_regressor(models[0]):
        y, test_y = (2.0 * np.unique(x, return_inverse=True)[1] - 1 for x in (y, test_y))
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = (functools.partial(model.fit, X, y) for model in models)
        times = beside(ours, theirs, min(repeats, 3))
    cells: list[str] = []
    for model, seconds in zip(models, times, strict=True):
        if y.ndim == 2:
            score = f1_score(test_y, model.predict(test_X), average="micro")
        else:
            score = model.score(test_X, test_y)
        cells += [duration(seconds), f"{score:.4f}"]
    return [*cells, ratio(times[1], times[0])]


def rows(calls: Iterable[Call], options: Options) -> Iterator[list[Any]]:
    for call in calls:
        if options.wants(str(call), call.dataset):
            dataset = data.load(options.data, call.dataset)
            models = pair(call.estimator, call.arguments, dataset.y.ndim == 2)
            yield [call, *compare(models, dataset, options.repeats)]


def run_jobs(options: Options) -> None:
    calls = [
        Call("IMDB tf-idf", "LinearSVC", {"C": 0.1}),
        Call("IMDB tf-idf", "LinearSVC", {"loss": "hinge"}),
        Call("IMDB tf-idf", "LogisticRegression"),
        Call("IMDB tf-idf", "RidgeClassifier"),
        *(Call("IMDB counts", f"{x}NB") for x in ("Multinomial", "Bernoulli", "Complement")),
        *(Call("20 Newsgroups", x) for x in ("LinearSVC", "RidgeClassifier", "MultinomialNB")),
        Call("Reuters", "LinearSVC"),
        Call("Fashion-MNIST", "RidgeClassifier"),
    ]
    print_table("Everyday fits", HEADER, rows(calls, options))


def run_online(options: Options) -> None:
    epochs = {"max_iter": 5, "tol": None}
    large = ("Fashion-MNIST", "A million generated texts", "A million generated vectors")
    calls = [
        Call("IMDB tf-idf", "SGDClassifier"),
        Call("IMDB tf-idf", "Perceptron", {"average": True}),
        Call("IMDB tf-idf", "SGDRegressor"),
        *(Call(name, kind, epochs, "five epochs") for name in large for kind in _ONLINE),
    ]
    print_table("Minibatches", HEADER, rows(calls, options))


def run_pieces(options: Options) -> None:
    print_table("One epoch by partial_fit", HEADER, _piece_rows(options))


def _piece_rows(options: Options) -> Iterator[list[Any]]:
    for terms, longest, size in (("words", 1, 100), ("words", 1, 1000), ("bigrams", 2, 1000)):
        title = f"IMDB, hashed {terms}, {size:,} rows a call"
        if not options.wants(title, "IMDB"):
            continue
        hashing = gpulin.text.HashingVectorizer(ngram_range=(1, longest), alternate_sign=False)
        (texts, y), (test_texts, test_y) = (
            sources.read(options.data, "IMDB", part) for part in ("train", "test")
        )
        X, test_X, y = hashing.transform(texts), hashing.transform(test_texts), np.array(y)
        order = np.random.default_rng(0).permutation(len(y))
        pieces = [(X[rows], y[rows]) for rows in np.array_split(order, len(y) // size)]
        calls = [functools.partial(_in_pieces, x, pieces) for x in pair("SGDClassifier", {})]
        times, cells = beside(calls[0], calls[1], min(options.repeats, 3)), []
        for call, seconds in zip(calls, times, strict=True):
            cells += [duration(seconds), f"{call().score(test_X, test_y):.4f}"]
        yield [title, *cells, ratio(times[1], times[0])]


def _in_pieces(unfitted: Any, pieces: list[tuple[Any, np.ndarray]]) -> Any:
    model, classes = clone(unfitted), np.unique(pieces[0][1])
    for X, y in pieces:
        model.partial_fit(X, y, classes)
    return model


def run_embeddings(options: Options) -> None:
    split = StratifiedShuffleSplit(1, test_size=0.2, random_state=0)
    sweep = {"Cs": np.logspace(-6, 5, 45), "cv": split}
    names = ("Banking77", "Generated embeddings in 150 classes")
    calls = [
        *(Call(f"{name}, standardised", "LogisticRegression") for name in names),
        *(Call(name, "LogisticRegressionCV", sweep, "45 values of C") for name in names),
        Call("Wide normal rows in 5 classes", "LinearSVC"),
    ]
    print_table("Embeddings", HEADER, rows(calls, options))


def run_many_classes(options: Options) -> None:
    calls = [Call("Generated embeddings in 1,000 classes", "LogisticRegression")]
    print_table("A thousand classes", HEADER, rows(calls, options))


def run_searches(options: Options) -> None:
    grid = "five values of C"
    calls = [
        Call("IMDB tf-idf", "LinearSVCCV", {"Cs": _GRID}, grid),
        Call("IMDB tf-idf", "LogisticRegressionCV", {"Cs": _GRID}, grid),
        Call("IMDB tf-idf", "RidgeClassifierCV", {"cv": 5}),
    ]
    print_table("Searches", HEADER, rows(calls, options))
