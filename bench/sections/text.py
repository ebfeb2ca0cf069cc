"""gpulin's vectorizers beside scikit-learn's, on IMDB, and `all_scripts` on Thai too."""

import functools
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from sklearn.feature_extraction import text as sklearn_text
from sklearn.pipeline import make_pipeline

import gpulin
from bench import sources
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
_SCRIPT_ROWS: dict[str, dict[str, Any]] = {
    "Words": {"ngram_range": (1, 2)},
    "Words, `all_scripts=False`": {"ngram_range": (1, 2), "all_scripts": False},
    "`char_wb` (2, 5)": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}
# Linux only. `getrusage` would count the parent's peak too.
_STATUS = Path("/proc/self/status")


def run(options: Options) -> None:
    header = ["Features", "gpulin", "scikit-learn", "Speed-up"]
    print_table("Text to features", header, _speed_rows(options))
    header = ["Data", "Features", "`fit_transform`", "Terms", "Accuracy"]
    print_table("Every script, as `gpulin train`", header, _script_rows(options, options.data))
    header = ["Features", "gpulin", "scikit-learn", "Time, 10x text"]
    print_table("Peak memory of `fit_transform`, and growth", header, _growth_rows(options))


def _speed_rows(options: Options) -> Iterator[list[str]]:
    for features, name, arguments in _ROWS:
        if options.wants(f"Speed: {features}", "IMDB"):
            pair = [getattr(library, name)(**arguments) for library in _LIBRARIES.values()]
            for method, part in (("fit_transform", "train"), ("transform", "test")):
                if method == "transform" or name != "HashingVectorizer":
                    documents = sources.read(options.data, "IMDB", part)[0]
                    calls = [functools.partial(getattr(x, method), documents) for x in pair]
                    ours, theirs = medians(calls, min(options.repeats, 3))
                    times = [duration(ours), duration(theirs), ratio(theirs, ours)]
                    yield [f"{features}, `{method}`", *times]


def _script_rows(options: Options, folder: Path) -> Iterator[list[str]]:
    for name in ("IMDB", "Wisesight"):
        if not options.wants("Every script", name):
            continue
        (texts, labels), test = (sources.read(folder, name, part) for part in ("train", "test"))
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


def _growth_rows(options: Options) -> Iterator[list[str]]:
    for title, name, arguments in _ROWS:
        if options.wants(f"Memory: {title}", "IMDB"):
            reviews = sources.read(options.data, "IMDB")[0]
            peaks = [] if _STATUS.exists() else ["not measured"] * 2
            for library in _LIBRARIES if _STATUS.exists() else ():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    peak = pool.submit(_added_peak, options.data, library, name, arguments).result()
                peaks.append(f"{peak / 1e6:,.0f} MB")
            fit = getattr(gpulin.text, name)(**arguments).fit_transform
            calls = [functools.partial(fit, part) for part in (reviews[::10], reviews)]
            small, large = medians(calls, options.repeats)
            yield [title, *peaks, ratio(large, small)]


def _added_peak(folder: Path, library: str, name: str, arguments: dict[str, Any]) -> int:
    """Bytes by which a fit raises a new process's resident peak, once its code is loaded."""
    reviews = sources.read(folder, "IMDB")[0]
    vectorizer = getattr(_LIBRARIES[library], name)(**arguments)
    vectorizer.fit_transform(reviews[:200])
    before = _resident_peak()
    vectorizer.fit_transform(reviews)
    return _resident_peak() - before


def _resident_peak() -> int:
    return 1024 * int(_STATUS.read_text().partition("VmHWM:")[2].split()[0])
