"""gpulin's models as scikit-learn's."""

import copy
import functools
import inspect
import unicodedata
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import feature_extraction, linear_model, naive_bayes, svm
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from gpulin import _estimators as own
from gpulin import text
from gpulin._state import is_public
from gpulin._storage.layer import layer_of
from gpulin._tables import TableVectorizer
from gpulin._validation import warn
from gpulin.text._scripts import has_marks, unspaced_regex
from gpulin.text._vectorizers.analysis import reads_all_scripts, script_regex

# Up to this share of a vocabulary may be in unspaced scripts, as emoticons and names are.
_STRAY_SHARE = 0.01
_VECTORIZERS = {
    text.CountVectorizer: feature_extraction.text.CountVectorizer,
    text.TfidfVectorizer: feature_extraction.text.TfidfVectorizer,
    text.HashingVectorizer: feature_extraction.text.HashingVectorizer,
    text.DictVectorizer: feature_extraction.DictVectorizer,
    text.FeatureHasher: feature_extraction.FeatureHasher,
}
_LINEAR = {
    own.LinearSVC: svm.LinearSVC,
    own.LinearSVR: svm.LinearSVR,
    own.LogisticRegression: linear_model.LogisticRegression,
    own.SGDClassifier: linear_model.SGDClassifier,
    own.SGDRegressor: linear_model.SGDRegressor,
    own.Perceptron: linear_model.Perceptron,
    own.Ridge: linear_model.Ridge,
    own.RidgeClassifier: linear_model.RidgeClassifier,
    own.Lasso: linear_model.Lasso,
    own.ElasticNet: linear_model.ElasticNet,
    own.ComplementNB: naive_bayes.ComplementNB,
    own.MultinomialNB: naive_bayes.MultinomialNB,
    own.BernoulliNB: naive_bayes.BernoulliNB,
}
# The other arguments mean something else there.
_SHARED = """C alpha binarize class_prior class_weight epsilon fit_intercept fit_prior force_alpha
    intercept_scaling l1_ratio loss multi_class norm penalty positive"""
# It stands for an intercept with no penalty, which LIBLINEAR lacks.
_LARGE_SCALING = 1e3
_COUNTS = ("feature_count_", "feature_log_prob_", "class_count_", "class_log_prior_")


def to_sklearn(model: Any) -> Any:
    """Return a fitted scikit-learn object that predicts the same, and runs without gpulin.

    A search gives its refitted model, and `NBSVM` and `ThresholdClassifier` give a `LinearSVC`. A
    threshold on a probability gives a `FixedThresholdClassifier`.
    Multilabel models, and logistic regression of each class against the rest, give a
    `OneVsRestClassifier`. What has no equivalent raises `ValueError`.

    Parameters
    ----------
    model : fitted estimator, transformer or pipeline
        The model to convert, which is left as it is.

    Examples
    --------
    >>> import gpulin
    >>> portable = gpulin.to_sklearn(gpulin.LinearSVC().fit([[-1], [1]], ["neg", "pos"]))
    >>> type(portable).__module__.startswith("sklearn"), portable.predict([[2]]).tolist()
    (True, ['pos'])
    """
    result = _converted(model)
    if hasattr(model, "label_names_"):
        result.label_names_ = list(model.label_names_)
    return result


def _converted(model: Any) -> Any:
    if isinstance(model, Pipeline):
        # A sampler of imbalanced-learn's acts only in a fit.
        steps = [(name, x) for name, x in model.steps if not hasattr(x, "fit_resample")]
        return Pipeline([(name, to_sklearn(step)) for name, step in steps])
    if type(model) is FrozenEstimator:
        return FrozenEstimator(to_sklearn(model.estimator))
    if type(model) is CalibratedClassifierCV and hasattr(model, "calibrated_classifiers_"):
        return _calibrated(model)
    if not any(kind.__module__.startswith("gpulin") for kind in type(model).__mro__):
        if not hasattr(model, "get_params") and model not in (None, "passthrough"):
            raise ValueError(f"to_sklearn needs a model, not {type(model).__name__}.")
        for name, part in model.get_params().items() if hasattr(model, "get_params") else ():
            if type(part).__module__.startswith("gpulin"):
                raise ValueError(
                    f"{type(model).__name__} holds a gpulin model, {name}. Convert that."
                )
        return copy.deepcopy(model)
    check_is_fitted(model)
    if type(model) in _VECTORIZERS:
        return _vectorizer(model)
    if type(model) is text.FeatureSampler:
        selector = SelectKBest(k=len(model.columns_))
        selector.scores_, selector.pvalues_ = model.get_support().astype(float), None
        return _with_input_of(model, selector)
    if type(model) is TableVectorizer:
        raise ValueError(
            "scikit-learn has no equivalent of TableVectorizer, which reads values as people write "
            "them. Convert the steps after it, or train with scikit-learn's ColumnTransformer."
        )
    if type(model) is own.ThresholdClassifier:
        return _thresholded(model)
    for kind in type(model).__mro__:
        if kind in _LINEAR and is_public(type(model)):
            return _linear(model, _LINEAR[kind], model.intercept_)
    raise ValueError(f"scikit-learn has no equivalent of {type(model).__name__}.")


def _with_arguments(kind: Any, arguments: dict[str, Any]) -> Any:
    known = inspect.signature(kind).parameters
    return kind(**copy.deepcopy({name: x for name, x in arguments.items() if name in known}))


def _with_input_of(model: Any, result: Any) -> Any:
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(model, name):
            setattr(result, name, copy.copy(getattr(model, name)))
    return result


def _vectorizer(model: Any) -> Any:
    result = _with_arguments(_VECTORIZERS[type(model)], model.get_params(deep=False))
    if reads_all_scripts(model) and not callable(model.analyzer):
        result.set_params(**_for_all_scripts(model))
    if isinstance(model, text.TfidfVectorizer):
        # Only a fit sets up its weighting. This one sees an empty document, and is overwritten.
        assert model._fitted_scaling is not None
        arguments, (sublinear, norm) = result.get_params(), model._fitted_scaling
        weighting = {"sublinear_tf": sublinear, "norm": norm, "use_idf": hasattr(model, "idf_")}
        blank = {"input": "content", "analyzer": list, "vocabulary": range(len(model.vocabulary_))}
        result = type(result)(**blank, **weighting, lowercase=False).fit([""])
        if hasattr(model, "idf_"):
            result.idf_ = model.idf_.copy()
        result.set_params(**(arguments | weighting))
    for name in ("vocabulary_", "fixed_vocabulary_", "feature_names_"):
        if hasattr(model, name):
            setattr(result, name, copy.copy(getattr(model, name)))
    return result


def _for_all_scripts(model: Any) -> dict[str, Any]:
    """scikit-learn can find the same tokens, but cannot take n-grams of a run's letters."""
    regex, terms = script_regex(model), getattr(model, "vocabulary_", None)
    unspaced = list(filter(unspaced_regex().search, map(str, terms or ()))) if regex else []
    is_auto, has_hooks = model.all_scripts == "auto", model.preprocessor or model.strip_accents
    if is_auto and terms and not unspaced and not has_marks("".join(map(str, terms))):
        return {}  # scikit-learn's own tokens give these terms, and converters know those
    cause = None
    if has_hooks and not is_auto:
        cause = "together with preprocessor or strip_accents"
    elif len(unspaced) > _STRAY_SHARE * len(terms or ()):
        cause = f"for words in a script such as that of {unspaced[0].strip()!r}"
    if cause:
        raise ValueError(
            f"scikit-learn has no equivalent of all_scripts {cause}. Train on "
            "analyzer='char_wb' (--chars) with neither of preprocessor and strip_accents, or "
            "with all_scripts=False."
        )
    if unspaced or (regex and terms is None):
        warn(
            "The exported vectorizer cannot split scripts without spaces, such as Chinese or "
            "Thai. For such text, train on analyzer='char_wb' (--chars). All else is the same."
        )
    to_nfc = {} if has_hooks else {"strip_accents": functools.partial(unicodedata.normalize, "NFC")}
    return to_nfc | ({"token_pattern": regex.pattern} if regex else {})


def _linear(model: Any, kind: Any, intercept: Any) -> Any:
    outputs, classes = np.size(intercept), getattr(model, "classes_", None)
    # Of these, scikit-learn's class fits only one output at a time.
    is_one_vs_rest = kind is linear_model.LogisticRegression and model._is_one_vs_rest
    is_split = model._multilabel or (outputs > 1 and (is_one_vs_rest or kind is svm.LinearSVR))
    arguments = _arguments(model, kind, is_split)

    def build(classes: Any, output: int | None) -> Any:
        result = _with_arguments(kind, arguments)
        if kind is linear_model.RidgeClassifier:  # only a fit sets its classes
            fitted = kind().fit(np.zeros((len(classes), 1)), classes)
            result = fitted.set_params(**result.get_params())
        elif classes is not None:
            result.classes_ = classes.copy()
        if hasattr(naive_bayes, kind.__name__):
            for name in _COUNTS:
                counts = getattr(model, name)[... if output is None else output]
                setattr(result, name, np.array(counts, order="F"))
            if kind is naive_bayes.ComplementNB:
                result.feature_all_ = result.feature_count_.sum(axis=0)
        else:
            rows = slice(None) if output is None else slice(output, output + 1)
            result.coef_ = _weights(model, result, rows)
            result.intercept_ = np.array(intercept)[rows] if np.ndim(intercept) else intercept
        return _with_input_of(model, result)

    if not is_split:
        return build(classes, None)
    wrapper = MultiOutputRegressor if classes is None else OneVsRestClassifier
    several = wrapper(_with_arguments(kind, arguments))
    several.estimators_ = [
        build(None if classes is None else np.arange(2), output) for output in range(outputs)
    ]
    if classes is not None:
        sample = np.eye(2, outputs, dtype=int) if model._multilabel else classes
        several.label_binarizer_, several.classes_ = LabelBinarizer().fit(sample), classes.copy()
    return _with_input_of(model, several)


def _arguments(model: Any, kind: Any, is_split: bool) -> dict[str, Any]:
    """Those with which scikit-learn's class comes nearest to the same problem."""
    if kind is svm.LinearSVC and not isinstance(model, own.LinearSVC):
        return {}
    arguments = {name: x for name, x in model.get_params().items() if name in _SHARED.split()}
    arguments |= {
        name: getattr(model, f"{name}_") for name in ("C", "alpha") if hasattr(model, f"{name}_")
    }
    if arguments.get("intercept_scaling") in ("auto", np.inf):
        scaling = getattr(model, "intercept_scaling_", 1.0)
        arguments["intercept_scaling"] = scaling if np.isfinite(scaling) else _LARGE_SCALING
    if hasattr(model, "_loss_name"):
        arguments["loss"] = model._loss_name
    if kind is linear_model.LogisticRegression:
        del arguments["penalty"]  # deprecated there
        C = model._strength()
        ratio = model._l1_ratio() if np.isfinite(C) else 0.0
        is_binary = is_split or len(model.classes_) == 2
        suits = model.solver == "liblinear" and is_binary and ratio in (0, 1) and np.isfinite(C)
        solver = "liblinear" if suits else "saga" if ratio else "lbfgs"
        arguments |= {"C": C, "l1_ratio": ratio, "solver": solver}
        if not suits:
            del arguments["intercept_scaling"]
            if "alpha" in inspect.signature(kind).parameters:  # scikit-learn 1.10 deprecates C
                arguments["alpha"] = 1 / arguments.pop("C")
    if np.ndim(arguments.get("alpha", 0)):
        arguments["alpha"] = np.array(arguments["alpha"], float)
        if is_split and kind is linear_model.RidgeClassifier:
            del arguments["alpha"]
    if is_split:  # a model of one output has no form for what differs between outputs
        arguments.pop("class_prior", None)
        if not isinstance(arguments.get("class_weight"), str):
            arguments.pop("class_weight", None)
    return arguments


def _weights(model: Any, result: Any, rows: slice) -> Any:
    is_sparse = scipy.sparse.issparse(model.coef_)
    table: Any = (model.coef_ if is_sparse else np.atleast_2d(model.coef_))[rows]
    if is_sparse and (hasattr(result, "sparsify") or getattr(model, "prune", 0)):
        return table.copy()
    table = table.toarray() if is_sparse else table
    if hasattr(result, "partial_fit"):  # which takes only the layout of its own fits
        table = table.copy()
    else:
        # A sparse `X @ coef_.T` copies all the weights, unless they lie by feature in its own type.
        table = np.array(table, np.float64, order="F")
    return table[0] if len(table) == 1 and is_regressor(result) else table


def _calibrated(model: Any) -> Any:
    members = []
    for member in model.calibrated_classifiers_:
        converted = to_sklearn(member.estimator)
        members.append(copy.deepcopy(member, {id(member.estimator): converted}))
    result = CalibratedClassifierCV(
        clone(members[0].estimator), method=model.method, n_jobs=model.n_jobs
    )
    result.set_params(cv=copy.deepcopy(model.cv), ensemble=model.ensemble)
    result.calibrated_classifiers_, result.classes_ = members, model.classes_.copy()
    return _with_input_of(model, result)


def _thresholded_probability(model: Any) -> Any:
    if len(model.thresholds_) > 1:
        raise ValueError("scikit-learn has thresholds on probabilities only for two classes.")
    inner, positive = to_sklearn(model.estimator_), int(not model._is_for_first_class)
    result = FixedThresholdClassifier(
        clone(inner),
        threshold=float(np.nextafter(model.thresholds_[0], 2)),  # there, reaching it is enough
        pos_label=model.classes_.tolist()[positive],
        response_method="predict_proba",
    )
    result.estimator_ = inner
    return _with_input_of(model, result)


def _thresholded(model: Any) -> Any:
    if model._on_probabilities() and not model.keep_top_label and model.fallback is None:
        return _thresholded_probability(model)
    layer = layer_of(model, "scikit-learn")
    shifted = _linear(layer.model, svm.LinearSVC, layer.intercept)
    steps = list(map(to_sklearn, layer.transformers))
    return make_pipeline(*steps, shifted) if steps else shifted
