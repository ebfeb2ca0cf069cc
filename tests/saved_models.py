"""One of every kind of model. `python -m tests.saved_models` adds new ones' files to `models/`.

Files that are there already are never rewritten: they stand for what a release saved.
"""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import RepeatedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, StandardScaler

import gpulin
from gpulin import text
from gpulin._storage.migrations import FORMAT_VERSION

FOLDER = Path(__file__).parent / "models"
NUMBERS = (np.arange(48.0).reshape(12, 4) ** 2 % 7) + 3 * np.eye(4)[np.arange(12) % 3]
TEXTS = ["good fun café", "bad dull plot", "so so 漢字"] * 3 + ["fun plot", "dull", "so \0"]
SCRIPTS = [
    "किताब अच्छी है 这家店很好吃 cafe\u0301",
    "كِتَابٌ می\u200cروم ไม่อร่อยเลย new iPhone",
    "맛있어요 ケーキ。ល្អណាស់ ကောင်း ཡག་པོ",
] * 4
DICTS = [{"word": document.split()[0], "length": len(document)} for document in TEXTS]
TABLE = {
    "price": [f"{4**row},5 €" if row != 4 else "n/a" for row in range(12)],
    "count": NUMBERS[:, 0],
    "city": ["Zürich", "ZÜRICH ", "Oslo", None] * 3,
    "seen": [f"{10 + row}/0{1 + row % 3}/2024 {row}:30" for row in range(12)],
    "notes": [f"it was all {document}" for document in TEXTS[:-1]] + [""],
}
CLASSES = np.array(["pos", "neg", "mid"] * 4)
LABELS = np.column_stack([CLASSES != "neg", CLASSES == "mid", CLASSES == "neg"]).astype(int)
TWO = np.where(CLASSES == "pos", 40, -7)


def unfitted():
    """By name: a model, its input and its targets."""
    svm, words = gpulin.LinearSVC, partial(text.TfidfVectorizer, all_scripts=False)
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    on_numbers = {
        "svm": (svm("l1", class_weight={40: 2.0}), TWO),
        "svm_labels": (svm(loss="hinge", warm_start=True), LABELS),
        "logistic": (gpulin.LogisticRegression(l1_ratio=0.5), CLASSES),
        "logistic_labels": (gpulin.LogisticRegression(), LABELS),
        "perceptron": (gpulin.Perceptron(average=True, batch_size=2), CLASSES),
        "sgd": (gpulin.SGDClassifier("log_loss", random_state=np.random.RandomState(0)), CLASSES),
        "multinomial": (gpulin.MultinomialNB(alpha=np.arange(1.0, 5)), CLASSES.astype(object)),
        "bernoulli": (gpulin.BernoulliNB(binarize=2.5), LABELS),
        "nbsvm": (gpulin.NBSVM(), TWO > 0),
        "ridge": (gpulin.Ridge(), NUMBERS[:, 0] / 3),
        "ridge_classifier": (gpulin.RidgeClassifier(), TWO),
        "svm_search": (gpulin.LinearSVCCV([0.1, 1], cv=folds), CLASSES),
        "logistic_search": (gpulin.LogisticRegressionCV([0.1, 1], cv=(NUMBERS, TWO)), TWO),
        "ridge_search": (
            gpulin.RidgeCV([1, 9], cv=RepeatedKFold(n_splits=2, random_state=0)),
            LABELS,
        ),
        "complement": (gpulin.ComplementNB(norm=True), CLASSES),
        "crammer_singer": (svm(multi_class="crammer_singer"), CLASSES),
        "lasso": (gpulin.Lasso(0.01, positive=True), NUMBERS[:, 0] / 3),
        "elastic_net": (gpulin.ElasticNet(0.01), LABELS),
        "svr": (gpulin.LinearSVR(epsilon=0.1), NUMBERS[:, 0] / 3),
        "sgd_regressor": (gpulin.SGDRegressor("huber", random_state=0), NUMBERS[:, 0] / 3),
        "ridge_classifier_search": (gpulin.RidgeClassifierCV([1, 9]), CLASSES),
        "threshold": (gpulin.ThresholdClassifier(gpulin.BernoulliNB(binarize=3), cv=2), TWO),
        **{
            method: (CalibratedClassifierCV(svm(), method=method, cv=2), CLASSES)
            for method in ("temperature", "sigmoid", "isotonic")
        },
        "frozen": (
            CalibratedClassifierCV(FrozenEstimator(svm().fit(NUMBERS, TWO)), cv=2),
            TWO,
        ),
        "positive": (
            gpulin.ThresholdClassifier(
                gpulin.MultinomialNB(), pos_label=-7, response_method="predict_proba", cv=2
            ),
            TWO,
        ),
        "abstaining": (
            gpulin.ThresholdClassifier(
                svm(), min_precision=0.6, confidence=0.6, fallback="?", cv=2
            ),
            CLASSES,
        ),
        "tagger": (gpulin.ThresholdClassifier(svm(prune=0.1), average="micro", cv=2), LABELS),
        "scaled": (make_pipeline(StandardScaler(), MaxAbsScaler(), Normalizer(), svm()), CLASSES),
    }
    on_text = {
        "tfidf": [words(analyzer="char", ngram_range=(1, 4), sublinear_tf=True), svm()],
        "counts": [
            text.CountVectorizer(stop_words=["so", "漢字"], dtype=np.int64),
            gpulin.MultinomialNB(),
        ],
        "hashed": [text.HashingVectorizer(n_features=32), TfidfTransformer(), svm()],
        "sampled": [words(use_idf=False), text.FeatureSampler(0.8), "passthrough", svm()],
        "crossed": [words(), text.FeatureCrosser(), text.FeatureCrosser(9, hashed=True), svm()],
    }
    return {
        **{name: (model, NUMBERS, y) for name, (model, y) in on_numbers.items()},
        **{name: (make_pipeline(*steps), TEXTS, CLASSES) for name, steps in on_text.items()},
        "scripts": (
            make_pipeline(words(all_scripts=True, ngram_range=(1, 2)), svm()),
            SCRIPTS,
            CLASSES,
        ),
        "wide": (make_pipeline(text.HashingVectorizer(n_features=2**23), svm()), TEXTS, TWO),
        "table": (make_pipeline(gpulin.TableVectorizer(), svm()), TABLE, CLASSES),
        "hashed_dicts": (make_pipeline(text.FeatureHasher(32), svm()), DICTS, CLASSES),
        "dicts": (make_pipeline(text.DictVectorizer(), svm()), DICTS, CLASSES),
    }


def with_defaults():
    """As `unfitted`, for the classes whose defaults or saved state changed with format 3."""
    years = NUMBERS + np.array([2000, 0, 0, 0])
    on_years = {
        "svm": (gpulin.LinearSVC(), TWO),
        "svr": (gpulin.LinearSVR(), NUMBERS[:, 1] + 1000),
        "nbsvm": (gpulin.NBSVM(), TWO),
        "logistic": (gpulin.LogisticRegression(solver="liblinear"), TWO),
    }
    on_numbers = {
        "perceptron": (gpulin.Perceptron(), CLASSES),
        "sgd": (gpulin.SGDClassifier(), CLASSES),
        "sgd_regressor": (gpulin.SGDRegressor(), NUMBERS[:, 0] / 3),
        "svm_search": (gpulin.LinearSVCCV(cv=2), -TWO),
        "logistic_search": (gpulin.LogisticRegressionCV(cv=2), -TWO),
        "ridge_search": (gpulin.RidgeCV(store_cv_results=True), NUMBERS[:, 0] / 3),
        "ridge_classifier_search": (gpulin.RidgeClassifierCV(cv=2), -TWO),
        "recall": (gpulin.ThresholdClassifier(gpulin.LinearSVC(), min_recall=0.3, cv=2), -TWO),
    }
    vectorizers = {
        "counts": text.CountVectorizer(),
        "tfidf": text.TfidfVectorizer(),
        "hashed": text.HashingVectorizer(n_features=64),
    }
    models = {
        **{name: (model, years, y) for name, (model, y) in on_years.items()},
        **{name: (model, NUMBERS, y) for name, (model, y) in on_numbers.items()},
        **{
            name: (make_pipeline(step, gpulin.LinearSVC()), SCRIPTS, CLASSES)
            for name, step in vectorizers.items()
        },
    }
    return {f"default_{name}": case for name, case in models.items()}


def answers(model, X):
    scores = getattr(model, "decision_function", getattr(model, "predict_proba", model.predict))(X)
    return {"predicted": model.predict(X).tolist(), "scores": scores.tolist()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (folder := FOLDER / f"v{FORMAT_VERSION}").mkdir(exist_ok=True)
    for name, (model, X, y) in (unfitted() | with_defaults()).items():
        if not (saved := folder / f"{name}.gpulin").exists():
            gpulin.save(model.fit(X, y), saved)
            saved.with_suffix(".json").write_text(json.dumps(answers(model, X)) + "\n")
