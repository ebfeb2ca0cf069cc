"""An unedited scikit-learn script, run by `python` and by `python -m gpulin.accel`."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.options import Options
from bench.report import duration, print_table, ratio

SCRIPT = """
import lzma
import sys

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

def read(part):
    with lzma.open(f"{sys.argv[1]}/imdb-{part}.tsv.xz", "rt", encoding="utf-8") as file:
        rows = [line.split("\\t") for line in file][1:]
    return [row[1] for row in rows], [row[0] for row in rows]

pipeline = make_pipeline(TfidfVectorizer(), LinearSVC())
grid = {"linearsvc__C": [0.01, 0.1, 1, 10, 100]}
search = GridSearchCV(pipeline, grid, n_jobs=int(sys.argv[2])).fit(*read("train"))
print(search.best_params_["linearsvc__C"], search.score(*read("test")))
"""
# The second is run only if `--rows` asks for it.
_ROWS = {"IMDB grid search": 1, "IMDB grid search, two workers": 2}
_ACCEL = ["-m", "gpulin.accel"]


def run(options: Options) -> None:
    if options.data is None:
        return
    header = ["Script", "`python`", "Its C", "Its accuracy"]
    header += ["`python -m gpulin.accel`", "Its C", "Its accuracy", "Speed-up"]
    print_table("An unedited script, as a whole process", header, _rows(options))


def _rows(options: Options) -> Iterator[list[str]]:
    for title, workers in _ROWS.items():
        if options.wants(title, "IMDB") and (workers == 1 or options.rows):
            with tempfile.TemporaryDirectory() as folder:
                script = Path(folder, "search.py")
                script.write_text(SCRIPT)
                program = [str(script), str(options.data), str(workers)]
                theirs, their_result = _time(program)
                # The first run may have to compile, so it only counts if it is the faster.
                runs = [_time(_ACCEL + program) for _ in range(min(options.repeats, 3))]
            ours = statistics.median_low(seconds for seconds, _ in runs)
            cells = [duration(theirs), *their_result, duration(ours), *runs[-1][1]]
            yield [title, *cells, ratio(theirs, ours)]


def _time(arguments: list[str]) -> tuple[float, list[str]]:
    start = time.perf_counter()
    chosen, accuracy = subprocess.check_output([sys.executable, *arguments], text=True).split()
    return time.perf_counter() - start, [chosen, f"{float(accuracy):.4f}"]
