"""Calibration, abstaining, suspects, updates and the worker, by the commands, on 20 Newsgroups."""

import contextlib
import csv
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench import sources
from bench.options import Options
from bench.report import duration, print_table
from gpulin._cli.main import main

_PRECISION, _SEEDS, _CHANGED = 0.95, 10, 200
_NEW_CLASS = "comp.sys.mac.hardware"


def run(options: Options) -> None:
    print_table("Decisions on 20 Newsgroups", ["Job", "Result"], _rows(options))


def _rows(options: Options) -> Iterator[list[str]]:
    jobs = {
        "Calibration": _calibration,
        "Abstaining": _abstaining,
        "Suspects": _suspects,
        "A new class": _new_class,
        "A worker": _worker,
    }
    for title, job in jobs.items():
        if options.wants(title, "20 Newsgroups"):
            parts = (sources.read(options.data, "20 Newsgroups", x) for x in ("train", "test"))
            train, test = (np.array([y, texts], object).T for texts, y in parts)
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                _write("train.tsv", train)
                _write("test.tsv", test)
                yield from ([title, result] for result in job(train, test))


def _write(name: str, rows: np.ndarray) -> None:
    Path(name).write_text("label\ttext\n" + "".join(f"{y}\t{x}\n" for y, x in rows), "utf-8")


def _gpulin(command: str) -> str:
    out, notes = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(notes):
        if main([*command.split(), "--no-quoted"]):
            raise RuntimeError(notes.getvalue())
    return out.getvalue()


def _report(file: str = "test.tsv") -> Any:
    return json.loads(_gpulin(f"evaluate model {file} --json"))


def _calibration(train: np.ndarray, test: np.ndarray) -> Iterator[str]:
    for model in ("svm", "logistic"):
        reports = []
        for flag in ("", "--calibrate"):
            _gpulin(f"train train.tsv -o model --model {model} {flag}")
            reports.append(_report())
        errors = (
            f"{x['calibration_error']:.3f}" if "calibration_error" in x else "none" for x in reports
        )
        accuracies = (f"{x['accuracy']:.4f}" for x in reports)
        yield f"`{model}`: error {' to '.join(errors)}, accuracy {' to '.join(accuracies)}"


def _abstaining(train: np.ndarray, test: np.ndarray) -> Iterator[str]:
    command = f"train train.tsv -o model --min-precision {_PRECISION}"
    _gpulin(command)
    yield "later posts: precision {answered_precision:.3f}, coverage {coverage:.3f}".format(
        **_report()
    )
    every, results = np.concatenate([train, test]), []
    for seed in range(_SEEDS):
        train, test = np.split(np.random.default_rng(seed).permutation(every), [len(train)])
        _write("train.tsv", train)
        _write("test.tsv", test)
        _gpulin(command)
        rows = np.array(list(csv.reader(io.StringIO(_gpulin("predict model test.tsv --scores")))))
        answered, scores = rows[:, 0] != "?", rows[:, 1:].astype(float)
        right = np.unique(every[:, 0])[scores.argmax(axis=1)] == test[:, 0]
        second, top = np.sort(scores)[:, -2:].T
        best = max(_best_coverage(right, sureness) for sureness in (top, top - second))
        results.append((np.mean(rows[answered, 0] == test[answered, 0]), answered.mean(), best))
    precision, coverage, best = np.transpose(results)
    yield (
        f"shuffled: {_PRECISION} met in {np.sum(precision >= _PRECISION)} of {_SEEDS} seeds "
        f"({precision.min():.4f} to {precision.max():.4f}), mean coverage {coverage.mean():.3f}, "
        f"at most {np.max(best - coverage):.3f} under the best cutoff's"
    )


def _best_coverage(right: np.ndarray, sureness: np.ndarray) -> float:
    """With hindsight."""
    precision = right[np.argsort(-sureness)].cumsum() / np.arange(1, len(right) + 1)
    return (np.flatnonzero(precision >= _PRECISION)[-1] + 1) / len(right)


def _suspects(train: np.ndarray, test: np.ndarray) -> Iterator[str]:
    generator, (names, codes) = (
        np.random.default_rng(0),
        np.unique(train[:, 0], return_inverse=True),
    )
    rows = generator.choice(len(train), _CHANGED, replace=False)
    train[rows, 0] = names[(codes[rows] + generator.integers(1, len(names), _CHANGED)) % len(names)]
    _write("train.tsv", train)
    _gpulin("train train.tsv -o model --suspects suspects.csv")
    with open("suspects.csv", encoding="utf-8", newline="") as file:
        listed = [int(row["line"]) - 2 for row in csv.DictReader(file)][:_CHANGED]
    yield f"{np.isin(listed, rows).sum()} of {_CHANGED} changed labels among the first {_CHANGED}"


def _new_class(train: np.ndarray, test: np.ndarray) -> Iterator[str]:
    for name, rows in (("train", train), ("test", test)):
        _write(f"{name}.tsv", rows[rows[:, 0] != _NEW_CLASS])
        _write(f"new-{name}.tsv", rows[rows[:, 0] == _NEW_CLASS])
    for flags in ("--model svm", "--model sgd", "--stream", "--model nb"):
        _gpulin(f"train train.tsv -o model {flags}")
        before = _report()["accuracy"]
        _gpulin("train new-train.tsv -o model --from model")
        yield (
            f"`{flags}`, then only {_NEW_CLASS}: accuracy on the old classes {before:.3f} to "
            f"{_report()['accuracy']:.3f}, new recall {_report('new-test.tsv')['accuracy']:.2f}"
        )


def _worker(train: np.ndarray, test: np.ndarray) -> Iterator[str]:
    _gpulin("train train.tsv -o model --calibrate --min-precision 0.95")
    command = [sys.executable, "-m", "gpulin", "predict", "model", "-", "--format", "lines"]
    lines = [f"{text}\n".encode() for text in test[:, 1]]
    for flags in ([], ["--explain"]):
        times = []
        with subprocess.Popen(command + flags, 0, stdin=-1, stdout=-1) as worker:
            assert worker.stdin and worker.stdout
            answers = io.BufferedReader(worker.stdout)  # type: ignore[type-var]
            for line in lines[:301]:
                start = time.perf_counter()
                worker.stdin.write(line)
                answers.readline()
                times.append(time.perf_counter() - start)
        times = sorted(times[1:])  # the first waits for the start
        yield (
            f"a line's answer{' and reasons' * bool(flags)}: median "
            f"{duration(statistics.median(times))}, 99% within {duration(times[296])}"
        )
    Path("lines").write_bytes(content := b"".join(lines) * 4)
    with open("lines", "rb") as file:
        seconds = []
        for source in ({"stdin": file}, {"input": content}):
            start = time.perf_counter()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True, **source)
            seconds.append(duration(time.perf_counter() - start))
    yield f"{4 * len(lines):,} lines: {seconds[0]} from a file, {seconds[1]} from a full pipe"
