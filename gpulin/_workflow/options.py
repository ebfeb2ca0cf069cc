"""The options of training, evaluating and predicting, named as the command's flags are."""

# ruff: noqa: RUF009

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpulin import _validation as rules
from gpulin._estimators.selection.threshold import CONFIDENCE
from gpulin._storage.container import MAX_BYTES
from gpulin._storage.record import name_of
from gpulin._tables.vectorizer import MAX_CATEGORIES
from gpulin._workflow.reading.options import PATH, Reading, flag, refuse_options, setting, switch
from gpulin.io._fields import MAX_ROWS
from gpulin.io._read import COLUMN, COLUMNS

_MODELS = ("svm", "logistic", "nbsvm", "nb", "cnb", "ridge", "sgd", "perceptron")
_SCORINGS = [
    *("accuracy", "balanced_accuracy", "roc_auc", "average_precision", "neg_log_loss"),
    "top_5_accuracy",
    *(x + y for x in ("f1", "precision", "recall") for y in ("", "_macro", "_micro", "_weighted")),
]
FOLDS = 5
AIMS = ("min_precision", "min_recall")
ON_HELD_OUT = (*AIMS, "tune_thresholds", "calibrate", "suspects")
IN_MEMORY = ("cv", *ON_HELD_OUT)
FEATURE_OPTIONS = ("ngrams", "chars", "min_count", "hash_bits")

_LABEL = rules.Rule("a label", lambda x: isinstance(x, str) or rules.FLAG.accepts(x)) | rules.NUMBER
_LENGTHS = rules.COUNT | rules.Rule(
    "a pair of them, in order",
    lambda x: (
        isinstance(x, tuple) and len(x) == 2 and all(map(rules.COUNT.accepts, x)) and x[0] <= x[1]
    ),
)
_CLASS_WEIGHTS = rules.one_of("balanced") | rules.Rule(
    "a dict from labels to weights",
    lambda x: isinstance(x, Mapping) and all(map(rules.NON_NEGATIVE.accepts, x.values())),
)
_CROSSES = rules.Rule(
    "a list of tuples of two columns or more",
    lambda x: (
        isinstance(x, list)
        and all(len(np.shape(own)) == 1 < len(own) and COLUMNS.accepts(own) for own in x)
    ),
)
_DEVICE = rules.Rule("the name of a device", lambda x: isinstance(x, str))


def _between(low: int, high: int) -> rules.Rule:
    expected = f"an integer from {low} to {high}"
    return rules.Rule(expected, lambda x: rules.COUNT.accepts(x) and low <= x <= high)


@dataclasses.dataclass(kw_only=True)
class _Common(Reading):
    max_model_bytes: int = setting(rules.COUNT, MAX_BYTES)
    verbose: bool = setting(rules.FLAG, False)


@dataclasses.dataclass(kw_only=True)
class Prediction(_Common):
    id: Any = setting(COLUMN)
    scores: bool = setting(rules.FLAG, False)
    probabilities: bool = setting(rules.FLAG, False)
    explain: bool = setting(rules.FLAG, False)
    top: int | None = setting(rules.COUNT)


@dataclasses.dataclass(kw_only=True)
class Evaluation(_Common):
    positive: Any = setting(_LABEL)
    mistakes: Any = setting(PATH)
    plot: Any = setting(PATH)
    reliability: Any = setting(PATH)


@dataclasses.dataclass(kw_only=True)
class Training(_Common):
    output: Any = setting(PATH)
    test: Any = setting(PATH)
    test_labels: Any = setting(PATH)
    device: str = setting(_DEVICE, "auto")
    model: str | None = setting(rules.one_of(*_MODELS))
    C: float | None = setting(rules.POSITIVE)
    cv: int | None = setting(_between(2, 1000), on=FOLDS)
    scoring: str | None = setting(rules.one_of(*_SCORINGS))
    class_weight: Any = setting(_CLASS_WEIGHTS)
    prune: float | None = setting(rules.NON_NEGATIVE, on=0.05)
    max_classes: int | None = setting(rules.COUNT)

    positive: Any = setting(_LABEL)
    calibrate: str | None = setting(rules.one_of("auto", "temperature", "sigmoid"), on="auto")
    min_precision: float | None = setting(rules.SHARE)
    min_recall: float | None = setting(rules.SHARE)
    tune_thresholds: bool | None = switch()
    keep_top_label: bool | None = switch()
    confidence: float | None = setting(CONFIDENCE)
    fallback: Any = setting(_LABEL)
    suspects: Any = setting(PATH | rules.FLAG, on=True)
    group: Any = setting(COLUMN)
    time_order: bool | None = switch()

    stream: bool = setting(rules.FLAG, False)
    epochs: int | None = setting(rules.COUNT)
    checkpoint: Any = setting(PATH)
    from_: Any = setting(PATH | rules.Rule("a model", lambda x: hasattr(x, "predict")))

    all_columns: bool | None = switch()
    numeric: Any = setting(COLUMNS)
    categorical: Any = setting(COLUMNS)
    date: Any = setting(COLUMNS)
    ignore: Any = setting(COLUMNS)
    cross: Any = setting(_CROSSES)
    max_rows: int = setting(rules.COUNT, MAX_ROWS)
    max_categories: int = setting(rules.COUNT, MAX_CATEGORIES)

    ngrams: Any = setting(_LENGTHS)
    chars: Any = setting(_LENGTHS, on=(2, 5))
    min_count: int | None = setting(rules.COUNT)
    hash_bits: int | None = setting(_between(1, 30))

    _exclusive = (
        ("C", "cv"),
        ("ngrams", "chars"),
        ("min_count", "hash_bits"),
        (*AIMS, "tune_thresholds"),
        ("group", "time_order"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        lengths = (self.ngrams, self.chars)
        self.ngrams, self.chars = ((1, x) if rules.COUNT.accepts(x) else x for x in lengths)
        self.fallback = None if self.fallback is None else name_of(self.fallback)
        for names, needed in (
            (("group", "time_order"), IN_MEMORY),
            (("scoring",), ("cv",)),
            (("confidence",), AIMS),
            (("fallback",), ("min_precision",)),
            (("test_labels",), ("test",)),
        ):
            if all(getattr(self, name) is None for name in needed):
                refuse_options(self, names, f"without {' or '.join(map(flag, needed))}")

    @property
    def streams(self) -> bool:
        return self.stream or self.from_ is not None or self.checkpoint is not None
