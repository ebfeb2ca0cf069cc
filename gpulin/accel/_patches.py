"""Where gpulin goes into scikit-learn.

A public method still runs as scikit-learn wrote it, so the checks, warnings and fitted attributes
are its own. Only the inner function that does the heavy work is replaced, by an adapter. That takes
the `Call` and the function's arguments, and returns what the function would, or raises `Declined`.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import sklearn
from sklearn import linear_model, naive_bayes, svm
from sklearn.feature_extraction import DictVectorizer, text

from gpulin._validation import warn
from gpulin.accel import _calls, _linear, _text, _workers
from gpulin.accel._calls import Arguments, Call, Declined, Settings, current

TESTED_VERSIONS = ("1.8", "1.9", "1.10")

# The methods within which adapters work.
METHODS = {
    linear_model.LogisticRegression: ["fit"],
    linear_model.Ridge: ["fit"],
    linear_model.RidgeClassifier: ["fit"],
    linear_model.ElasticNet: ["fit"],  # and so Lasso's
    svm.LinearSVC: ["fit"],
    svm.LinearSVR: ["fit"],
    naive_bayes.MultinomialNB: ["fit", "partial_fit"],  # which all the counting models share
    text.CountVectorizer: ["fit_transform", "transform"],  # which TfidfVectorizer calls
    text.HashingVectorizer: ["transform"],
}
# By their paths in scikit-learn, the functions that adapters replace.
_ADAPTERS: dict[str, Callable[[Call, Arguments], Any]] = {
    "svm._liblinear.train_wrap": _linear.liblinear,
    "linear_model._logistic._logistic_regression_path": _linear.logistic,
    "linear_model._ridge._ridge_regression": _linear.ridge,
    "linear_model.ElasticNet.path": _linear.elastic_net,
    "linear_model.Lasso.path": _linear.elastic_net,
    "naive_bayes.safe_sparse_dot": _linear.class_sums,
    "feature_extraction.text.CountVectorizer._count_vocab": _text.count,
    "feature_extraction.text.CountVectorizer._limit_features": _text.already_done,
    "feature_extraction.text.CountVectorizer._sort_features": _text.already_done,
    "feature_extraction.text.HashingVectorizer.transform": _text.hashed,
}
# Classes that have a namesake in gpulin, and why they stay in scikit-learn all the same.
_STAYING = {
    linear_model.SGDClassifier: "its answer depends on the order of its steps",
    linear_model.SGDRegressor: "its answer depends on the order of its steps",
    linear_model.Perceptron: "its answer depends on the order of its steps",
    linear_model.LogisticRegressionCV: "gpulin searches in another way",
    linear_model.RidgeCV: "gpulin searches in another way",
    linear_model.RidgeClassifierCV: "gpulin searches in another way",
    DictVectorizer: "gpulin would gain little",
}

_settings: Settings | None = None
_replaced: list[tuple[Any, str, Any]] = []


def apply(settings: Settings | None) -> None:
    """None takes the patches out."""
    global _settings
    if settings == _settings:
        return
    if settings and not _replaced:
        _warn_if_untested()
        for owner, name, wrap in _patches():
            _replace(owner, name, wrap)
    while _replaced and not settings:
        setattr(*_replaced.pop())
    _settings = settings
    _workers.start_with(settings and functools.partial(apply, settings))


def _patches() -> Iterator[tuple[Any, str, Callable[[Any], Any]]]:
    for path, adapter in _ADAPTERS.items():
        *parents, name = path.split(".")
        owner = functools.reduce(lambda x, part: getattr(x, part, None), parents, sklearn)
        if hasattr(owner, name):  # or else an untested version has moved it
            yield owner, name, functools.partial(_adapted, adapter)
    for kind, names in METHODS.items():
        yield from ((kind, name, functools.partial(_watched, None)) for name in names)
    for kind, reason in _STAYING.items():
        yield kind, "fit", functools.partial(_watched, reason)


def _replace(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    owner = next(x for x in getattr(owner, "__mro__", [owner]) if name in vars(x))
    stored, replacement = vars(owner)[name], wrap(getattr(owner, name))
    _replaced.append((owner, name, stored))
    is_static = isinstance(stored, staticmethod)
    setattr(owner, name, staticmethod(replacement) if is_static else replacement)


def _watched(reason: str | None, method: Any) -> Any:
    @functools.wraps(method)
    def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
        outer = current.get()
        if _settings is None or (outer and outer.estimator is self):
            return method(self, *args, **kwargs)
        call = Call(self, method.__name__, _settings, reason=reason or _objection(self))
        token = current.set(call)
        try:
            result = method(self, *args, **kwargs)
        finally:
            current.reset(token)
        if not (call.devices or call.reason):
            call.reason = "gpulin has no adapter for it"
        _calls.report(call)
        return result

    return watched


def _objection(estimator: Any) -> str | None:
    if getattr(estimator, "_skl_callbacks", None):
        return "its callbacks follow scikit-learn's solver"
    if getattr(estimator, "verbose", None):
        return "verbose asks for the output of scikit-learn's solver"
    return None


def _adapted(adapter: Callable[[Call, Arguments], Any], function: Any) -> Any:
    signature = _linear.LIBLINEAR if adapter is _linear.liblinear else inspect.signature(function)

    @functools.wraps(function)
    def adapted(*args: Any, **kwargs: Any) -> Any:
        call = current.get()
        if call is not None and call.reason is None:
            try:
                return adapter(call, Arguments(function, signature.bind(*args, **kwargs)))
            except Declined as declined:
                call.reason = str(declined)
            except Exception as error:  # if the input is at fault, scikit-learn now says so
                call.reason = f"gpulin failed ({type(error).__name__}: {error})"
        return function(*args, **kwargs)

    return adapted


@functools.cache
def _warn_if_untested() -> None:
    version = sklearn.__version__
    if ".".join(version.split(".")[:2]) not in TESTED_VERSIONS and not _workers.is_worker():
        warn(
            f"gpulin.accel was tested with scikit-learn {', '.join(TESTED_VERSIONS)}, but this "
            f"is {version}. Compare a result with and without it, or upgrade gpulin."
        )
