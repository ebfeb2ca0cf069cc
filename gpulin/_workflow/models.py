"""The untrained steps that the options of training ask for."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline

from gpulin import _estimators as estimators
from gpulin._arrays.host.memory import require_address_space
from gpulin._arrays.unused import on_used_features, untouched_zeros, widened
from gpulin._tables import TableVectorizer
from gpulin._workflow.options import FEATURE_OPTIONS, Training
from gpulin._workflow.reading import Source, listing, refuse_options
from gpulin.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

MODELS: dict[str, Any] = {
    "svm": estimators.LinearSVC,
    "logistic": estimators.LogisticRegression,
    "nbsvm": estimators.NBSVM,
    "nb": estimators.MultinomialNB,
    "cnb": estimators.ComplementNB,
    "ridge": estimators.RidgeClassifier,
    "sgd": partial(estimators.SGDClassifier, random_state=0),
    "perceptron": partial(estimators.Perceptron, average=True),
}
_SEARCHES: dict[str, Any] = {
    "svm": estimators.LinearSVCCV,
    "logistic": estimators.LogisticRegressionCV,
}
_STREAMED = {name: MODELS[name] for name in ("sgd", "logistic", "perceptron", "nb", "cnb")}
_STREAMED["logistic"] = partial(MODELS["sgd"], "log_loss")
_STREAMED_HASH_BITS = 20
_ON_PRESENCE = ("nb", "cnb", "nbsvm")


def new_classifier(options: Training) -> Any:
    name = options.model or ("sgd" if options.streams else "svm")
    if options.streams and name not in _STREAMED:
        raise ValueError(f"--stream is for --model {', '.join(_STREAMED)}.")
    if options.cv and name not in _SEARCHES:
        raise ValueError(f"--cv is for --model {' or '.join(_SEARCHES)}.")
    classifier = (_SEARCHES if options.cv else _STREAMED if options.streams else MODELS)[name]()
    lacking = {"C", "class_weight", "prune"} - classifier.get_params().keys()
    refuse_options(options, tuple(sorted(lacking)), f"to --model {name}")
    given = {x: value for x in ("C", "prune", "device") if (value := getattr(options, x))}
    return classifier.set_params(**given)


def new_vectorizers(options: Training, source: Source) -> list[Any]:
    reason = f"to {source.name}, which is read as {source.kind}"
    if source.kind != "table":
        refuse_options(options, ("cross",), reason)
    if source.kind not in ("text", "table"):
        refuse_options(options, FEATURE_OPTIONS, reason)
        return []
    if source.kind == "text":
        return _text_vectorizers(options)
    text = None
    if options.streams or any(getattr(options, name) for name in FEATURE_OPTIONS):
        steps = _text_vectorizers(options, in_table=True)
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


def _text_vectorizers(options: Training, *, in_table: bool = False) -> list[Any]:
    on_presence, streaming = options.model in _ON_PRESENCE, options.streams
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
        if streaming:
            _with_idf(weighting, untouched_zeros((width,), np.float32))
        return [hashing, weighting]
    vectorizer = CountVectorizer if on_presence else partial(TfidfVectorizer, sublinear_tf=True)
    return [vectorizer(**terms, min_df=options.min_count or 2)]


def fit_transform(step: Any, X: Any) -> Any:
    """Hashed terms that no row has get an idf of zero, as a vocabulary gives them no column."""
    if not isinstance(step, TfidfTransformer):
        return step.fit_transform(X)
    used, narrow = on_used_features(X)
    idf = smooth_idf(np.bincount(narrow.indices), X.shape[0])
    return _with_idf(step, widened(idf, used, X.shape[1])).transform(X)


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
