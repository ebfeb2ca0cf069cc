"""The public data sets, read from a folder laid out as docs/performance.md describes."""

import csv
import functools
import lzma
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer

from bench import generated

_TEXT = {
    "IMDB counts": ("imdb", CountVectorizer),
    "IMDB tf-idf": ("imdb", TfidfVectorizer),
    "IMDB bigrams": (
        "imdb",
        functools.partial(TfidfVectorizer, ngram_range=(1, 2), min_df=2, sublinear_tf=True),
    ),
    "20 Newsgroups": ("20news", TfidfVectorizer),
    "Reuters": ("reuters", TfidfVectorizer),
}
# A source of documents, how many to take, and their features.
SAMPLES = {
    "500 SMS": ("sms", 500, TfidfVectorizer),
    "3,500 SMS": ("sms", 3500, TfidfVectorizer),
    "1,000 cooking questions": ("cooking", 1000, TfidfVectorizer),
    "10,000 GoEmotions": ("goemotions", 10_000, TfidfVectorizer),
    "2,000 IMDB counts": ("imdb", 2000, CountVectorizer),
    "2,000 IMDB bigrams": ("imdb", 2000, functools.partial(TfidfVectorizer, ngram_range=(1, 2))),
}
_MAX_SAMPLE_CLASSES = 80
GENERATED = "Generated embeddings"


class Dataset(NamedTuple):
    X: Any
    y: np.ndarray
    test_X: Any = None
    test_y: Any = None


@functools.cache
def load(folder: Path, name: str) -> Dataset:
    if name == GENERATED:
        return Dataset(*generated.embeddings(50_000, 512, 1_000))
    if name in _TEXT:
        return _load_text(folder, name)
    if name in SAMPLES:
        return _load_sample(folder, *SAMPLES[name])
    if name == "Fashion-MNIST":
        first, second, test = (
            np.load(folder / f"fashion-mnist-{part}.npz") for part in ("train-1", "train-2", "test")
        )
        X, y = (np.concatenate([first[key], second[key]]) for key in "Xy")
        return Dataset(X / np.float32(255), y, test["X"] / np.float32(255), test["y"])
    with lzma.open(folder / f"{name}.xz") as file:
        X, y = load_svmlight_file(file)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return Dataset(X, y)


def _load_text(folder: Path, name: str) -> Dataset:
    stem, make_vectorizer = _TEXT[name]
    (texts, y), (test_texts, test_y) = (
        read_table(folder / f"{stem}-{part}.tsv.xz") for part in ("train", "test")
    )
    vectorizer = make_vectorizer()
    X, test_X = vectorizer.fit_transform(texts), vectorizer.transform(test_texts)
    if stem != "reuters":
        return Dataset(X, np.array(y), test_X, np.array(test_y))
    binarizer = MultiLabelBinarizer()
    indicator = binarizer.fit_transform(labels.split() for labels in y)
    return Dataset(X, indicator, test_X, binarizer.transform(labels.split() for labels in test_y))


def load_tagged(folder: Path, name: str) -> Dataset:
    """The tf-idf of "cooking" or "Reuters" in float32, with sparse indicator matrices."""
    (texts, tags), (test_texts, test_tags) = (_tagged(folder, name, x) for x in ("train", "test"))
    vectorizer = TfidfVectorizer(dtype=np.float32)
    binarizer = MultiLabelBinarizer(sparse_output=True).fit(tags)
    X, test_X = vectorizer.fit_transform(texts), vectorizer.transform(test_texts)
    known = set(binarizer.classes_)
    test_y = binarizer.transform([known.intersection(x) for x in test_tags])
    return Dataset(X.sorted_indices(), binarizer.transform(tags), test_X, test_y)


def _tagged(folder: Path, name: str, part: str) -> tuple[list[str], list[list[str]]]:
    if name == "Reuters":
        texts, tags = read_table(folder / f"reuters-{part}.tsv.xz")
        return texts, [x.split() for x in tags]
    with lzma.open(folder / f"cooking-{part}.txt.xz", "rt", encoding="utf-8") as file:
        rows = [line.split() for line in file]
    texts = [" ".join(x for x in row if not x.startswith("__label__")) for row in rows]
    return texts, [[x for x in row if x.startswith("__label__")] for row in rows]


def _load_sample(folder: Path, source: str, rows: int, make_vectorizer: Any) -> Dataset:
    """The first documents of the commonest classes, each under its first label."""
    pairs = _documents(folder, source)
    common = dict(Counter(label for _, label in pairs).most_common(_MAX_SAMPLE_CLASSES))
    texts, y = zip(*[pair for pair in pairs if pair[1] in common][:rows], strict=True)
    return Dataset(make_vectorizer().fit_transform(texts), np.array(y))


def _documents(folder: Path, source: str) -> list[tuple[str, str]]:
    if source == "sms":
        with open(folder / "sms-spam.csv", encoding="latin-1", newline="") as file:
            return [(row[1], row[0]) for row in csv.reader(file)][1:]
    if source == "cooking":
        with lzma.open(folder / "cooking-train.txt.xz", "rt", encoding="utf-8") as file:
            return [
                (line.split("__label__")[-1].split(" ", 1)[1], line.split()[0]) for line in file
            ]
    if source == "goemotions":
        with lzma.open(folder / "goemotions-train.tsv.xz", "rt", encoding="utf-8") as file:
            return [(row[0], row[1].split(",")[0]) for row in csv.reader(file, delimiter="\t")]
    return list(zip(*read_table(folder / f"{source}-train.tsv.xz"), strict=True))


def read_table(path: Path) -> tuple[list[str], list[str]]:
    with lzma.open(path, "rt", encoding="utf-8", newline="\n") as file:
        rows = [line.rstrip("\n").split("\t") for line in file][1:]
    return [row[1] for row in rows], [row[0] for row in rows]


def as_float(X: Any, dtype: Any) -> Any:
    """A copy in the given float type. Sparse rows are sorted, as some peers require."""
    X = X.astype(dtype)
    if not isinstance(X, np.ndarray):
        X.sort_indices()
    return X


def size_in_bytes(X: Any) -> int:
    if isinstance(X, np.ndarray):
        return X.nbytes
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
