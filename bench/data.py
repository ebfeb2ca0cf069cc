"""The data sets as matrices, by the names that rows of the tables give them."""

import functools
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

from bench import generated, sources
from bench.sources import read_table as read_table

# The others are tf-idf of words.
_VECTORIZERS = {
    "IMDB counts": CountVectorizer,
    "IMDB bigrams": functools.partial(
        TfidfVectorizer, ngram_range=(1, 2), min_df=2, sublinear_tf=True
    ),
    "2,000 IMDB counts": CountVectorizer,
    "2,000 IMDB bigrams": functools.partial(TfidfVectorizer, ngram_range=(1, 2)),
}
# How many documents to take, and of how many of the commonest classes.
SAMPLES = {
    "500 SMS": (500, 2),
    "5,000 SMS": (5000, 2),
    "1,000 cooking questions": (1000, 80),
    "10,000 GoEmotions in 6 classes": (10_000, 6),
    "10,000 GoEmotions in 28 classes": (10_000, 28),
    "2,000 IMDB counts": (2000, 2),
    "2,000 IMDB bigrams": (2000, 2),
}
# The function, the number of training rows, and its other arguments.
_GENERATED: dict[str, tuple[Any, int, tuple[int, ...]]] = {
    "Generated text": (generated.zipf_text, 50_000, (50_000, 60)),
    "A million generated texts": (generated.zipf_text, 1_000_000, (100_000, 40)),
    "A million generated vectors": (generated.embeddings, 1_000_000, (128, 2)),
    "Generated embeddings in 30 classes": (generated.embeddings, 10_000, (256, 30)),
    "Generated embeddings in 150 classes": (generated.embeddings, 15_000, (384, 150)),
    "Generated embeddings in 1,000 classes": (generated.embeddings, 50_000, (512, 1000)),
    "Wide normal rows in 5 classes": (generated.nearly_separable, 5000, (1024, 5)),
}
_TEST_ROWS = 10_000


class Dataset(NamedTuple):
    X: Any
    y: np.ndarray
    test_X: Any = None
    test_y: Any = None


@functools.lru_cache(8)
def load(folder: Path, name: str) -> Dataset:
    if name.endswith(", standardised"):
        X, y, test_X, test_y = load(folder, name.removesuffix(", standardised"))
        scaler = StandardScaler()
        return Dataset(scaler.fit_transform(X), y, scaler.transform(test_X), test_y)
    if name in _GENERATED:
        make, rows, arguments = _GENERATED[name]
        X, y = make(rows + _TEST_ROWS, *arguments)
        return Dataset(X[:rows], y[:rows], X[rows:], y[rows:])
    source = sources.source_of(name) or name
    X, y = sources.read(folder, source)
    if name in SAMPLES:
        return _sample(X, y, name)
    if not isinstance(X, list | np.ndarray):
        return Dataset(X, y)
    test_X, test_y = sources.read(folder, source, "test")
    if isinstance(X, np.ndarray):
        largest = np.float32(255 if X.dtype == np.uint8 else 1)
        return Dataset(X / largest, y, test_X / largest, test_y)
    vectorizer = _VECTORIZERS.get(name, TfidfVectorizer)()
    X, test_X = vectorizer.fit_transform(X), vectorizer.transform(test_X)
    if source not in ("Reuters", "cooking"):
        return Dataset(X, np.array(y), test_X, np.array(test_y))
    binarizer = MultiLabelBinarizer()
    indicator = binarizer.fit_transform(labels.split() for labels in y)
    known = set(binarizer.classes_)
    test_y = binarizer.transform(known.intersection(labels.split()) for labels in test_y)
    return Dataset(X, indicator, test_X, test_y)


def _sample(texts: list[str], labels: list[str], name: str) -> Dataset:
    """The first documents of the commonest classes, each under its first label."""
    (rows, classes), firsts = SAMPLES[name], np.array([x.split()[0] for x in labels])
    kept = np.flatnonzero(np.isin(firsts, list(dict(Counter(firsts).most_common(classes)))))[:rows]
    X = _VECTORIZERS.get(name, TfidfVectorizer)().fit_transform(texts[row] for row in kept)
    return Dataset(X, firsts[kept])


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
