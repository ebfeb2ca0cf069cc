"""Whole processes: a script on either library, and an unedited one under `gpulin.accel`."""

import compileall
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gpulin
from bench import sources
from bench.options import Options
from bench.report import duration, print_table, ratio
from bench.timing import process_seconds

_START = """
import sys
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from {text} import TfidfVectorizer
from {models} import LinearSVC

def read(part):
    with open(f"{{sys.argv[1]}}/{{part}}.tsv", encoding="utf-8", newline="\\n") as file:
        rows = [line.split("\\t") for line in file]
    return [row[1] for row in rows], [row[0] for row in rows]

Cs = [0.01, 0.1, 1, 10, 100]
"""
_THEIRS = _START.format(text="sklearn.feature_extraction.text", models="sklearn.svm")
_OURS = _START.format(text="gpulin.text", models="gpulin")
_END = "\nprint(model.fit(*read('train')).score(*read('test')))\n"
# The model, and whether the script stays scikit-learn's.
_ROWS = {
    "Word tf-idf and an SVM": ("make_pipeline(TfidfVectorizer(), LinearSVC())", False),
    "Bigrams and an SVM": (
        "make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), LinearSVC())",
        False,
    ),
    "`gpulin.accel`, a search that vectorizes once": (
        "make_pipeline(TfidfVectorizer(), GridSearchCV(LinearSVC(), {'C': Cs}))",
        True,
    ),
    "`gpulin.accel`, a search that vectorizes each fold": (
        "GridSearchCV(make_pipeline(TfidfVectorizer(), LinearSVC()), {'linearsvc__C': Cs})",
        True,
    ),
}


def run(options: Options) -> None:
    header = ["Script", "gpulin", "Its score", "scikit-learn", "Its score", "Speed-up"]
    with tempfile.TemporaryDirectory() as folder:
        print_table("Whole process", [*header, "gpulin's first run"], _rows(options, Path(folder)))


def _rows(options: Options, folder: Path) -> Iterator[list[str]]:
    wanted = [title for title in _ROWS if options.wants(title, "IMDB")]
    for part in ("train", "test") if wanted else ():
        texts, labels = sources.read(options.data, "IMDB", part)
        lines = (f"{label}\t{text}\n" for text, label in zip(texts, labels, strict=True))
        (folder / f"{part}.tsv").write_text("".join(lines), "utf-8", newline="\n")
        # pip does this at install, as for scikit-learn, but not for a checkout.
        compileall.compile_dir(Path(gpulin.__file__).parent, quiet=2)
    for position, title in enumerate(wanted):
        model, is_unedited = _ROWS[title]
        for name, start in (("theirs.py", _THEIRS), ("ours.py", _OURS)):
            (folder / name).write_text(f"{start}model = {model}{_END}")
        ours = ["-m", "gpulin.accel", folder / "theirs.py"] if is_unedited else [folder / "ours.py"]
        theirs, their_score = process_seconds(folder / "theirs.py", folder)
        # The first run finds the kernel cache empty.
        (first, score), *later = (
            process_seconds(*ours, folder, NUMBA_CACHE_DIR=str(folder / str(position)))
            for _ in range(1 + min(options.repeats, 3))
        )
        seconds = statistics.median(seconds for seconds, _ in later)
        cells = [duration(seconds), f"{float(score):.4f}", duration(theirs)]
        yield [title, *cells, f"{float(their_score):.4f}", ratio(theirs, seconds), duration(first)]
