"""The untrained steps that the options of training ask for."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline

from gpulin._arrays import read_features
from gpulin._arrays.host.memory import require_address_space
from gpulin._arrays.unused import narrowed, untouched_zeros, used_features, widened
from gpulin._estimators import (
    NBSVM,
    ComplementNB,
    LinearSVC,
    LinearSVCCV,
    LogisticRegression,
    LogisticRegressionCV,
    MultinomialNB,
    Perceptron,
    RidgeClassifier,
    SGDClassifier,
)
from gpulin._tables import TableVectorizer
from gpulin._workflow.options import FEATURE_OPTIONS, Training
from gpulin._workflow.reading import Source, listing, refuse_options
from gpulin.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

MODELS: dict[str, Any] = {
    "svm": LinearSVC,
    "logistic": LogisticRegression,
    "nbsvm": NBSVM,
    "nb": MultinomialNB,
    "cnb": ComplementNB,
    "ridge": RidgeClassifier,
    "sgd": partial(SGDClassifier, random_state=0),
    "perceptron": partial(Perceptron, average=True),
}
_SEARCHES: dict[str, Any] = {"svm": LinearSVCCV, "logistic": LogisticRegressionCV}
_STREAMED = {name: MODELS[name] for name in ("sgd", "logistic", "perceptron", "nb", "cnb")}
_STREAMED["logistic"] = partial(MODELS["sgd"], "log_loss")
_STREAMED_HASH_BITS = 20
_ON_PRESENCE = ("nb", "cnb", "nbsvm")


def new_classifier(options: Training, *, streaming: bool) -> Any:
    name = options.model or ("sgd" if streaming else "svm")
    if streaming and name not in _STREAMED:
        raise ValueError(f"--stream is for --model {', '.join(_STREAMED)}.")
    if options.cv and name not in _SEARCHES:
        raise ValueError(f"--cv is for --model {' or '.join(_SEARCHES)}.")
    pruning = {"prune": options.prune} if options.prune else {}
    if options.cv:
        return _SEARCHES[name](cv=options.cv, device=options.device, **pruning)
    classifier = (_STREAMED if streaming else MODELS)[name](device=options.device)
    if not hasattr(classifier, "C"):
        refuse_options(options, ("C",), f"to --model {name}")
    if "class_weight" not in classifier.get_params():
        refuse_options(options, ("class_weight",), f"to --model {name}")
    if not hasattr(classifier, "prune"):
        refuse_options(options, ("prune",), f"to --model {name}")
    classifier.set_params(**pruning)
    return classifier.set_params(C=options.C) if options.C else classifier


def new_vectorizers(options: Training, source: Source, *, streaming: bool) -> list[Any]:
    reason = f"to {source.name}, which is read as {source.kind}"
    if source.kind != "table":
        refuse_options(options, ("cross",), reason)
    if source.kind not in ("text", "table"):
        refuse_options(options, FEATURE_OPTIONS, reason)
        return []
    if source.kind == "text":
        return _text_vectorizers(options, streaming=streaming)
    text = None
    if streaming or any(getattr(options, name) for name in FEATURE_OPTIONS):
        steps = _text_vectorizers(options, streaming=streaming, in_table=True)
        text = steps[0] if len(steps) == 1 else make_pipeline(*steps)
    names = ("decimal", "day_first", "max_categories", "hash_bits", "min_count")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    if options.cross:
        given["crosses"] = [tuple(map(source.column_name, own)) for own in options.cross]
    return [TableVectorizer(source.column_kinds or None, text_vectorizer=text, **given)]


def check_table(table: Any, options: Training) -> None:
    """Naive Bayes counts, and scaled numbers can be negative."""
    numbers = [name for name, kind in table.kinds_.items() if kind in ("number", "date", "vector")]
    if options.model in _ON_PRESENCE and numbers:
        raise ValueError(
            f"--model {options.model} takes categories and text, and not the numbers in "
            f"{listing(numbers)}. Pass --categorical or --ignore for those, or another model."
        )


def _text_vectorizers(options: Training, *, streaming: bool, in_table: bool = False) -> list[Any]:
    on_presence = options.model in _ON_PRESENCE
    terms: dict[str, Any] = {
        "analyzer": "char_wb" if options.chars else "word",
        "ngram_range": options.chars or options.ngrams or (1, 2),
        "binary": on_presence or streaming,  # idf would need all the rows first
        "all_scripts": True,
    }
    if streaming or options.hash_bits:
        width = 2 ** (options.hash_bits or _STREAMED_HASH_BITS)
        norm = "l2" if streaming and not on_presence else None
        hashing = HashingVectorizer(**terms, n_features=width, alternate_sign=False, norm=norm)
        # A weight and an idf for each feature. A stream holds a model twice, with its step sizes.
        size = (24 if streaming else 8) * width
        require_address_space(size, f"A model of {width:,} features", "Lower --hash-bits.")
        if on_presence or (streaming and in_table):
            return [hashing]
        weighting = TfidfTransformer(sublinear_tf=not streaming)
        return [
            hashing,
            _with_idf(weighting, untouched_zeros((width,), np.float32)) if streaming else weighting,
        ]
    vectorizer = CountVectorizer if on_presence else partial(TfidfVectorizer, sublinear_tf=True)
    return [vectorizer(**terms, min_df=options.min_count or 2)]


def fit_transform(step: Any, X: Any) -> Any:
    """Hashed terms that no row has get an idf of zero, as a vocabulary gives them no column."""
    if not isinstance(step, TfidfTransformer):
        return step.fit_transform(X)
    features, (rows, width) = read_features(X), X.shape
    if (used := used_features(features, 1)) is None:
        used = np.arange(width)
    counts = np.bincount(narrowed(features, used).values.indices, minlength=len(used))
    return _with_idf(step, widened(smooth_idf(counts, rows), used, width)).transform(X)


def smooth_idf(counts: np.ndarray, rows: int) -> np.ndarray:
    return ((1 + np.log((1 + rows) / (1 + counts))) * (counts > 0)).astype(np.float32)


def _with_idf(step: TfidfTransformer, idf: np.ndarray) -> TfidfTransformer:
    step.idf_, step.n_features_in_ = idf, len(idf)
    return step


def fewer_features(options: Training, source: Source) -> str:
    """Which flags would make a model of this file smaller."""
    if source.kind != "text":
        return "For fewer features, pass --ignore or --hash-bits." if source.kind == "table" else ""
    if options.hash_bits or options.streams:
        return "For fewer features, lower --hash-bits."
    lengths = "--chars" if options.chars else "--ngrams"
    return f"For fewer features, raise --min-count or lower {lengths}."
