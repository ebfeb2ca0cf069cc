"""Taggers with many labels: time, size and precision at 1, and memory at 10,000 labels."""

import functools
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import gpulin
from bench import data, generated
from bench.entrants import CORES, is_installed
from bench.options import Options
from bench.report import duration, megabytes, print_table, ratio
from bench.sections.taggers import ONE_VS_REST, OTHERS, PRUNE, Train, Trained, train_gpulin

_ROWS, _FEATURES, _LABELS, _TEST_ROWS = 100_000, 100_000, 10_000, 5000
# Peers train on two samples of the labels. The difference leaves out the time to take in `X`.
_SAMPLES = (2 * CORES, 14 * CORES)
_HEADER = ["Library", "Fit", "Over gpulin's", "Model", "P@1"]
_OURS: dict[str, dict[str, Any]] = {
    "gpulin": {},
    f"gpulin, `prune={PRUNE}`": {"prune": PRUNE},
    f"gpulin, `prune={PRUNE}, tol=0.01`": {"prune": PRUNE, "tol": 0.01},
}


def run(options: Options) -> None:
    for name in ("cooking", "Reuters"):
        if options.wants(name, name):
            X, Y, test_X, test_Y = data.load(options.data, name)
            X, test_X = (data.as_float(x, np.float32) for x in (X, test_X))
            Y, test_Y = map(scipy.sparse.csr_matrix, (Y, test_Y))
            dataset = data.Dataset(X, Y, test_X, test_Y)
            title = "{}: {:,} rows x {:,} features, {:,} labels"
            title = title.format(name, *dataset.X.shape, dataset.y.shape[1])
            print_table(title, _HEADER, _real_rows(dataset, min(options.repeats, 3)))
    if options.wants("generated Zipf text"):
        _run_generated()


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, forked from a small one, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def _fits(train: Train, X: Any, samples: list[Any], test_X: Any) -> list[Trained]:
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # peers print from C
    results = []
    for Y in samples:
        with tempfile.TemporaryDirectory() as folder:
            results.append(train(X, Y, test_X, Path(folder)))
    return results


def _median_fit(train: Train, dataset: data.Dataset, warm_ups: int, repeats: int) -> Trained:
    fits = _apart(_fits, train, dataset.X, [dataset.y] * (warm_ups + repeats), dataset.test_X)
    return fits[-1]._replace(seconds=statistics.median(x.seconds for x in fits[warm_ups:]))


def _row(name: str, result: Trained, ours: float, test_y: Any) -> list[str]:
    precision = gpulin.metrics.precision_at_k(test_y, result.best[:, None])
    times = [duration(result.seconds), ratio(result.seconds, ours)]
    return [name, *times, megabytes(result.size), f"{precision:.3f}"]


def _peer_rows(peers: Any, row: Callable[[str, Train], list[str]]) -> Iterator[list[str]]:
    return (row(name, train) for name, train in peers.items() if is_installed(name.split(",")[0]))


def _real_rows(dataset: data.Dataset, repeats: int) -> Iterator[list[str]]:
    first = 0.0
    for name, options in _OURS.items():
        result = _median_fit(functools.partial(train_gpulin, **options), dataset, 1, repeats)
        first = first or result.seconds
        yield _row(name, result, first, dataset.test_y)

    def row(repeats: int, name: str, train: Train) -> list[str]:
        return _row(name, _median_fit(train, dataset, 0, repeats), first, dataset.test_y)

    yield from _peer_rows(ONE_VS_REST, functools.partial(row, repeats))
    yield from _peer_rows(OTHERS, functools.partial(row, 1))


def _generated() -> data.Dataset:
    X, Y = generated.tagged_text(_ROWS + _TEST_ROWS, _FEATURES, _LABELS)
    return data.Dataset(X[:_ROWS], Y[:_ROWS], X[_ROWS:], Y[_ROWS:])


def _peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def _whole_job(step: int) -> tuple[Trained, list[str]]:
    """On one label in `step`."""
    X, Y, test_X, _ = _generated()
    model: Any = gpulin.LinearSVC(prune=PRUNE, device="cpu", n_jobs=CORES)
    Y = Y[:, ::step]
    model.fit(X[:5000], Y[:5000, :500]).predict_top_k(X[:5000], 5)  # loads the kernels
    start = time.perf_counter()
    model.fit(X, Y)
    fitted, peak = time.perf_counter(), _peak_bytes()
    model.predict_top_k(X, 5)
    facts = [f"{Y.shape[1]:,}", duration(fitted - start), megabytes(peak), f"{model.coef_.nnz:,}"]
    facts += [duration(time.perf_counter() - fitted), megabytes(_peak_bytes())]
    with tempfile.TemporaryDirectory() as folder:
        gpulin.save(model, path := Path(folder) / "model")
        size = path.stat().st_size
    return Trained(fitted - start, size, model.predict_top_k(test_X, 1)[0][:, 0]), facts


def _run_generated() -> None:
    title = f"Generated Zipf text: {_ROWS:,} rows x {_FEATURES:,} features"
    (_, tenth), (ours, whole) = (_apart(_whole_job, step) for step in (10, 1))
    header = ["Labels", "Fit", "Peak resident", "Weights kept", "Top 5 of every row", "Peak then"]
    print_table(f"{title}, `prune={PRUNE}`", header, [tenth, whole])
    print_table(f"{title}, {_LABELS:,} labels", _HEADER, _generated_rows(ours))


def _generated_rows(ours: Trained) -> Iterator[list[str]]:
    dataset = _generated()
    yield _row(f"gpulin, `prune={PRUNE}`", ours, ours.seconds, dataset.test_y)
    by_count = np.argsort(np.ravel(dataset.y.sum(axis=0)), kind="stable")
    samples = [dataset.y[:, by_count[_LABELS // (2 * n) :: -(-_LABELS // n)]] for n in _SAMPLES]

    def sampled(name: str, train: Train) -> list[str]:
        few, more = _apart(_fits, train, dataset.X, samples, dataset.test_X)
        counts = [sample.shape[1] for sample in samples]
        seconds = (more.seconds - few.seconds) / (counts[1] - counts[0]) * _LABELS
        size = megabytes(more.size / counts[1] * _LABELS)
        times = [duration(seconds), ratio(seconds, ours.seconds)]
        return [f"{name}, from {counts[1]} labels", *times, size, ""]

    def whole(name: str, train: Train) -> list[str]:
        return _row(name, _median_fit(train, dataset, 0, 1), ours.seconds, dataset.test_y)

    yield from _peer_rows(ONE_VS_REST, sampled)
    yield from _peer_rows(OTHERS, whole)
