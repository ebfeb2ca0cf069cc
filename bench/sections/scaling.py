"""Streaming a large file, and Dask with one worker against two."""

import importlib.util
import json
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from bench import entrants, generated
from bench.objectives import objective
from bench.options import Options
from bench.report import duration, megabytes, print_table
from bench.timing import process_peak, process_seconds

_STREAM_BYTES = 2_000_000_000
_SPARSE, _DENSE, _CHUNKS = (400_000, 100_000, 100), (400_000, 100, 2), 4


def run(options: Options) -> None:
    if options.wants("Stream of 0.2 GB; Stream of 2 GB") and hasattr(os, "wait4"):
        header = ["File", "Rows", "Time", "Peak memory", "Accuracy"]
        print_table("A stream of text", header, _stream_rows(options))
    if options.wants("dask") and importlib.util.find_spec("distributed"):
        header = ["Data", "Workers", "gpulin", "Rounds", "Bytes a round", "dask-ml", "Its excess"]
        print_table("Logistic regression on Dask", header, _dask_rows())


def _write_sorted_text(path: Path, size: int) -> int:
    """Zipf-distributed words, of which five in 200 lean to the label. Returns the rows."""
    generator, rows = np.random.default_rng(size), 0
    words = np.array([f"word{rank}" for rank in range(100_000)], dtype=object)
    with path.open("w") as file:
        for half, label in enumerate(("neg", "pos"), 1):
            while file.tell() < size * half / 2:
                ranks = (len(words) ** generator.random((1000, 200))).astype(int) - 1
                leaning = (generator.random((1000, 5)) < 0.8) == (label == "pos")
                ranks[:, :5] = 50_000 + 50 * leaning + generator.integers(50, size=(1000, 5))
                file.writelines(
                    f"__label__{label} {' '.join(row)}\n" for row in words[ranks].tolist()
                )
                rows += len(ranks)
    return rows


def _stream_rows(options: Options) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        data, test, model = (Path(folder, name) for name in ("data.txt", "test.txt", "model"))
        _write_sorted_text(test, 10**7)
        train = ("-m", "gpulin", "train", "-o", model, "--stream", "--epochs", "1")
        process_seconds(*train, test)  # and compiles
        for size in (_STREAM_BYTES // 10, _STREAM_BYTES):
            if options.wants(f"Stream of {size / 1e9:g} GB"):
                rows = _write_sorted_text(data, size)
                seconds, peak = process_peak(*train, data)
                report = process_seconds("-m", "gpulin", "evaluate", model, test, "--json")[1]
                accuracy = f"{json.loads(report)['accuracy']:.4f}"
                yield [
                    f"{size / 1e9:g} GB",
                    f"{rows:,}",
                    duration(seconds),
                    megabytes(peak),
                    accuracy,
                ]


def _dask_rows() -> Iterator[list[Any]]:
    import dask.array
    import distributed

    sets = {"CSR text": generated.zipf_text(*_SPARSE), "Dense": generated.embeddings(*_DENSE)}
    place = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    for workers in (1, 2):
        with (
            distributed.LocalCluster(n_workers=workers, silence_logs=50, **place) as cluster,
            distributed.Client(cluster) as client,
            warnings.catch_warnings(action="ignore"),
        ):
            homes = sorted(client.nthreads())
            for name, (X, y) in sets.items():
                height, parts = len(y) // _CHUNKS, []
                for index in range(_CHUNKS):
                    block = X[index * height :][:height]
                    (future,) = client.scatter(
                        [block], workers=[homes[index % workers]], hash=False
                    )
                    parts.append(dask.array.from_delayed(future, block.shape, meta=block[:0]))
                given = (dask.array.concatenate(parts), dask.array.from_array(y, height))
                title = f"{name}, {X.shape[0]:,} x {X.shape[1]:,}"
                cells, optimum = _time_gpulin(*given)
                yield [title, workers, *cells, *_time_dask_ml(*given, X, y, optimum)]


def _time_gpulin(X: Any, y: Any) -> tuple[list[str], float]:
    import cloudpickle

    from gpulin._dask.cluster import _Cluster

    model, sizes, total = entrants.gpulin_model("logistic", device="cpu"), [], _Cluster.total

    def counted(cluster: _Cluster, *arguments: Any) -> Any:
        result = total(cluster, *arguments)
        sizes.append(len(cloudpickle.dumps(arguments)) + len(cloudpickle.dumps(result)))
        return result

    with mock.patch.object(_Cluster, "total", counted):
        model.fit(X, y)  # and warms the workers
    start = time.perf_counter()
    model.fit(X, y)
    return [
        duration(time.perf_counter() - start),
        str(len(sizes)),
        f"{np.mean(sizes):,.0f}",
    ], model.objective_


def _time_dask_ml(X: Any, y: Any, whole: Any, labels: np.ndarray, optimum: float) -> list[str]:
    if not entrants.is_installed("dask-ml"):
        return ["missing", ""]
    try:
        from dask_ml.linear_model import LogisticRegression

        start = time.perf_counter()
        model = LogisticRegression(solver="lbfgs", fit_intercept=False).fit(X, y)
    except Exception as error:  # a peer's refusal is a result
        return [f"failed: {type(error).__name__}", ""]
    seconds = time.perf_counter() - start
    excess = objective(whole, labels, "logistic", np.atleast_2d(model.coef_)) / optimum - 1
    return [duration(seconds), f"{max(excess, 0):.3%}"]
