"""The plots, drawn by scikit-learn's displays where it has one."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import PrecisionRecallDisplay
from sklearn.model_selection import LearningCurveDisplay, ValidationCurveDisplay
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gpulin import metrics, text
from gpulin._arrays import to_host_matrix, to_numpy
from gpulin._estimators.core.labels import Labels, read_labels
from gpulin._estimators.selection.scorers import positive_class, score_name
from gpulin.metrics._calibration import calibration_error, reliability_sums, top_class

_MAX_CURVES = 10


def validation_curve(model: Any, *, ax: Any = None) -> Any:
    """Plot training and validation score against C or alpha.

    Where both are low the model underfits, and where they part it overfits.

    Parameters
    ----------
    model : fitted search
        One of the `CV` estimators, or a pipeline or `ThresholdClassifier` that ends in one.
    ax : Matplotlib axes or None, default=None
        Where to draw, which is also returned. None makes a new figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import gpulin
    >>> search = gpulin.LinearSVCCV([0.01, 0.1, 1]).fit(*load_iris(return_X_y=True))
    >>> ax = gpulin.plots.validation_curve(search)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('C', 'Accuracy')
    """
    search = model
    while isinstance(search, Pipeline) or hasattr(search, "estimator_"):
        search = search[-1] if isinstance(search, Pipeline) else search.estimator_
    if not hasattr(search, "validation_scores_"):
        raise ValueError(
            "validation_curve needs a fitted LinearSVCCV, LogisticRegressionCV, RidgeCV or "
            "RidgeClassifierCV, with folds and not leave-one-out."
        )
    name = "C" if hasattr(search, "Cs_") else "alpha"
    grid, best = getattr(search, f"{name}s_"), np.ravel(getattr(search, f"{name}_"))[0]
    order, folds = np.argsort(grid), ~np.isnan(search.validation_scores_).any(axis=1)
    display = ValidationCurveDisplay(
        param_name=name,
        param_range=grid[order],
        train_scores=search.train_scores_[folds].T[order],
        test_scores=search.validation_scores_[folds].T[order],
        score_name=_score_name(search, search.scoring),
    )
    ax = display.plot(ax=_axes(ax), line_kw={"marker": "o"}).ax_
    ax.set_xscale("log")
    chosen = ax.axvline(best, color="grey", linestyle=":")
    ax.legend([*display.lines_, chosen], ["Training", "Validation", f"Chosen: {best:g}"])
    return ax


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    train_sizes: Any = (0.1, 0.25, 0.5, 0.75, 1.0),
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    ax: Any = None,
) -> Any:
    """Plot training and validation score against the number of rows.

    If the validation score is still rising at the right, more data would help.

    Parameters
    ----------
    model : estimator or pipeline
        A copy of it is fitted for every size on every fold.
    X : matrix, or a pipeline's input
        The rows to split into folds.
    y : array
        Their labels or targets.
    train_sizes : sequence, default=(0.1, 0.25, 0.5, 0.75, 1.0)
        How many of a fold's training rows to draw: floats are shares, and ints are numbers.
    cv : int, splitter or list of folds, default=5
        A number of folds, a scikit-learn splitter, or a list of `(train, held_out)` row numbers.
    scoring : str, callable or None, default=None
        One of scikit-learn's names, or `scorer(model, X, y)`. None is the model's own `score`.
    groups : array of shape (n_samples,), or None, default=None
        Each row's group, for a splitter such as `GroupKFold`.
    ax : Matplotlib axes or None, default=None
        Where to draw, which is also returned. None makes a new figure.
    """
    ax = _axes(ax)
    display = LearningCurveDisplay.from_estimator(
        model,
        to_host_matrix(X),
        to_numpy(y),
        groups=groups,
        train_sizes=train_sizes,
        cv=cv,
        scoring=scoring,
        shuffle=True,  # or the first rows of sorted data would have one class
        random_state=0,
        error_score="raise",
        score_name=_score_name(model, scoring),
        line_kw={"marker": "o"},
        ax=ax,
    )
    ax.set_xlabel("Training rows")
    ax.legend(display.lines_, ["Training", "Validation"])
    return ax


def precision_recall(model: Any, X: Any, y: Any, *, pos_label: Any = None, ax: Any = None) -> Any:
    """Plot precision against recall, with a dot where the model's predictions are.

    Up to ten classes or labels get a curve each. More get one, over all their decisions together.

    Parameters
    ----------
    model : fitted classifier
        Any that has `decision_function` or `predict_proba`, or a pipeline that ends in one.
    X : matrix, or a pipeline's input
        Rows that it was not trained on.
    y : array
        Their classes or, for multilabel data, an indicator matrix.
    pos_label : label or None, default=None
        Of two classes, the one to draw. None is the model's own `pos_label_`, or else the rarer.
    ax : Matplotlib axes or None, default=None
        Where to draw, which is also returned. None makes a new figure.
    """
    check_is_fitted(model)
    method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    scores = to_numpy(getattr(model, method)(X))
    labels = read_labels(to_host_matrix(y), len(scores), model.classes_)
    scores = scores.reshape(len(scores), -1)[:, -labels.outputs :]
    present, names = labels.encoded() > 0, labels.classes[-labels.outputs :]
    if _positive(model, labels, pos_label) == 0:
        scores, present, names = -scores, ~present, labels.classes[:1]
    predicted = to_numpy(model.predict(X))
    predicted = predicted > 0 if labels.multilabel else predicted[:, None] == names
    return draw_precision_recall(_axes(ax), names, scores, present, predicted)


def _positive(model: Any, labels: Labels, pos_label: Any) -> int:
    return positive_class(labels, own_positive(model) if pos_label is None else pos_label)


def own_positive(model: Any) -> Any:
    """The class that matters to a model, or to one that it holds."""
    while model is not None and getattr(model, "pos_label_", None) is None:
        inner = getattr(model, "estimator_", getattr(model, "estimator", None))
        model = model[-1] if isinstance(model, Pipeline) else inner
    return getattr(model, "pos_label_", None)


def draw_precision_recall(
    ax: Any, names: Any, scores: np.ndarray, present: np.ndarray, predicted: np.ndarray
) -> Any:
    curves: list[tuple[Any, Any]] = [(x, i) for i, x in enumerate(names) if present[:, i].any()]
    for name, column in curves if len(names) <= _MAX_CURVES else [("All together", slice(None))]:
        truth, own, decided = (x[:, column].ravel() for x in (present, scores, predicted))
        precision, recall, _ = metrics.precision_recall_curve(truth, own)
        area = metrics.average_precision_score(truth, own)
        PrecisionRecallDisplay(precision, recall, average_precision=area).plot(
            ax, name=_literal(name)
        )
        if decided.any():
            point = (metrics.recall_score(truth, decided), metrics.precision_score(truth, decided))
            ax.plot(*point, "o", color=ax.lines[-1].get_color())
    ax.set(xlabel="Recall", ylabel="Precision", aspect="auto")
    return ax


def reliability(model: Any, X: Any, y: Any, *, pos_label: Any = None, ax: Any = None) -> Any:
    """Plot how often a probability comes true, in 15 equal ranges. The diagonal is perfect.

    Of two classes it is the positive one's, of more each row's highest, and of labels all of them.
    The legend gives the expected calibration error, which is the mean distance from the diagonal.

    Parameters
    ----------
    model : fitted classifier
        Any that has `predict_proba`, or a pipeline that ends in one.
    X : matrix, or a pipeline's input
        Rows that it was neither trained nor calibrated on.
    y : array
        Their classes or, for multilabel data, an indicator matrix.
    pos_label : label or None, default=None
        Of two classes, the one to draw. None is the model's own `pos_label_`, or else the rarer.
    ax : Matplotlib axes or None, default=None
        Where to draw, which is also returned. None makes a new figure.
    """
    check_is_fitted(model)
    if not hasattr(model, "predict_proba"):
        raise ValueError(
            "reliability needs predict_proba, which scikit-learn's CalibratedClassifierCV adds."
        )
    given = to_numpy(model.predict_proba(X))
    labels = read_labels(to_host_matrix(y), len(given), model.classes_)
    positive, present = _positive(model, labels, pos_label), labels.encoded() > 0
    if labels.outputs == 1:
        name, pair = labels.classes[positive], (given[:, positive], labels.codes == positive)
    elif labels.multilabel:
        name, pair = "All labels", (given, present)
    else:
        name, pair = "Best class", top_class(given, present)
    return draw_reliability(_axes(ax), name, reliability_sums(*pair))


def draw_reliability(ax: Any, name: Any, sums: np.ndarray) -> Any:
    cases, expected, true = sums[:, sums[0] > 0]
    label = _literal(f"{name} (calibration error {calibration_error(sums):.3f})")
    (line,) = ax.plot(expected / cases, true / cases)
    sizes = 10 + 190 * np.sqrt(cases / cases.sum())
    ax.scatter(*line.get_data(), sizes, color=line.get_color(), label=label)
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":")
    ax.set(xlabel="Probability", ylabel="Share that is true")
    ax.legend(loc="upper left")
    return ax


def top_features(
    model: Any,
    n: int = 10,
    *,
    document: Any = None,
    against: bool = False,
    feature_names: Any = None,
    ax: Any = None,
) -> Any:
    """Plot bars for what `gpulin.text.top_features` lists, in one colour for each class.

    Parameters
    ----------
    model : fitted classifier
        A linear one, or a pipeline, search, `ThresholdClassifier` or `CalibratedClassifierCV` that
        ends in one.
    n : int, default=10
        The most features in a class's favour.
    document : text, row or None, default=None
        One input for `model`: text for a pipeline that starts with a vectorizer, or else one row.
        Only its predicted classes then count, or its best one if the model abstains, and a strength
        is weight times value.
    against : bool, default=False
        Also draw up to `n` features that speak against a class.
    feature_names : sequence of str, or None, default=None
        By default the names come from the pipeline or the training data frame, or are `x0`, `x1`
        and so on.
    ax : Matplotlib axes or None, default=None
        Where to draw, which is also returned. None makes a new figure.
    """
    top = text.top_features(
        model, n, document=document, against=against, feature_names=feature_names
    )
    names = [name for features in top.values() for name, _ in features]
    ax, first = _axes(ax, height=1 + 0.22 * len(names)), 0
    for label, features in top.items():
        strengths = [strength for _, strength in features]
        ax.barh(range(first, first + len(features)), strengths, label=_literal(label))
        first += len(features)
    # Words may hold dollar signs, which Matplotlib would read as mathematics.
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel="Weight" if document is None else "Contribution")
    if top:
        ax.legend(loc="lower right")
    return ax


def _score_name(model: Any, scoring: Any) -> str:
    if scoring is None:
        return "Accuracy" if is_classifier(model) else "R²"
    return _literal(score_name(model, scoring)) if isinstance(scoring, str) else "Score"


def _literal(name: Any) -> str:
    """Matplotlib reads dollar signs as mathematics, and a legend skips what starts with `_`."""
    escaped = str(name).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def _axes(ax: Any, height: float = 4.0) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("Plots need Matplotlib. Install gpulin's plot extra.") from None
    return pyplot.subplots(figsize=(6, max(height, 2.5)), layout="constrained")[1]
