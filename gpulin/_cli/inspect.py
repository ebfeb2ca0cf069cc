"""`gpulin inspect`."""

from argparse import Namespace
from typing import Any

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline

import gpulin
from gpulin._arrays.unused import nonzero_rows
from gpulin._cli.saved import load_record, table_step
from gpulin._cli.tables import describe_columns

_MAX_LISTED_CLASSES = 100


def run(options: Namespace) -> None:
    record = load_record(options.path, options.max_model_bytes)
    model = record.model
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    with sklearn.config_context(print_changed_only=True):
        for step in steps:
            print(" ".join(repr(step).split()))
    names, reading = record.names, record.reader_options or {}
    columns = describe_columns(getattr(table_step(record), "kinds_", {}))
    for title, value in (columns | _facts(steps[-1], names, reading)).items():
        print(f"{title}: {value}")
    if 0 < len(names) <= _MAX_LISTED_CLASSES:
        _print_top_features(model, names, reading, options.top)


def _facts(final: Any, names: list[str], reading: dict[str, Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if names:
        kind = "Labels" if getattr(final, "_multilabel", False) else "Classes"
        facts[f"{kind} ({len(names):,})"] = ", ".join(names)
    linear = getattr(final, "estimator_", final)
    linear = linear[-1] if isinstance(linear, Pipeline) else linear
    if hasattr(linear, "coef_"):
        used = len(nonzero_rows(linear.densify().coef_.T))
        facts["Features"] = f"{linear.coef_.shape[-1]:,}, of which {used:,} have a weight"
        facts["Trained on"] = getattr(linear, "device_", "an unknown device")
    for title, owner, name in (
        ("Chosen C", linear, "C_"),
        ("Chosen alpha", linear, "alpha_"),
        ("Validation score", linear, "best_score_"),
        ("Duality gap", linear, "optimality_gap_"),
        ("Thresholds", final, "thresholds_"),
        ("Held-out precision", final, "precision_"),
        ("Held-out recall", final, "recall_"),
    ):
        if hasattr(owner, name):
            facts[title] = ", ".join(f"{value:.4g}" for value in np.ravel(getattr(owner, name)))
    if shown := [f"{name}={value!r}" for name, value in reading.items() if name != "columns"]:
        facts["Reads with"] = ", ".join(shown)
    return facts


def _print_top_features(model: Any, names: list[str], reading: dict[str, Any], count: int) -> None:
    indices = None
    if "zero_based" in reading:  # name features as the file does
        first = int(not reading["zero_based"])
        indices = range(first, first + model.n_features_in_)
    try:
        top = gpulin.text.top_features(model, count, feature_names=indices)
    except ValueError:  # hashed features have no names
        return
    print("Strongest features:")
    for name, features in zip(names, top.values(), strict=True):
        print(f"  {name}: {', '.join(repr(feature) for feature, _ in features)}")
