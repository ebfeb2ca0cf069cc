"""gpulin's vectorizers beside scikit-learn's, on IMDB, and `all_scripts` on Thai too."""

import compileall
import functools
import lzma
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from sklearn import svm
from sklearn.feature_extraction import text as sklearn_text
from sklearn.pipeline import make_pipeline

import gpulin
from bench.data import read_table
from bench.options import Options
from bench.report import duration, print_table, ratio
from bench.timing import medians

_LIBRARIES = {"gpulin": gpulin.text, "scikit-learn": sklearn_text}
# Title, class and arguments.
_ROWS: list[tuple[str, str, dict[str, Any]]] = [
    ("Word counts", "CountVectorizer", {}),
    ("Word tf-idf", "TfidfVectorizer", {}),
    ("Tf-idf with bigrams", "TfidfVectorizer", {"ngram_range": (1, 2)}),
    ("Hashed words", "HashingVectorizer", {}),
    ("`char_wb` (2, 4)", "TfidfVectorizer", {"analyzer": "char_wb", "ngram_range": (2, 4)}),
]
_PROCESS_ROWS: dict[str, dict[str, Any]] = {
    "Word tf-idf": {},
    "Bigrams, as `gpulin train`": {"ngram_range": (1, 2), "min_df": 2, "sublinear_tf": True},
}
_SCRIPT_ROWS: dict[str, dict[str, Any]] = {
    "Words": {"ngram_range": (1, 2)},
    "Words, `all_scripts`": {"ngram_range": (1, 2), "all_scripts": True},
    "`char_wb` (2, 5)": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}
_SCRIPT = """
import sys
from {text} import TfidfVectorizer
from {models} import LinearSVC

def read(part):
    with open(f"{{sys.argv[1]}}/{{part}}.tsv", encoding="utf-8", newline="\\n") as file:
        rows = [line.split("\\t") for line in file][1:]
    return [row[1] for row in rows], [row[0] for row in rows]

(reviews, labels), (test_reviews, test_labels) = read("train"), read("test")
vectorizer = TfidfVectorizer(**{arguments})
model = LinearSVC().fit(vectorizer.fit_transform(reviews), labels)
print(model.score(vectorizer.transform(test_reviews), test_labels))
"""
# Linux only. `getrusage` would count the parent's peak too.
_STATUS = Path("/proc/self/status")
_MESSAGE = "A warm and funny film, though the ending is far too long."


def run(options: Options) -> None:
    if options.data is None:
        return
    reviews, labels = read_table(options.data / "imdb-train.tsv.xz")
    test = read_table(options.data / "imdb-test.tsv.xz")[0]
    header = ["Features", "Call", "gpulin", "scikit-learn", "Speed-up"]
    print_table("Text to features", header, _speed_rows(options, reviews, labels, test))
    header = ["Data", "Features", "`fit_transform`", "Terms", "Accuracy"]
    print_table("Every script, as `gpulin train`", header, _script_rows(options, options.data))
    header = ["Features", "gpulin", "scikit-learn", "Time, 10x text"]
    print_table(
        "Peak memory of `fit_transform`, and growth", header, _growth_rows(options, reviews)
    )
    header = ["Features", "scikit-learn", "gpulin", "Speed-up", "Empty cache", "Speed-up"]
    print_table("Whole process, IMDB files to test accuracy", header, _process_rows(options))


def _speed_rows(
    options: Options, reviews: list[str], labels: list[str], test: list[str]
) -> Iterator[list[str]]:
    def cells(calls: list[Any], inner: int = 1) -> list[str]:
        ours, theirs = medians(calls, min(options.repeats, 3), inner)
        return [duration(ours), duration(theirs), ratio(theirs, ours)]

    for title, name, arguments in _ROWS:
        if options.wants(title, "IMDB"):
            pair = [getattr(library, name)(**arguments) for library in _LIBRARIES.values()]
            for method, documents in (("fit_transform", reviews), ("transform", test)):
                if method == "transform" or name != "HashingVectorizer":
                    calls = [functools.partial(getattr(x, method), documents) for x in pair]
                    yield [title, f"`{method}`", *cells(calls)]
    if options.wants(title := "One short message", "IMDB"):
        pipelines = (
            make_pipeline(gpulin.text.TfidfVectorizer(), gpulin.LinearSVC(device="cpu")),
            make_pipeline(sklearn_text.TfidfVectorizer(), svm.LinearSVC()),
        )
        calls = [functools.partial(x.fit(reviews, labels).predict, [_MESSAGE]) for x in pipelines]
        yield [title, "a pipeline's `predict`", *cells(calls, inner=1000)]


def _script_rows(options: Options, folder: Path) -> Iterator[list[str]]:
    for name in ("IMDB", "Wisesight"):
        if not options.wants("Every script", name):
            continue
        (texts, labels), test = (
            read_table(folder / f"{name.lower()}-{part}.tsv.xz") for part in ("train", "test")
        )
        vectorizers = [
            gpulin.text.TfidfVectorizer(**arguments, min_df=2, sublinear_tf=True)
            for arguments in _SCRIPT_ROWS.values()
        ]
        calls: list[Any] = [functools.partial(x.fit_transform, texts) for x in vectorizers]
        times = medians(calls, min(options.repeats, 3))
        for title, vectorizer, seconds in zip(_SCRIPT_ROWS, vectorizers, times, strict=True):
            model = make_pipeline(vectorizer, gpulin.LinearSVC(device="cpu")).fit(texts, labels)
            terms, accuracy = model[-1].n_features_in_, model.score(*test)
            yield [name, title, duration(seconds), f"{terms:,}", f"{accuracy:.4f}"]


def _growth_rows(options: Options, reviews: list[str]) -> Iterator[list[str]]:
    for title, name, arguments in _ROWS:
        if options.wants(title, "IMDB"):
            peaks = [] if _STATUS.exists() else ["not measured"] * 2
            for library in _LIBRARIES if _STATUS.exists() else ():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    peak = pool.submit(_added_peak, options.data, library, name, arguments).result()
                peaks.append(f"{peak / 1e6:,.0f} MB")
            fit = getattr(gpulin.text, name)(**arguments).fit_transform
            calls = [functools.partial(fit, part) for part in (reviews[::10], reviews)]
            small, large = medians(calls, options.repeats)
            yield [title, *peaks, ratio(large, small)]


def _process_rows(options: Options) -> Iterator[list[str]]:
    for title, arguments in _PROCESS_ROWS.items():
        if options.wants(f"Whole process, {title}", "IMDB"):
            # pip does this at install, as for scikit-learn, but not for a checkout.
            compileall.compile_dir(Path(gpulin.__file__).parent, quiet=2)
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                for part in ("train", "test"):
                    packed = (options.data / f"imdb-{part}.tsv.xz").read_bytes()
                    (folder / f"{part}.tsv").write_bytes(lzma.decompress(packed))
                run = functools.partial(_time_script, folder, arguments)
                cold, theirs = run("gpulin"), run("scikit-learn")
                warm = statistics.median(run("gpulin") for _ in range(min(options.repeats, 3)))
            ours = (cell for x in (warm, cold) for cell in (duration(x), ratio(theirs, x)))
            yield [title, duration(theirs), *ours]


def _time_script(folder: Path, arguments: dict[str, Any], library: str) -> float:
    """Kernels are cached in `folder`, so the first run there compiles them."""
    text, models = _LIBRARIES[library].__name__, "gpulin" if library == "gpulin" else "sklearn.svm"
    script = _SCRIPT.format(text=text, models=models, arguments=arguments)
    environment, start = os.environ | {"NUMBA_CACHE_DIR": str(folder)}, time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", script, folder], env=environment)
    seconds = time.perf_counter() - start
    if float(printed) < 0.87:
        raise RuntimeError(f"{library} scored only {float(printed)}.")
    return seconds


def _added_peak(folder: Path, library: str, name: str, arguments: dict[str, Any]) -> int:
    """Bytes by which a fit raises a new process's resident peak, once its code is loaded."""
    reviews = read_table(folder / "imdb-train.tsv.xz")[0]
    vectorizer = getattr(_LIBRARIES[library], name)(**arguments)
    vectorizer.fit_transform(reviews[:200])
    before = _resident_peak()
    vectorizer.fit_transform(reviews)
    return _resident_peak() - before


def _resident_peak() -> int:
    return 1024 * int(_STATUS.read_text().partition("VmHWM:")[2].split()[0])
