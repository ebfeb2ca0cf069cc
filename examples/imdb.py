"""Train sentiment classifiers on IMDB's 25,000 training reviews, and score them on the test set.

    python examples/imdb.py DIR

DIR is the `aclImdb` folder of the Large Movie Review Dataset (Maas et al., ACL 2011), from
https://ai.stanford.edu/~amaas/data/sentiment/, or holds `imdb-train.tsv.xz` and
`imdb-test.tsv.xz`: a header, then a label and a review on each line, separated by a tab
and never quoted.
"""

import argparse
import lzma
import sys
import time
from pathlib import Path

import gpulin
from gpulin.text import TfidfVectorizer, top_features


def read_columns(table: Path, names: list[str]) -> list[list[str]]:
    """The first columns of a compressed, tab-separated table."""
    try:
        with lzma.open(table, "rt", encoding="utf-8-sig") as file:
            rows = [line.rstrip("\n").split("\t") for line in file if line.strip()]
    except (OSError, EOFError, UnicodeDecodeError, lzma.LZMAError) as error:
        sys.exit(f"Cannot read {table} as compressed UTF-8 text: {error}")
    if len(rows) < 2 or [name.strip().lower() for name in rows[0][: len(names)]] != names:
        sys.exit(f"{table} must have the header {'<TAB>'.join(names)}, and then the rows.")
    if any(len(row) != len(rows[0]) for row in rows):
        sys.exit(f"{table} has a line whose number of tabs differs from the header's.")
    return [[row[column] for row in rows[1:]] for column in range(len(names))]


def read_reviews(folder: Path, part: str) -> tuple[list[str], list[str]]:
    table = folder / f"imdb-{part}.tsv.xz"
    if table.exists():
        labels, reviews = read_columns(table, ["label", "text"])
        return reviews, labels
    files = [
        path for label in ("neg", "pos") for path in sorted(folder.glob(f"{part}/{label}/*.txt"))
    ]
    if not files:
        sys.exit(f"{folder} holds neither {table.name} nor {part}/neg and {part}/pos.")
    try:
        return [path.read_text("utf-8") for path in files], [path.parent.name for path in files]
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"Cannot read the reviews in {folder} as UTF-8 text: {error}")


def parse_options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--device", default="auto")
    return parser.parse_args()


def main() -> None:
    options = parse_options(__doc__)
    reviews, labels = read_reviews(options.folder, "train")
    test_reviews, test_labels = read_reviews(options.folder, "test")

    vectorizer = TfidfVectorizer()
    X, test_X = vectorizer.fit_transform(reviews), vectorizer.transform(test_reviews)
    print(f"{X.shape[0]:,} training reviews, {X.shape[1]:,} words")

    models = {
        "LinearSVC(C=0.1)": gpulin.LinearSVC(C=0.1),
        "LogisticRegression()": gpulin.LogisticRegression(),
        "SGDClassifier()": gpulin.SGDClassifier(random_state=0),
        "Perceptron(average=True)": gpulin.Perceptron(average=True),
    }
    for name, model in models.items():
        start = time.perf_counter()
        model.set_params(device=options.device).fit(X, labels)
        seconds = time.perf_counter() - start
        accuracy = model.score(test_X, test_labels)
        print(f"{name:26}test accuracy {accuracy:.4f}  {seconds:5.2f} s on {model.device_}")

    names = vectorizer.get_feature_names_out()
    for label, words in top_features(models["LinearSVC(C=0.1)"], feature_names=names).items():
        print(f"{label}: {', '.join(word for word, _ in words)}")


if __name__ == "__main__":
    main()
