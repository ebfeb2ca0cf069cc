"""What training does with held-out scores: calibration, thresholds and suspect labels."""

import functools
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from gpulin._estimators import ThresholdClassifier
from gpulin._estimators.core.labels import Labels, read_labels
from gpulin._estimators.selection.calibration import calibrate, calibrated_scores
from gpulin._estimators.selection.folds import Fold, Given, HeldOut, cut_folds, take_rows
from gpulin._estimators.selection.held_out import held_out_scores, suspects
from gpulin._estimators.selection.threshold import BEST_LABELS
from gpulin._storage.record import ModelRecord, name_of
from gpulin._tables import TableVectorizer
from gpulin._validation import warn
from gpulin._workflow.fold_features import fold_vectorizer
from gpulin._workflow.labels import class_weights, positive_name
from gpulin._workflow.lists import Listing
from gpulin._workflow.models import MODELS
from gpulin._workflow.options import AIMS, FOLDS, ON_HELD_OUT, Training
from gpulin._workflow.reading import Origins, input_cells, refuse_options
from gpulin._workflow.table_checks import safe_penalty

# What is predicted for a row that no class is sure enough of.
_UNSURE = "?"


def fit_decisions(
    classifier: Any,
    given: Given,
    steps: list[Any],
    inputs: Any,
    label_names: list[str] | None,
    options: Training,
) -> tuple[ModelRecord, HeldOut | None]:
    """The trained model, and its classifier's held-out scores if the options need them.

    The fitted `steps` made the given features from the `inputs`.
    """
    X, y, weights, groups = given
    labels = read_labels(y, y.shape[0])
    classes = labels.classes.tolist()
    names = label_names or list(map(name_of, classes))
    positive = pos_label = None
    if options.positive is not None:
        positive = positive_name(options.positive, names, y.ndim > 1)
        pos_label = classes[names.index(positive)]
    if options.calibrate and labels.multilabel:
        raise ValueError("--calibrate is for one label a row. --model logistic has probabilities.")
    if options.class_weight:
        table = class_weights(options.class_weight, names, classes)
        if labels.multilabel and table != "balanced":
            table = [{0: 1.0, 1: table.get(label, 1.0)} for label in classes]
        classifier.set_params(class_weight=table)
    aim, cv = _aim(labels, names, options), _splitter(labels, groups, options)
    needs = [name for name in ON_HELD_OUT if getattr(options, name) is not None]
    if needs or options.cv:
        folds = cut_folds(cv, X, y, groups, stratify=True, apart=True)
        vectorizer, rows = fold_vectorizer(steps, inputs, X)

    def features_of(fold: Fold) -> Any:
        return clone(vectorizer).fit(take_rows(rows, fold.train)).transform(rows)

    shows_progress = options.verbose and hasattr(classifier, "verbose")
    if shows_progress:
        classifier.verbose = 1
    if options.cv:
        classifier.set_params(cv=folds, scoring=options.scoring, pos_label=pos_label)
        if vectorizer is None:
            classifier.fit(X, y, weights)
        else:
            classifier._fit_on_folds(X, y, weights, folds, features_of)
        classifier.cv = cv
    else:
        is_table = steps and isinstance(steps[0], TableVectorizer) and not labels.multilabel
        if is_table and options.C is None and (options.model or "svm") in ("svm", "logistic"):
            classifier.set_params(**safe_penalty(classifier, X, labels.codes, weights, groups))
        classifier.fit(X, y, sample_weight=weights)
    if shows_progress:  # the bar is for this call, and not for the saved model
        classifier.verbose = 0

    plain = classifier
    if options.cv:  # the folds take the chosen C, and don't each search again
        kept = {name: getattr(classifier, name) for name in ("class_weight", "prune", "device")}
        plain = MODELS[options.model or "svm"](C=classifier.C_, **kept)
        plain.classes_ = classifier.classes_
    model, raw, is_shared = classifier, None, aim.get("average") == "micro"
    if needs:
        plain = plain if vectorizer is None else make_pipeline(vectorizer, plain)
        score = functools.partial(held_out_scores, plain, Given(rows, y, weights, None), folds)
        if not is_shared or len(needs) > 1:  # a shared threshold takes only the best labels' scores
            raw = score()
    held = score(best=min(BEST_LABELS, len(classes))) if is_shared else raw
    if options.calibrate and raw:
        usual = "sigmoid" if labels.outputs == 1 else "temperature"
        method = usual if options.calibrate == "auto" else options.calibrate
        model = calibrate(model, raw, method, cv)
        held = calibrated_scores(model, raw)
    if aim:
        cv = cv if held else None
        chooser = ThresholdClassifier(clone(model), pos_label=pos_label, cv=cv, **aim)
        model = chooser._fit_to_held_out(model, labels, held)
    return ModelRecord(model, None, label_names, positive), raw


def _aim(labels: Labels, names: list[str], options: Training) -> dict[str, Any]:
    """`ThresholdClassifier`'s arguments, or none if there are to be no thresholds."""
    aim = {name: x for name in (*AIMS, "confidence") if (x := getattr(options, name)) is not None}
    has_rivals = labels.outputs > 1 and not labels.multilabel
    if options.tune_thresholds:
        aim["average"] = "micro" if labels.multilabel else "macro"
    if not labels.multilabel:
        refuse_options(options, ("keep_top_label",), "to one label a row")
    if labels.multilabel:
        refuse_options(options, ("fallback",), "to several labels a row")
        if options.keep_top_label:
            aim = (aim or {"threshold": 0.0}) | {"keep_top_label": True}
    elif options.min_precision is not None and (has_rivals or options.fallback is not None):
        fallback = _UNSURE if options.fallback is None else options.fallback
        if fallback in names:
            raise ValueError(f"{fallback!r} is a class, so pass --fallback for the unsure rows.")
        if options.positive is not None:
            warn("With --fallback, the precision is that of both classes' answers together.")
        aim = aim | {"fallback": fallback}
    return aim


def _splitter(labels: Labels, groups: Any, options: Training) -> Any:
    count = options.cv or FOLDS
    if options.time_order:
        return TimeSeriesSplit(count)
    if groups is None:
        return count
    if (found := int(groups.max()) + 1) < 2:
        raise ValueError("--group needs two groups or more, and every row has the same.")
    # Balancing the classes takes a step in Python for each group, and many balance themselves.
    kind = GroupKFold if labels.multilabel or found > 1000 else StratifiedGroupKFold
    return kind(min(count, found))


def held_out_figures(record: ModelRecord) -> dict[str, Any] | None:
    """What the thresholds reached on held-out rows."""
    model = record.final
    if not isinstance(model, ThresholdClassifier) or model.cv is None:
        return None
    if model.average == "micro":
        return {"threshold": float(model.thresholds_[0])}
    if model.fallback is not None:
        rates = {"coverage": model.coverage_, "answered_precision": model.answered_precision_}
        return {name: float(x) for name, x in rates.items()} | {"fallback": model.fallback}
    figures = {"precision": model.precision_.mean().item(), "recall": model.recall_.mean().item()}
    if len(model.thresholds_) == 1:
        figures["positive"] = record.names[not model._is_for_first_class]
    return figures


def list_suspects(held: HeldOut, names: list[str], X: Any, origins: Origins) -> Listing:
    rows, rivals, strengths = suspects(held)
    codes = dict(zip(held.rows.tolist(), held.labels.codes, strict=True))

    def cells(row: int, rival: int, strength: float) -> list[Any]:
        if held.labels.multilabel:
            label = " ".join(names[x] for x in np.flatnonzero(codes[row]))
            suggested = f"{'remove' if codes[row][rival] else 'add'} {names[rival]}"
        else:
            label, suggested = names[codes[row]], names[rival]
        return [*origins.places[row], label, suggested, strength, *input_cells(X, row).values()]

    header = ["file", "line", "label", "suggested", "strength", *input_cells(X, 0)]
    return Listing(header, list(map(cells, rows.tolist(), rivals.tolist(), strengths.tolist())))
