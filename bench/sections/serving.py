"""Scoring as a service does it: a test set, one row, a tagger's dicts, and the first batch."""

import functools
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn import feature_extraction, svm
from sklearn.pipeline import make_pipeline

import gpulin
from bench import data, generated, sources
from bench.options import Options
from bench.report import duration, print_table, ratio
from bench.sections.calls import pair
from bench.timing import medians, process_seconds

HEADER = ["Job", "gpulin", "scikit-learn", "Speed-up"]
_MESSAGE = "A warm and funny film, though the ending is far too long."
_FIRST_BATCH = """
import json, sys, time
import {library}
model, reviews = {library}.load(sys.argv[1]), json.load(open(sys.argv[2]))
start = time.perf_counter()
model.predict(reviews)
print(time.perf_counter() - start)
"""


def run(options: Options) -> None:
    def rows() -> Iterator[list[str]]:
        for name, count in (("IMDB tf-idf", None), ("20 Newsgroups", None), ("IMDB tf-idf", 1)):
            yield from matrix_rows(name, count, options)
        yield from _text_rows(options)
        yield from _tagger_rows(options)

    print_table("Scoring", HEADER, rows())


def _cells(ours: float, theirs: float) -> list[str]:
    return [duration(ours), duration(theirs), ratio(theirs, ours)]


def matrix_rows(name: str, count: int | None, options: Options) -> Iterator[list[str]]:
    if options.wants(
        title := f"{name}, `predict` of {'one row' if count else 'the test set'}", name
    ):
        dataset, calls = data.load(options.data, name), []
        for dtype in (np.float32, np.float64):  # each gets the type that suits it
            X, test_X = (data.as_float(x, dtype) for x in (dataset.X, dataset.test_X))
            for model in pair("LinearSVC", {}):
                calls.append(functools.partial(model.fit(X, dataset.y).predict, test_X[:count]))
        times = medians(calls, min(options.repeats, 3), inner=300 if count else 10)
        yield [title, *_cells(min(times[::2]), min(times[1::2]))]


def _text_rows(options: Options) -> Iterator[list[str]]:
    if not options.wants("One short message; the first batch", "IMDB"):
        return
    reviews, labels = sources.read(options.data, "IMDB")
    ours = make_pipeline(gpulin.text.TfidfVectorizer(), gpulin.LinearSVC(device="cpu"))
    theirs = make_pipeline(feature_extraction.text.TfidfVectorizer(), svm.LinearSVC())
    calls = [functools.partial(x.fit(reviews, labels).predict, [_MESSAGE]) for x in (ours, theirs)]
    yield ["One short message, through a pipeline", *_cells(*medians(calls, options.repeats, 300))]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gpulin.save(ours, folder / "gpulin")
        joblib.dump(theirs, folder / "joblib")
        (folder / "batch").write_text(
            json.dumps(sources.read(options.data, "IMDB", "test")[0][:128])
        )

        def seconds(library: str, **environment: str) -> float:
            program = (
                "-c",
                _FIRST_BATCH.format(library=library),
                folder / library,
                folder / "batch",
            )
            return float(process_seconds(*program, **environment)[1])

        turns = [
            (seconds("gpulin", NUMBA_CACHE_DIR=f"{name}/{x}"), seconds("gpulin"), seconds("joblib"))
            for x in range(min(options.repeats, 3))
        ]
    cold, warm, peer = map(statistics.median, zip(*turns, strict=True))
    yield ["A loaded model's first 128 reviews", *_cells(warm, peer)]
    yield ["The same, with an empty kernel cache", *_cells(cold, peer)]


def _tagger_rows(options: Options) -> Iterator[list[str]]:
    if not options.wants("A tagger's dicts"):
        return
    features, tags = generated.tokens(200_000, 49)
    vectorizers: list[Any] = [gpulin.text.DictVectorizer(), feature_extraction.DictVectorizer()]
    calls: list[Any] = [functools.partial(x.fit_transform, features) for x in vectorizers]
    yield ["`DictVectorizer`, 200,000 tokens", *_cells(*medians(calls, min(options.repeats, 3)))]

    def tagger(vectorizer: Any, model: Any) -> Any:
        X = vectorizer.transform(features[:20_000])
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        model.fit(X, tags[:20_000])
        return lambda: model.predict(vectorizer.transform(features[-1:]))

    taggers = [tagger(vectorizers[0], gpulin.LinearSVC(device="cpu", prune=x)) for x in (0.0, 0.01)]
    taggers.append(tagger(vectorizers[1], svm.LinearSVC()))
    whole, pruned, theirs = medians(taggers, min(options.repeats, 3), inner=50)
    yield ["One dict to one of 49 tags", *_cells(whole, theirs)]
    yield ["The same, pruned", *_cells(pruned, theirs)]
