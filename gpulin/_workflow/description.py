"""What can be told of a saved model."""

from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline

from gpulin._arrays.unused import nonzero_rows
from gpulin._estimators.selection.scorers import score_name
from gpulin._storage.container import MAX_BYTES
from gpulin._storage.record import ModelRecord, layers
from gpulin._workflow.labels import MANY_CLASSES
from gpulin._workflow.reading import table_step
from gpulin._workflow.saved import column_kinds, feature_numbers, load_record
from gpulin.text import top_features

_MAX_LISTED_CLASSES = 100


class Description(NamedTuple):
    steps: list[str]
    columns: dict[str, str]
    """The kind of each of a table's."""
    facts: dict[str, Any]
    strongest: dict[str, list[Any]]
    """Each class's features, if the classes are few and the features have names."""


def describe(path: str, top: int = 10, max_model_bytes: int = MAX_BYTES) -> Description:
    record = load_record(path, max_model_bytes)
    model = record.model
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    with sklearn.config_context(print_changed_only=True):
        lines = [" ".join(repr(step).split()) for step in steps]
    return Description(
        lines, column_kinds(table_step(record)), _facts(record), _strongest(record, top)
    )


def _facts(record: ModelRecord) -> dict[str, Any]:
    final, names, reading = record.final, record.names, record.reader_options or {}
    facts: dict[str, Any] = {}
    if names:
        kind = "Labels" if record.multilabel else "Classes"
        listed = names if len(names) <= MANY_CLASSES else [*names[:MANY_CLASSES], "..."]
        facts[f"{kind} ({len(names):,})"] = ", ".join(listed)
    linear = layers(final)[-1]
    if hasattr(linear, "coef_"):
        used = len(nonzero_rows(linear._weights))
        facts["Features"] = f"{linear.coef_.shape[-1]:,}, of which {used:,} have a weight"
        if hasattr(linear.coef_, "nnz"):
            facts["Weights kept"] = f"{linear.coef_.nnz:,}"
        facts["Trained on"] = getattr(linear, "device_", "an unknown device")
    abstains = getattr(final, "fallback", None) is not None
    has_one_cutoff, of = getattr(final, "_has_one_cutoff", False), ""
    if len(getattr(final, "thresholds_", ())) == 1:
        of = f" of {names[not final._is_for_first_class]}"
    if has_one_cutoff:
        measure = "probability" if final._on_probabilities() else "lead"
        facts["Answers"] = f"the best class if its {measure} is above {final.thresholds_[0]:.4g}"
    for title, owner, name in (
        ("Chosen C", linear, "C_"),
        ("Chosen alpha", linear, "alpha_"),
        (f"Validation score{_scoring(linear)}", linear, "best_score_"),
        ("Duality gap", linear, "optimality_gap_"),
        (f"Thresholds{of}", None if has_one_cutoff else final, "thresholds_"),
        ("Held-out coverage", final if abstains else None, "coverage_"),
        ("Held-out precision of the answers", final if abstains else None, "answered_precision_"),
        (f"Held-out precision{of}", final, "precision_"),
        (f"Held-out recall{of}", final, "recall_"),
    ):
        if hasattr(owner, name):
            facts[title] = _numbers(np.ravel(getattr(owner, name)))
    if shown := [f"{name}={value!r}" for name, value in reading.items() if name != "columns"]:
        facts["Reads with"] = ", ".join(shown)
    return facts


def _numbers(values: np.ndarray) -> str:
    if len(values) < MANY_CLASSES:
        return ", ".join(f"{value:.4g}" for value in values)
    if not np.ptp(values) > 0:
        return f"{values[0]:.4g} for all"
    return f"{values.min():.4g} to {values.max():.4g}, with a mean of {values.mean():.4g}"


def _scoring(search: Any) -> str:
    scoring = getattr(search, "scoring", None)
    return f" ({score_name(search, scoring)})" if isinstance(scoring, str) else ""


def _strongest(record: ModelRecord, count: int) -> dict[str, list[Any]]:
    if not 0 < len(record.names) <= _MAX_LISTED_CLASSES:
        return {}
    try:
        top = top_features(record.model, count, feature_names=feature_numbers(record))
    except ValueError:  # hashed features have no names
        return {}
    return {name: [x for x, _ in own] for name, own in zip(record.names, top.values(), strict=True)}
