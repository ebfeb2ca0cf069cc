"""What `gpulin train` does with held-out scores: calibration, thresholds and suspect labels."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, TimeSeriesSplit

import gpulin
from gpulin._cli.data import refuse_options
from gpulin._cli.labels import known_spelling
from gpulin._cli.models import MODELS
from gpulin._cli.output import Origins, input_cells, write_rows
from gpulin._estimators.core.labels import Labels, read_labels
from gpulin._estimators.selection.calibration import calibrate, calibrated_scores
from gpulin._estimators.selection.held_out import HeldOut, held_out_scores, suspects
from gpulin._estimators.selection.search import Given
from gpulin._estimators.selection.threshold import BEST_LABELS
from gpulin._storage.record import ModelRecord, name_of
from gpulin._validation import warn

_AIMS = ("min_precision", "min_recall")
_ON_HELD_OUT = (*_AIMS, "tune_thresholds", "calibrate", "suspects")
IN_MEMORY_OPTIONS = ("cv", *_ON_HELD_OUT)
_FOLDS = 5
# What is predicted for a row that no class is sure enough of.
_UNSURE = "?"
_CONFIDENCE = 0.99


def check_options(options: Namespace) -> None:
    """Refuse those that would have no effect."""
    for names, needed in (
        (("group", "time_order"), IN_MEMORY_OPTIONS),
        (("scoring",), ("cv",)),
        (("confidence",), _AIMS),
        (("fallback",), ("min_precision",)),
    ):
        if all(getattr(options, name) is None for name in needed):
            flags = " or ".join(f"--{name.replace('_', '-')}" for name in needed)
            refuse_options(options, names, f"without {flags}")


def class_weights(given: list[tuple[str, float]], names: list[str], classes: list[Any]) -> Any:
    """`--class-weight`'s, for the classes that have these names."""
    if any(weight is None for _, weight in given):
        if len(given) > 1:
            raise ValueError("--class-weight takes either balanced, or weights by label.")
        return "balanced"
    places = (names.index(known_spelling(name, names, "--class-weight")) for name, _ in given)
    return {classes[place]: weight for place, (_, weight) in zip(places, given, strict=True)}


def fit_decisions(
    classifier: Any,
    X: Any,
    y: Any,
    label_names: list[str] | None,
    groups: list[str] | None,
    options: Namespace,
) -> tuple[ModelRecord, HeldOut | None]:
    """The trained model, and its classifier's held-out scores if the options need them."""
    labels = read_labels(y, y.shape[0])
    classes = labels.classes.tolist()
    names = label_names or list(map(name_of, classes))
    positive = (
        None if options.positive is None else positive_name(options.positive, names, y.ndim > 1)
    )
    pos_label = None if positive is None else classes[names.index(positive)]
    if options.calibrate and labels.multilabel:
        raise ValueError("--calibrate is for one label a row. --model logistic has probabilities.")
    if options.class_weight:
        table = class_weights(options.class_weight, names, classes)
        if labels.multilabel and table != "balanced":
            table = [{0: 1.0, 1: table.get(label, 1.0)} for label in classes]
        classifier.set_params(class_weight=table)
    aim, cv = _aim(labels, names, options), _splitter(labels, groups, options)
    given = Given(X, y, None, groups and np.unique(groups, return_inverse=True)[1])
    if options.cv:
        classifier.set_params(cv=cv, scoring=options.scoring, pos_label=pos_label)
        _fit(classifier, X, y, groups=given.groups)
        cv = _FOLDS if cv == options.cv else cv
    else:
        _fit(classifier, X, y)

    plain = classifier
    if options.cv:  # the folds take the chosen C, and don't each search again
        kept = {name: getattr(classifier, name) for name in ("class_weight", "prune", "device")}
        plain = MODELS[options.model or "svm"](C=classifier.C_, **kept)
        plain.classes_ = classifier.classes_
    model, raw, is_shared = classifier, None, aim.get("average") == "micro"
    needs = [name for name in _ON_HELD_OUT if getattr(options, name) is not None]
    if needs[is_shared:]:
        raw = held_out_scores(plain, given, cv)
    held = raw
    if is_shared:
        held = held_out_scores(plain, given, cv, best=min(BEST_LABELS, len(classes)))
    if options.calibrate and raw:
        usual = "sigmoid" if labels.outputs == 1 else "temperature"
        model = calibrate(
            model, raw, usual if options.calibrate == "auto" else options.calibrate, cv
        )
        held = calibrated_scores(model, raw)
    if aim:
        cv = cv if held else None
        chooser = gpulin.ThresholdClassifier(clone(model), pos_label=pos_label, cv=cv, **aim)
        model = chooser._fit_to_held_out(model, labels, held)
    return ModelRecord(model, None, label_names, positive), raw


def positive_name(given: str, names: list[str], multilabel: bool) -> str:
    if multilabel or len(names) != 2:
        kind = "labels" if multilabel else "classes"
        raise ValueError(f"--positive is for two classes, but there are {len(names):,} {kind}.")
    return known_spelling(given, names, "--positive")


def _fit(classifier: Any, X: Any, y: Any, **more: Any) -> None:
    shows = hasattr(classifier, "verbose") and sys.stderr.isatty()
    if shows:
        classifier.verbose = 1
    classifier.fit(X, y, **more)
    if shows:
        classifier.verbose = 0  # the bar was for this terminal


def _aim(labels: Labels, names: list[str], options: Namespace) -> dict[str, Any]:
    """`ThresholdClassifier`'s arguments, or none if there are to be no thresholds."""
    aim = {name: x for name in (*_AIMS, "confidence") if (x := getattr(options, name)) is not None}
    has_rivals = labels.outputs > 1 and not labels.multilabel
    if options.tune_thresholds:
        aim["average"] = "micro" if labels.multilabel else "macro"
    if not labels.multilabel:
        refuse_options(options, ("keep_top_label",), "to one label a row")
    if labels.multilabel:
        refuse_options(options, ("fallback",), "to several labels a row")
        if options.keep_top_label:
            aim = (aim or {"threshold": 0.0}) | {"keep_top_label": True}
    elif has_rivals and options.min_recall is not None:
        refuse_options(options, ("confidence",), "to --min-recall for three classes or more")
    elif options.min_precision is not None and (has_rivals or options.fallback is not None):
        fallback = _UNSURE if options.fallback is None else options.fallback
        if fallback in names:
            raise ValueError(f"{fallback!r} is a class, so pass --fallback for the unsure rows.")
        if options.positive is not None:
            warn("With --fallback, the precision is that of both classes' answers together.")
        aim = {"confidence": _CONFIDENCE, "fallback": fallback} | aim
    return aim


def _splitter(labels: Labels, groups: list[str] | None, options: Namespace) -> Any:
    count = options.cv or _FOLDS
    if options.time_order:
        return TimeSeriesSplit(count)
    if groups is None:
        return count
    if (found := len(set(groups))) < 2:
        raise ValueError("--group needs two groups or more, and every row has the same.")
    # Balancing the classes takes a step in Python for each group, and many balance themselves.
    kind = GroupKFold if labels.multilabel or found > 1000 else StratifiedGroupKFold
    return kind(min(count, found))


def describe_decisions(record: ModelRecord) -> list[str]:
    """What the thresholds reached on held-out rows."""
    model, names = record.final, record.names
    if not isinstance(model, gpulin.ThresholdClassifier) or model.cv is None:
        return []
    if model.average == "micro":
        return [f"Held out: the best threshold for all labels is {model.thresholds_[0]:.3f}."]
    if model.fallback is not None:
        return [
            f"Held out: {model.coverage_:.4f} of the rows are answered, with precision "
            f"{model.answered_precision_:.4f}. The rest get {model.fallback!r}."
        ]
    rates = f"precision {model.precision_.mean():.4f} and recall {model.recall_.mean():.4f}"
    if len(model.thresholds_) == 1:
        return [f"Held out: {names[not model._is_for_first_class]!r} has {rates}."]
    return [f"Held out: the mean {'label' if record.multilabel else 'class'} has {rates}."]


def write_suspects(path: str, held: HeldOut, names: list[str], X: Any, origins: Origins) -> int:
    """Returns how many there are."""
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
    write_rows(path, header, map(cells, rows.tolist(), rivals.tolist(), strengths.tolist()))
    return len(rows)
