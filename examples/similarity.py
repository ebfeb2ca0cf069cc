"""Score the similarity of two sentences by ridge regression, on the STS Benchmark.

    python examples/similarity.py DIR

DIR holds `stsb-train.tsv.xz`, `stsb-dev.tsv.xz` and `stsb-test.tsv.xz` (Cer et al., SemEval 2017):
UTF-8, tab-separated and never quoted, with the columns `label` (0 to 5), `text` and `text2`.
"""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from imdb import parse_options, read_columns

import gpulin
from gpulin.text import TfidfVectorizer


def read_pairs(folder: Path, part: str) -> tuple[list[str], list[str], np.ndarray]:
    table = folder / f"stsb-{part}.tsv.xz"
    labels, first, second = read_columns(table, ["label", "text", "text2"])
    try:
        return first, second, np.array(labels, float)
    except ValueError as error:
        raise SystemExit(f"{table} has a label that is not a number: {error}") from None


def pair_features(vectorizer: TfidfVectorizer, first: list[str], second: list[str]) -> Any:
    """The absolute difference, the product and the cosine of two sentences' vectors."""
    left, right = vectorizer.transform(first), vectorizer.transform(second)
    product = left.multiply(right)
    return scipy.sparse.hstack([abs(left - right), product, product.sum(axis=1)], format="csr")


def main() -> None:
    options = parse_options(__doc__)
    parts = [read_pairs(options.folder, part) for part in ("train", "dev", "test")]
    vectorizer = TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True)
    vectorizer.fit(parts[0][0] + parts[0][1])
    train, dev, test = ((pair_features(vectorizer, *part[:2]), part[2]) for part in parts)
    model = gpulin.RidgeCV([0.3, 1, 3, 10, 30], cv=dev, device=options.device).fit(*train)
    correlation = np.corrcoef(model.predict(test[0]), test[1])[0, 1]
    print(
        f"alpha {model.alpha_:g}, chosen on the development set; test Pearson r {correlation:.4f}"
    )


if __name__ == "__main__":
    main()
