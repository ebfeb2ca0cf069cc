"""`gpulin demo`: the whole job, offline."""

import time
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gpulin
from gpulin.text import TfidfVectorizer, top_features

_PRAISE = ["brilliant", "moving", "funny", "gripping", "warm", "clever", "superb", "fresh"]
_BLAME = ["dull", "clumsy", "tedious", "shallow", "noisy", "stale", "awful", "confused"]


def run(device: str = "auto") -> None:
    X, y = load_digits(return_X_y=True)
    print(f"Handwritten digits, bundled with scikit-learn: {len(y):,} images, 10 classes")
    _compare_models(device, *train_test_split(X / 16, y, random_state=0))

    reviews, labels = _generate_reviews(4000)
    print(f"\nGenerated reviews (not real text): {len(labels):,} documents, 2 classes")
    train, test, train_y, test_y = train_test_split(reviews, labels, random_state=0)
    vectorizer = TfidfVectorizer()
    train_X = vectorizer.fit_transform(train)
    model = _compare_models(device, train_X, vectorizer.transform(test), train_y, test_y)

    print()
    for review in ("a warm and clever film", "tedious plot and stale jokes"):
        row = vectorizer.transform([review])
        print(f"  {review!r}: {model.predict(row)[0]} ({model.predict_proba(row).max():.0%})")
    names = vectorizer.get_feature_names_out()
    for label, words in top_features(model, 5, feature_names=names).items():
        print(f"  Strongest words for {label}: {', '.join(word for word, _ in words)}")
    print("\nOn a new machine, the times include compiling kernels, which happens once.")


def _compare_models(device: str, X: Any, test_X: Any, y: Any, test_y: Any) -> Any:
    """Print a line for each model, and return the last one."""
    models = [
        gpulin.Perceptron(average=True, device=device),
        gpulin.SGDClassifier(random_state=0, device=device),
        gpulin.LinearSVC(device=device),
        gpulin.LogisticRegression(device=device),
    ]
    for model in models:
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        line = f"  {type(model).__name__:20}test accuracy {model.score(test_X, test_y):.3f}"
        line += f"  {seconds:6.2f} s on {model.device_}"
        if hasattr(model, "optimality_gap_"):
            line += f"  duality gap {model.optimality_gap_:.0e}"
        print(line, flush=True)
    return model


def _generate_reviews(count: int) -> tuple[list[str], list[str]]:
    """Filler words with Zipf frequencies, and a few opinions that mostly match the label."""
    generator = np.random.default_rng(0)
    reviews, labels = [], []
    for liked in generator.random(count) < 0.5:
        words = [f"word{rank}" for rank in generator.zipf(1.2, 40) % 5000]
        for agrees in generator.random(7) < 0.8:
            words.append(str(generator.choice(_PRAISE if liked == agrees else _BLAME)))
        reviews.append(" ".join(words))
        labels.append("positive" if liked else "negative")
    return reviews, labels
