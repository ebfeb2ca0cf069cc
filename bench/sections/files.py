"""gpulin's svmlight reader beside scikit-learn's."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import gpulin
from bench import data
from bench.options import Options
from bench.report import duration, megabytes, print_table, ratio
from bench.timing import medians


def run(options: Options) -> None:
    header = ["File", "Size", "gpulin", "scikit-learn", "Speed-up"]
    with tempfile.TemporaryDirectory() as folder:
        print_table("Reading svmlight", header, _rows(options, Path(folder) / "data.svm"))


def _rows(options: Options, path: Path) -> Iterator[list[str]]:
    for name in ("Generated text", "IMDB tf-idf", "a9a"):
        if not options.wants(name, name):
            continue
        X, y, _, _ = data.load(options.data, name)
        labels = np.unique(y, return_inverse=True)[1]
        dump_svmlight_file(data.as_float(X, X.dtype), labels, str(path), zero_based=False)
        readers = (gpulin.io.read_svmlight, load_svmlight_file)
        calls = [functools.partial(read, str(path), dtype=np.float64) for read in readers]
        ours, theirs = medians(calls, min(options.repeats, 3))
        size = megabytes(path.stat().st_size)
        yield [name, size, duration(ours), duration(theirs), ratio(theirs, ours)]
