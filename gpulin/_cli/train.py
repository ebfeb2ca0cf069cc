"""`gpulin train`."""

import itertools
import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from tqdm import tqdm

import gpulin
from gpulin._arrays import output_backend
from gpulin._cli.data import Source, joined_rows, refuse_options
from gpulin._cli.evaluate import count_outcomes, format_report
from gpulin._cli.labels import checked_labels, distinct_labels, indicator
from gpulin._cli.models import (
    FEATURE_OPTIONS,
    MODELS,
    check_table,
    fewer_features,
    fit_transform,
    new_classifier,
    new_vectorizers,
)
from gpulin._cli.roles import KIND_OPTIONS
from gpulin._cli.saved import load_trained, read_for
from gpulin._cli.tables import describe_columns
from gpulin._storage.container import starts_as_model
from gpulin._storage.record import ModelRecord, label_array
from gpulin._streaming import Chunks, fit_stream
from gpulin._validation import warn
from gpulin.io._fields import as_columns

CHUNK_ROWS = 2_000
# These may change between a killed run and its sequel.
_FREE_OPTIONS: tuple[str, ...] = ("output", "test", "device", "checkpoint")
_FREE_OPTIONS += ("max_rows", "max_columns", "max_categories")
_CHUNKS_THAT_FIT_A_TABLE = 50
_MAX_LISTED_COLUMNS = 50
# What is predicted for a row that no class is sure enough of.
_UNSURE = "?"


def run(options: Namespace) -> None:
    start = time.perf_counter()
    output_backend(options.device, None)  # refuses a device that doesn't work
    _check_paths(options)
    streaming = options.stream or options.start or options.checkpoint
    record, rows = _train_streaming(options) if streaming else _train_in_memory(options)
    chosen = f", with C={record.final.C_:g}" if hasattr(record.final, "C_") else ""
    print(
        f"{options.output}: {type(record.final).__name__} on {rows:,} rows, "
        f"{record.final.n_features_in_:,} features and {len(record.names):,} classes{chosen}, in "
        f"{time.perf_counter() - start:.1f} s"
    )
    if options.test:
        print(format_report(count_outcomes(record, options.test, options).report()))


def _check_paths(options: Namespace) -> None:
    """Before the work, and so that no file but a model is written over."""
    output = options.output
    if not os.path.isdir(os.path.dirname(os.path.realpath(output))):
        raise ValueError(f"{output}: its folder does not exist.")
    if os.path.isdir(output):
        raise ValueError(f"{output} is a folder. Give the name of a file.")
    if os.path.isfile(output) and os.path.getsize(output) and not starts_as_model(output):
        raise ValueError(f"{output} exists and is not a model. Remove it, or give another name.")
    inputs = [*options.data, options.test]
    if inputs.count("-") > 1:
        raise ValueError("Of DATA and --test, only one can be standard input.")
    for path in inputs:
        if path not in (None, "-"):
            os.stat(path)
    if options.checkpoint and "-" in options.data:
        raise ValueError("--checkpoint needs a file, to tell that a later run has the same data.")
    for path in filter(None, (output, options.start, *inputs)):
        if options.checkpoint and Path(options.checkpoint).resolve() == Path(path).resolve().parent:
            raise ValueError(f"{path} is in the checkpoint, which is removed at the end. Move one.")


def _train_in_memory(options: Namespace) -> tuple[ModelRecord, int]:
    refuse_options(options, ("epochs",), "without --stream")
    classifier, source = new_classifier(options, streaming=False), Source(options.data, options)
    steps = new_vectorizers(options, source, streaming=False)
    ((X, labels),) = checked_labels(source.read(), source.name, options)
    names = sorted(distinct_labels(labels)) if isinstance(labels[0], list) else None
    y = label_array(labels) if names is None else indicator(labels, names)
    X = tqdm(X, unit=" rows", disable=None, leave=False) if source.kind == "text" else X
    try:
        for step in steps:
            X = fit_transform(step, X)
        if source.kind == "table":
            _report_table(steps[0], source, options)
        with _advising(fewer_features(options, source)):
            classifier = _fit(classifier, X, y, options)
    except ValueError as error:
        raise ValueError(f"{source.name}: {error}") from None
    record = ModelRecord(_joined(steps, classifier), source.settled, names)
    record.save(options.output)
    return record, len(y)


def _report_table(table: Any, source: Source, options: Namespace) -> None:
    check_table(table, options)
    print("Label:", ", ".join(map(str, as_columns(source.settled["label"]))))
    for title, names in describe_columns(table.kinds_, _MAX_LISTED_COLUMNS).items():
        print(f"{title}: {names}", flush=True)


def _fit_on_first_rows(table: Any, source: Source, chunks: Chunks, options: Namespace) -> Chunks:
    """The same chunks, once the first of them have fitted a table's vectorizer."""
    chunks = iter(chunks)
    if not (first := list(itertools.islice(chunks, _CHUNKS_THAT_FIT_A_TABLE))):
        raise ValueError(f"{source.name}: no row has a label.")
    _report_table(table.fit(joined_rows([X for X, _ in first])), source, options)
    if len(first) == _CHUNKS_THAT_FIT_A_TABLE:
        rows = sum(len(y) for _, y in first)
        warn(f"{source.name}: only the first {rows:,} rows settle the scales and the categories.")
    return itertools.chain(first, chunks)


@contextmanager
def _advising(advice: str) -> Iterator[None]:
    """An estimator that lacks memory cannot know which flags made its input."""
    try:
        yield
    except MemoryError as error:
        if "(--" in str(error):
            raise
        raise MemoryError(f"{str(error).rstrip('.') or 'out of memory'}. {advice}") from None


def _fit(classifier: Any, X: Any, y: np.ndarray, options: Namespace) -> Any:
    _show_progress(classifier, sys.stderr.isatty())
    if options.min_precision is not None:
        if options.cv:
            chosen = classifier.fit(X, y).C_
            classifier = MODELS[options.model or "svm"](C=chosen, device=options.device)
        fallback = _UNSURE if y.ndim == 1 and len(set(y.tolist())) > 2 else None
        aim = {"min_precision": options.min_precision, "fallback": fallback}
        classifier = gpulin.ThresholdClassifier(classifier, **aim)
    _show_progress(classifier.fit(X, y), False)  # the bar was for this terminal
    return classifier


def _show_progress(classifier: Any, shown: bool) -> None:
    for part in (classifier, *(getattr(classifier, x, None) for x in ("estimator", "estimator_"))):
        if part is not None and hasattr(part, "verbose"):
            part.verbose = int(shown)


def _train_streaming(options: Namespace) -> tuple[ModelRecord, int]:
    refuse_options(options, ("C", "cv", "min_count", "min_precision"), "to streaming")
    if options.start:
        decided = ("model", *FEATURE_OPTIONS, "all_columns", *KIND_OPTIONS)
        refuse_options(options, decided, "with --from, whose model decides")
        start = load_trained(options.start, options.max_model_bytes)
        if not hasattr(start.final, "partial_fit"):
            raise ValueError(f"{options.start} cannot be updated. Train it with --stream.")
        start.final.set_params(device=options.device)
        chunks, advice = read_for(start, options.data, options, chunk_rows=CHUNK_ROWS), ""
    else:
        classifier, source = new_classifier(options, streaming=True), Source(options.data, options)
        steps = new_vectorizers(options, source, streaming=True)
        start = ModelRecord(_joined(steps, classifier), source.settled)
        chunks, advice = source.read(CHUNK_ROWS), fewer_features(options, source)
        if source.kind == "table":
            chunks = _fit_on_first_rows(steps[0], source, chunks, options)
    with _advising(advice):
        return fit_stream(
            start,
            checked_labels(chunks, ", ".join(options.data), options, start.names),
            epochs=options.epochs,
            scale_alpha=not options.start and isinstance(start.final, gpulin.SGDClassifier),
            output=options.output,
            checkpoint=options.checkpoint,
            job=_describe_job(options),
            verbose=sys.stderr.isatty(),
        )


def _describe_job(options: Namespace) -> dict[str, Any]:
    job = {name: value for name, value in vars(options).items() if name not in _FREE_OPTIONS}
    for name, paths in (("data", options.data), ("start", [options.start])):
        if paths[0] is not None:
            statuses = [os.stat(path) for path in paths if path != "-"]
            job[name] = [x for status in statuses for x in (status.st_size, status.st_mtime_ns)]
    return job


def _joined(vectorizers: list[Any], classifier: Any) -> Any:
    return make_pipeline(*vectorizers, classifier) if vectorizers else classifier
