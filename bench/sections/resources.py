"""Cores, memory, growth with the number of rows, and why arrays and sparse storage matter."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpulin
from bench import data, generated
from bench.entrants import CORES, gpulin_model
from bench.options import Options
from bench.report import duration, megabytes, print_table, ratio
from bench.sections.calls import Call, pair
from bench.timing import medians, traced_peak

_EPOCHS = {"max_iter": 5, "tol": None}
_THREADS = (1, 2, 4, 8, 16)


def run_cores(options: Options) -> None:
    calls = [
        *(
            Call(name, kind)
            for name in ("A million generated texts", "IMDB bigrams", "20 Newsgroups")
            for kind in ("LinearSVC", "LogisticRegression")
        ),
        *(
            Call(f"A million generated {x}", "SGDClassifier", _EPOCHS, "five epochs")
            for x in ("texts", "vectors")
        ),
    ]

    def rows() -> Iterator[list[Any]]:
        for call in calls:
            if options.wants(str(call), call.dataset):
                X, y, _, _ = data.load(options.data, call.dataset)
                models = [pair(*call[1:3])[0].set_params(n_jobs=jobs) for jobs in (1, CORES)]
                fits = [functools.partial(model.fit, X, y) for model in models]
                one, every = medians(fits, min(options.repeats, 3), threads=[1, None])
                yield [call, duration(one), duration(every), ratio(one, every)]

    print_table("Cores", ["Fit", "One thread", f"{CORES} threads", "Speed-up"], rows())
    print_table("Passes by threads", ["Loss", *map(str, _THREADS)], _pass_rows(options))


def _pass_rows(options: Options) -> Iterator[list[Any]]:
    """They depend on `n_jobs` and not on the cores, so any machine can count them."""
    if options.wants("Passes by threads"):
        X, y = generated.zipf_text(1_000_000, 100_000, 100)  # enough entries for 16 threads
        for loss in ("hinge", "squared_hinge", "logistic"):
            fits = (gpulin_model(loss, device="cpu", n_jobs=x).fit(X, y) for x in _THREADS)
            yield [loss.replace("_", " "), *(np.max(model.n_iter_) for model in fits)]


def run(options: Options) -> None:
    header = ["Fit", "Rows", "Time", "A tenth of the rows", "Growth", "Extra memory / `X`"]
    print_table("Growth and memory", header, _growth_rows(options))
    print_table("Peak memory", ["Job", "Its input", "Extra memory"], _memory_rows(options))
    if options.wants("dot product and storage"):
        header = ["Work", "Slow way", "Its time", "Fast way", "Its time", "Speed-up"]
        print_table("Why arrays matter", header, _array_rows(options.repeats))


def _growth_rows(options: Options) -> Iterator[list[str]]:
    text, five_classes = (500_000, 100_000, 40, 2), (100_000, 20_000, 40, 5)
    for title, model, shape in (
        ("`LinearSVC`", gpulin.LinearSVC(), text),
        ("`LogisticRegression`", gpulin.LogisticRegression(), text),
        ("`SGDClassifier`", gpulin.SGDClassifier(max_iter=5, tol=None, random_state=0), text),
        ("L1 softmax, five classes", gpulin.LogisticRegression(l1_ratio=1), five_classes),
    ):
        if options.wants(title):
            X, y = generated.zipf_text(*shape)
            fit = model.set_params(device="cpu").fit
            fits = [functools.partial(fit, X[:rows], y[:rows]) for rows in (len(y) // 10, len(y))]
            small, large = medians(fits, min(options.repeats, 3))
            share = f"{traced_peak(fits[1]) / data.size_in_bytes(X):.2f}"
            yield [
                title,
                f"{len(y):,}",
                duration(large),
                duration(small),
                ratio(large, small),
                share,
            ]


def _memory_rows(options: Options) -> Iterator[list[str]]:
    if options.wants(title := "Fit and `predict` of 200,000 x 384 float16 in 20 classes"):
        X, y = generated.embeddings(200_000, 384, 20)
        X, model = X.astype(np.float16), gpulin.LogisticRegression(device="cpu")
        yield [
            title,
            megabytes(X.nbytes),
            megabytes(traced_peak(lambda: model.fit(X, y).predict(X))),
        ]


def _array_rows(repeats: int) -> Iterator[list[str]]:
    vector = np.random.default_rng(0).random(1_000_000)
    numbers = vector.tolist()
    slow, fast = medians(
        [
            lambda: sum(a * b for a, b in zip(numbers, numbers, strict=True)),
            lambda: vector @ vector,
        ],
        repeats,
        inner=5,
    )
    work = "Dot product of a million numbers"
    yield [work, "Python", duration(slow), "NumPy", duration(fast), ratio(slow, fast)]

    X, y = generated.zipf_text(5_000, 20_000, 100)
    model = gpulin.Perceptron(max_iter=5, tol=None, device="cpu")
    slow, fast = medians([functools.partial(model.fit, x, y) for x in (X.toarray(), X)], repeats)
    work = "Perceptron, 5,000 x 20,000 generated text"
    yield [work, "dense", duration(slow), "CSR", duration(fast), ratio(slow, fast)]
