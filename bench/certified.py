"""The CPU race of the certified solvers, row by row."""

import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from bench import data, entrants
from bench.entrants import Entrant
from bench.options import Options
from bench.passes import count_passes
from bench.race import Race, Setting
from bench.report import draw_chart, duration, print_table, ratio
from bench.timing import copy_bandwidth
from bench.workers import Task, Workers

_BINARY = ("hinge", "squared_hinge", "logistic")
# Data set and loss.
_ROWS = [
    *((name, loss) for name in ("IMDB counts", "IMDB tf-idf", "IMDB bigrams") for loss in _BINARY),
    ("20 Newsgroups", "squared_hinge"),
    ("20 Newsgroups", "softmax"),
    ("Reuters", "squared_hinge"),
    ("Fashion-MNIST", "squared_hinge"),
    ("Fashion-MNIST", "softmax"),
    (data.GENERATED, "softmax"),
    *((name, loss) for name in ("a9a", "w8a", "german.numer") for loss in _BINARY),
]
_MULTICLASS = ("hinge", "squared_hinge", "softmax")
# Data set, loss, C, and gpulin's `tol` if it is not searched for.
_CORNERS: list[tuple[str, str, int, float | None]] = [
    *((name, loss, 1, 1e-3) for name in ("IMDB tf-idf", "IMDB bigrams") for loss in _BINARY),
    *(
        (name, loss, 1, None)
        for name in data.SAMPLES
        for loss in (_BINARY if "SMS" in name or "IMDB" in name else _MULTICLASS)
    ),
    *(("IMDB tf-idf", loss, 100, None) for loss in _BINARY),
    *(("20 Newsgroups", loss, 100, None) for loss in _MULTICLASS),
    *(("IMDB counts", loss, 1, None) for loss in ("l1_logistic", "l1_squared_hinge")),
]
_LIBRARIES = ("gpulin", "scikit-learn", "LIBLINEAR", "Snap ML")


def run(options: Options) -> None:
    bandwidth = copy_bandwidth()
    print(f"\nCopy bandwidth: {bandwidth / 1e9:.1f} GB/s.")
    speedups: dict[str, float] = {}
    defaults: list[list[str]] = []

    def rows(workers: Workers) -> Iterator[list[Any]]:
        for name, loss in _ROWS:
            title = f"{name}, {loss.replace('_', ' ')}"
            if not options.wants(title, name):
                continue
            print(title, file=sys.stderr, flush=True)
            X, y, _, _ = data.load(options.data, name)
            y = y if y.ndim == 2 else np.unique(y, return_inverse=True)[1]
            race = Race(Task(X, y, loss), workers, options.limit, options.repeats)
            own, peer = race.tuned(Entrant("gpulin", ""), entrants.peers(loss, X, y))
            by_library = race.defaults()
            defaults.append([title, *(_default_cell(by_library.get(x)) for x in _LIBRARIES)])

            X = data.as_float(X, np.float32)
            passes = count_passes(entrants.gpulin_model(loss, tol=own.tol, device="cpu"), X, y)
            floors = own.seconds * bandwidth / data.size_in_bytes(X)
            theirs = peer.seconds if peer else options.limit
            speedups[title] = theirs / own.seconds
            bound = "" if peer else "over "
            yield [
                *(title, duration(own.seconds), f"{own.tol:.2g}", f"{passes:.0f}", f"{floors:.0f}"),
                *(peer.entrant if peer else "none finished", bound + duration(theirs)),
                bound + ratio(theirs, own.seconds),
            ]

    header = ["Problem", "gpulin", "`tol`", "Passes", "Time / floor", "Fastest peer", "Its time"]
    with closing(Workers()) as workers:
        print_table("To within 0.1% of the optimum", [*header, "Speed-up"], rows(workers))
    title = "Defaults against defaults: time, and distance above the optimum"
    print_table(title, ["Problem", *_LIBRARIES], defaults)
    if options.chart and speedups:
        draw_chart(speedups, options.chart)


def run_corners(options: Options) -> None:
    """The race where it is hardest: at a tight `tol`, on few rows, at a large C, and under L1."""

    def rows(workers: Workers) -> Iterator[list[Any]]:
        for name, loss, C, tol in _CORNERS:
            title = f"{name}, {loss.replace('_', ' ').replace('l1', 'L1')}" + f", C={C}" * (C != 1)
            if not options.wants(title, name):
                continue
            print(title, file=sys.stderr, flush=True)
            X, y, _, _ = data.load(options.data, name)
            y = y if y.ndim == 2 else np.unique(y, return_inverse=True)[1]
            race = Race(Task(X, y, loss, C), workers, options.limit, options.repeats)
            own, peer = race.tuned(Entrant("gpulin", ""), entrants.peers(loss, X, y), tol)
            theirs, bound = (peer.seconds, "") if peer else (options.limit, "over ")
            yield [
                *(title, duration(own.seconds), f"{own.tol:.2g}"),
                *(peer.entrant if peer else "none finished", bound + duration(theirs)),
                bound + ratio(theirs, own.seconds),
            ]

    header = ["Problem", "gpulin", "`tol`", "Fastest peer", "Its time", "Speed-up"]
    with closing(Workers()) as workers:
        print_table("Corners, to within 0.1% of the optimum", header, rows(workers))


def _default_cell(result: Setting | str | None) -> str:
    if isinstance(result, Setting):
        excess = f"{100 * result.excess:.2g}%" if result.excess < 0.99 else f"{result.excess:.0%}"
        return f"{duration(result.seconds)}, {excess if result.excess >= 1e-5 else '<0.001%'}"
    return result or "no softmax"
