"""`gpulin train`."""

import functools
import itertools
import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sklearn.pipeline import make_pipeline
from tqdm import tqdm

import gpulin
from gpulin._arrays import output_backend
from gpulin._cli.data import Source, joined_rows, refuse_options
from gpulin._cli.decisions import (
    IN_MEMORY_OPTIONS,
    check_options,
    class_weights,
    describe_decisions,
    fit_decisions,
    positive_name,
    write_suspects,
)
from gpulin._cli.evaluate import count_outcomes, format_report
from gpulin._cli.labels import checked_labels, distinct_labels, indicator
from gpulin._cli.models import (
    FEATURE_OPTIONS,
    check_table,
    fewer_features,
    fit_transform,
    new_classifier,
    new_vectorizers,
)
from gpulin._cli.output import Origins, check_report_path
from gpulin._cli.roles import KIND_OPTIONS
from gpulin._cli.saved import load_trained, read_for
from gpulin._cli.tables import describe_columns
from gpulin._storage.container import starts_as_model
from gpulin._storage.record import ModelRecord, label_array, layers, name_of
from gpulin._streaming import Chunks, fit_stream
from gpulin._streaming.updates import continued_by_sgd
from gpulin._validation import warn
from gpulin.io._fields import as_columns

CHUNK_ROWS = 2_000
# These may change between a killed run and its sequel.
_FREE_OPTIONS: tuple[str, ...] = ("output", "test", "device", "checkpoint")
_FREE_OPTIONS += ("max_rows", "max_columns", "max_categories")
_CHUNKS_THAT_FIT_A_TABLE = 50
_MAX_LISTED_COLUMNS = 50
_SVMS = (gpulin.LinearSVC, gpulin.LinearSVCCV)


def run(options: Namespace) -> None:
    start = time.perf_counter()
    output_backend(options.device, None)  # refuses a device that doesn't work
    _check_paths(options)
    check_options(options)
    streaming = options.stream or options.start or options.checkpoint
    record, rows, remarks = (_train_streaming if streaming else _train_in_memory)(options)
    linear = layers(record.final)[-1]
    chosen = f", with C={linear.C_:g}" if hasattr(linear, "C_") else ""
    print(
        f"{options.output}: {type(record.final).__name__} on {rows:,} rows, "
        f"{record.final.n_features_in_:,} features and {len(record.names):,} classes{chosen}, in "
        f"{time.perf_counter() - start:.1f} s",
        *remarks,
        sep="\n",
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
    check_report_path(options.suspects, [output, *inputs])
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


def _train_in_memory(options: Namespace) -> tuple[ModelRecord, int, list[str]]:
    refuse_options(options, ("epochs",), "without --stream")
    classifier, origins = new_classifier(options, streaming=False), Origins()
    is_traced = options.suspects is not None or options.group is not None
    source = Source(
        options.data, options, group=options.group, origins=origins if is_traced else None
    )
    steps = new_vectorizers(options, source, streaming=False)
    ((X, labels),) = checked_labels(source.read(), source.name, options)
    names = sorted(distinct_labels(labels)) if isinstance(labels[0], list) else None
    y = label_array(labels) if names is None else indicator(labels, names)
    inputs, groups = X if options.suspects and source.kind != "svmlight" else None, None
    if inputs and source.kind == "table":  # those that are ignored were not read
        inputs = {x: own for x, own in X.items() if source.column_kinds.get(x) != "ignore"}
    if options.group is not None:  # a row with no group is one of its own
        groups = [own.strip() or f"\n{row}" for row, own in enumerate(origins.ids)]
    X = tqdm(X, unit=" rows", disable=None, leave=False) if source.kind == "text" else X
    try:
        for step in steps:
            X = fit_transform(step, X)
        if source.kind == "table":
            _report_table(steps[0], source, options)
        with _advising(fewer_features(options, source)):
            record, held = fit_decisions(classifier, X, y, names, groups, options)
    except ValueError as error:
        raise ValueError(f"{source.name}: {error}") from None
    record = record._replace(model=_joined(steps, record.model), reader_options=source.settled)
    record.save(options.output)
    remarks = describe_decisions(record)
    if held and options.suspects:
        count = write_suspects(options.suspects, held, record.names, inputs, origins)
        remarks.append(f"{options.suspects}: {count:,} rows whose labels may be wrong")
    return record, len(labels), remarks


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


def _train_streaming(options: Namespace) -> tuple[ModelRecord, int, list[str]]:
    refuse_options(
        options, ("C", "min_count", "prune", "keep_top_label", *IN_MEMORY_OPTIONS), "to streaming"
    )
    if ("balanced", None) in (options.class_weight or ()):
        raise ValueError("--class-weight balanced does not apply to streaming. Give LABEL=WEIGHT.")
    if options.start:
        decided = ("model", *FEATURE_OPTIONS, "all_columns", *KIND_OPTIONS)
        refuse_options(options, decided, "with --from, whose model decides")
        start = load_trained(options.start, options.max_model_bytes)
        if type(start.final) in _SVMS and start.final.multi_class == "ovr":
            start = continued_by_sgd(start)
        if not hasattr(start.final, "partial_fit"):
            raise ValueError(
                f"{options.start} cannot be updated. Train it with --stream, or with --model "
                "svm, sgd, perceptron, nb or cnb, and without calibration or thresholds."
            )
        if "class_weight" not in start.final.get_params():
            refuse_options(options, ("class_weight",), "to naive Bayes")
        elif start.final.class_weight == "balanced":
            start.final.class_weight = None
            warn("Balanced class weights were for the earlier rows, and these get none.")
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
        record, rows = fit_stream(
            start,
            checked_labels(chunks, ", ".join(options.data), options, start.names),
            epochs=options.epochs,
            scale_alpha=not options.start and isinstance(start.final, gpulin.SGDClassifier),
            prepare=functools.partial(_with_class_options, options),
            output=options.output,
            checkpoint=options.checkpoint,
            job=_describe_job(options),
            verbose=sys.stderr.isatty(),
        )
    return record, rows, []


def _with_class_options(options: Namespace, record: ModelRecord, classes: list[Any]) -> ModelRecord:
    several, names = (
        record.label_names is not None or record.multilabel,
        list(map(name_of, classes)),
    )
    if options.class_weight:
        if several:
            raise ValueError("--class-weight does not apply to streaming several labels a row.")
        record.final.set_params(class_weight=class_weights(options.class_weight, names, classes))
    if options.positive is None:
        return record
    return record._replace(positive=positive_name(options.positive, names, several))


def _describe_job(options: Namespace) -> dict[str, Any]:
    job = {name: value for name, value in vars(options).items() if name not in _FREE_OPTIONS}
    for name, paths in (("data", options.data), ("start", [options.start])):
        if paths[0] is not None:
            statuses = [os.stat(path) for path in paths if path != "-"]
            job[name] = [x for status in statuses for x in (status.st_size, status.st_mtime_ns)]
    return job


def _joined(vectorizers: list[Any], classifier: Any) -> Any:
    return make_pipeline(*vectorizers, classifier) if vectorizers else classifier
