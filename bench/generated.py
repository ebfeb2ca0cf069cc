"""Seeded, generated data, for measurements that need no files."""

from typing import Any

import numpy as np
import scipy.sparse


def zipf_text(rows: int, features: int, words: int, classes: int = 2) -> tuple[Any, np.ndarray]:
    """Unit-length tf-idf rows of about `words` entries, labelled by a noisy linear model."""
    generator = np.random.default_rng(0)
    truth = generator.standard_normal((features, classes), np.float32)
    rarity = np.log(np.arange(2, features + 2), dtype=np.float32)
    blocks = []
    for first in range(0, rows, 50_000):
        height, draws = min(50_000, rows - first), words * 3 // 2
        # A uniform exponent gives the rank r a probability in proportion to 1 / r.
        ranks = (features ** generator.random((height, draws), np.float32)).astype(np.int32) - 1
        ranks = np.sort(np.minimum(ranks, features - 1), axis=1).ravel()
        indptr = np.arange(height + 1, dtype=np.int32) * draws
        block = scipy.sparse.csr_matrix((rarity[ranks], ranks, indptr), (height, features))
        block.sum_duplicates()
        norms = np.sqrt(np.add.reduceat(block.data**2, block.indptr[:-1]))
        block.data /= np.repeat(norms, np.diff(block.indptr))
        blocks.append(block)
    X = scipy.sparse.vstack(blocks, format="csr")
    return X, (X @ truth + 0.3 * generator.standard_normal((rows, classes))).argmax(axis=1)


def tagged_text(rows: int, features: int, labels: int, words: int = 60) -> tuple[Any, Any]:
    """Unit-length tf-idf rows, and a sparse indicator matrix of about three tags a row.

    Words and tags both follow Zipf's law. A tag has 20 words of its own, which other rows use too,
    and a fifth of a row's words are those of its tags.
    """
    generator = np.random.default_rng(0)

    def zipf(count: int, *shape: int) -> np.ndarray:
        return ((count + 1) ** generator.random(shape)).astype(np.int32) - 1

    def counted(columns: np.ndarray, width: int) -> Any:
        indptr = np.arange(rows + 1) * columns.shape[1]
        parts = (np.ones(columns.size, np.float32), columns.flatten(), indptr)
        matrix = scipy.sparse.csr_matrix(parts, (rows, width))
        matrix.sum_duplicates()
        return matrix

    tags = generator.permutation(labels)[zipf(labels, rows, 3)]
    topics = generator.integers(features // 100, features, (labels, 20), np.int32)
    sources = tags[:, np.arange(words // 5) % 3]
    topical = topics[sources, zipf(20, *sources.shape)]
    X = counted(np.hstack([topical, zipf(features, rows, words - words // 5)]), features)
    rarity = 1 + np.log((1 + rows) / (1 + np.bincount(X.indices, minlength=features)))
    X.data *= rarity.astype(np.float32)[X.indices]
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    return X, counted(tags, labels).astype(bool)


def word_counts(rows: int, features: int, words: int, classes: int) -> tuple[Any, np.ndarray]:
    """Counts of Zipf-distributed words, in rows of uneven length. Some words lean to a class."""
    generator = np.random.default_rng(0)
    labels = generator.permutation(np.arange(rows) % classes)
    lengths = 1 + (words * generator.lognormal(-0.25, 0.7, rows)).astype(int)
    owners = np.repeat(np.arange(rows), lengths)
    ranks = (features ** generator.random(len(owners))).astype(int) - 1
    leaning = generator.random(len(owners)) < 0.15
    ranks[leaning] += (labels[owners] - ranks)[leaning] % classes
    columns = np.minimum(ranks, features - 1)
    X = scipy.sparse.csr_matrix((np.ones(len(owners)), (owners, columns)), (rows, features))
    return X, labels


def embeddings(rows: int, features: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors around overlapping class centres, with a shared mean and a falling spectrum."""
    generator = np.random.default_rng(0)
    labels = generator.permutation(np.arange(rows) % classes)
    centres = 0.3 * generator.standard_normal((classes, features), np.float32)
    centres += 0.5 * generator.standard_normal(features, np.float32)
    spectrum = np.arange(1, features + 1, dtype=np.float32) ** -0.5
    rotation = np.linalg.qr(generator.standard_normal((features, features), np.float32))[0]
    X = np.empty((rows, features), np.float32)
    for first in range(0, rows, 50_000):
        block = centres[labels[first : first + 50_000]]
        block += generator.standard_normal(block.shape, np.float32)
        block = (block * spectrum) @ rotation
        X[first : first + len(block)] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return X, labels


def nearly_separable(rows: int, features: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal rows, labelled by a linear model with a little noise."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((rows, features), np.float32)
    scores = X @ generator.standard_normal((features, classes)) / features**0.5
    return X, (scores + 0.1 * generator.standard_normal(scores.shape)).argmax(axis=1)


def tokens(count: int, tags: int) -> tuple[list[dict[str, Any]], np.ndarray]:
    """A tagger's features and tags. Words follow Zipf's law, and a tenth take a second tag."""
    generator, size = np.random.default_rng(0), 30_000
    lengths = generator.integers(2, 10, size)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    spelling = ["".join(generator.choice(letters, length)) for length in lengths]
    usual, second = ((tags + 1) ** generator.random((2, size))).astype(int) - 1
    ranks = (size ** generator.random(count + 2)).astype(int) - 1
    y = np.where(generator.random(count + 2) < 0.1, second[ranks], usual[ranks])
    words = [spelling[rank] for rank in ranks]
    features = [
        {
            "word": word,
            "prefix": word[0],
            "suffix": word[-3:],
            "ending": word[-2:],
            "before": before,
            "after": after,
            "tag before": f"T{tag}",
            "is short": len(word) < 4,
        }
        for before, word, after, tag in zip(words, words[1:], words[2:], y, strict=False)
    ]
    return features, y[1:-1]
