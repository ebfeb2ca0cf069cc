"""From files to a trained model and a report."""

import copy
import dataclasses
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from tqdm import tqdm

from gpulin._arrays import output_backend
from gpulin._estimators.selection.folds import Given
from gpulin._storage.record import ModelRecord, label_array, layers
from gpulin._validation import Rule, require
from gpulin._workflow.decisions import fit_decisions, held_out_figures, list_suspects
from gpulin._workflow.evaluation import count_outcomes
from gpulin._workflow.labels import checked_labels, indicator
from gpulin._workflow.lists import check_list_path, check_output_path
from gpulin._workflow.models import (
    check_table,
    fewer_features,
    fit_transform,
    new_classifier,
    new_vectorizers,
)
from gpulin._workflow.options import FEATURE_OPTIONS, IN_MEMORY, Training
from gpulin._workflow.reading import (
    KIND_OPTIONS,
    PATH,
    Origins,
    Source,
    as_columns,
    distinct_labels,
    read_for,
    refuse_options,
    table_step,
    without_columns,
)
from gpulin._workflow.saved import column_kinds, load_trained
from gpulin._workflow.streaming.anchored import remember
from gpulin._workflow.streaming.fit import fit_stream
from gpulin._workflow.streaming.updates import prepare_update
from gpulin._workflow.table_checks import note_mirrors

Report = dict[str, Any]
Tell = Callable[[Report], None]
CHUNK_ROWS = 2_000
# These may change between a killed run and its sequel.
_FREE_OPTIONS = ("output", "test", "test_labels", "device", "checkpoint", "verbose")
_PATHS = PATH | Rule(
    "a list of paths",
    lambda x: isinstance(x, list | tuple) and bool(x) and all(map(PATH.accepts, x)),
)


def train(data: Any, *, on_report: Tell | None = None, **options: Any) -> tuple[Any, Report]:
    """Train a classifier on files, as `gpulin train` does. What is guessed comes as warnings.

    Parameters
    ----------
    data : path or list of paths
        Tables, files or folders of documents, vectors, or svmlight files.
    on_report : callable, optional
        Gets each part of the report, as a dict, as soon as it is known.
    **options
        The command's flags, by their names: `model="logistic"`, `min_precision=0.9`, `stream=True`.
        True stands for a flag with no value, and a list for a repeated one. Columns are given by
        name, or by number from 0. `class_weight` is "balanced" or a dict, and a range of lengths is
        a pair. `from_` is a model or its file, and is left as it is. Without `output` nothing is
        saved, and `suspects=True` writes no file either. `verbose=True` shows progress bars.

    Returns
    -------
    model : estimator
        The classifier, after its vectorizer in a pipeline if it needs one. It remembers how the
        files were read, also through `save` and `load`.
    report : dict
        `model`, `rows`, `features`, `classes`, `multilabel` and `seconds`. Where they apply, a
        table's `label` and the kinds of its `columns`, the chosen `C`, what thresholds reached
        on `held_out` rows, the `suspects`, and `evaluate`'s report of the `test` file.
    """
    start, asked, report = time.perf_counter(), Training(**options), Report()
    require("data", data, _PATHS)
    paths = list(map(os.fspath, [data] if PATH.accepts(data) else data))

    def tell(part: Report) -> None:
        report.update(part)
        if on_report:
            on_report(part)

    output_backend(asked.device, None)  # refuses a device that doesn't work
    _check_paths(paths, asked)
    fit = _train_streaming if asked.streams else _train_in_memory
    record, summary = fit(paths, asked, tell)
    final, linear = record.final, layers(record.final)[-1]
    summary |= {"model": type(final).__name__, "features": final.n_features_in_}
    summary |= {"classes": record.names, "multilabel": record.multilabel}
    if asked.cv or (not asked.streams and getattr(linear, "C", 1) != (asked.C or 1)):
        summary["C"] = float(linear.C_ if asked.cv else linear.C)
    tell(summary | {"seconds": time.perf_counter() - start})
    if asked.test:
        reading = dataclasses.replace(asked, labels=asked.test_labels, weight=None)
        tell({"test": count_outcomes(record, asked.test, reading).report()})
    kept = zip(record._fields[1:], record[1:], strict=True)
    vars(record.model).update({f"{name}_": x for name, x in kept if x is not None})
    return record.model, report


def _check_paths(paths: list[str], options: Training) -> None:
    """Before the work, and so that no file but a model is written over."""
    check_output_path(output := options.output, (), is_model=True)
    inputs = [*paths, options.test, options.labels, options.test_labels]
    if PATH.accepts(options.suspects):
        check_list_path(options.suspects, [output, *inputs])
    if inputs.count("-") > 1:
        raise ValueError("Of DATA and --test, only one can be standard input.")
    for path in inputs:
        if path not in (None, "-"):
            os.stat(path)
    if not options.checkpoint:
        return
    if "-" in paths or not (options.from_ is None or PATH.accepts(options.from_)):
        raise ValueError("--checkpoint needs a file, to tell that a later run has the same data.")
    for path in filter(None, (output, options.from_, *inputs)):
        if (folder := Path(options.checkpoint).resolve()) == Path(path).resolve():
            raise ValueError(f"--checkpoint needs a folder of its own, and not {path}.")
        if folder == Path(path).resolve().parent:
            raise ValueError(f"{path} is in the checkpoint, which is removed at the end. Move one.")


def _train_in_memory(paths: list[str], options: Training, tell: Tell) -> tuple[ModelRecord, Report]:
    refuse_options(options, ("epochs",), "without --stream")
    classifier, origins = new_classifier(options), Origins()
    source = Source(paths, options, group=options.group, origins=origins)
    steps = new_vectorizers(options, source)
    ((X, labels),) = checked_labels(source.read(), source.name, options)
    names = sorted(distinct_labels(labels)) if isinstance(labels[0], list) else None
    y = label_array(labels) if names is None else indicator(labels, names)
    inputs, groups = X if options.suspects and steps else None, None
    if inputs is not None and source.kind == "table":  # those that are ignored were not read
        ignored = [name for name, kind in source.column_kinds.items() if kind == "ignore"]
        inputs = without_columns(X, ignored)
    if options.group is not None:  # a row with no group is one of its own
        keys = [own.strip() or f"\n{row}" for row, own in enumerate(origins.ids)]
        groups = np.unique(np.array(keys, object), return_inverse=True)[1]
    table = X if source.kind == "table" else None
    X = (
        tqdm(X, unit=" rows", disable=not options.verbose, leave=False)
        if source.kind == "text"
        else X
    )
    try:
        for step in steps:
            X = fit_transform(step, X)
        if source.kind == "table":
            tell(_table_report(steps[0], source, options))
            if names is None:
                note_mirrors(table, [x for x, own in steps[0].kinds_.items() if own != "ignore"], y)
        table = table if any(getattr(options, name) for name in IN_MEMORY) else None
        given = Given(X, y, origins.weights, groups)
        with _advising(fewer_features(options, source)):
            record, held = fit_decisions(classifier, given, steps, table, names, options)
    except ValueError as error:
        raise ValueError(f"{source.name}: {error}") from None
    remember(record.model, X, origins.weights)
    record = record._replace(model=_joined(steps, record.model), reader_options=source.settled)
    if options.output:
        record.save(options.output)
    report: Report = {"rows": len(labels)}
    if figures := held_out_figures(record):
        report["held_out"] = figures
    if held and options.suspects:
        found = list_suspects(held, record.names, inputs, origins)
        report["suspects"] = found.records()
        if options.suspects is not True:
            found.write(options.suspects)
    return record, report


def _table_report(table: Any, source: Source, options: Training) -> Report:
    check_table(table, options)
    label = list(map(str, as_columns(source.settled["label"])))
    return {"label": label, "columns": column_kinds(table)}


@contextmanager
def _advising(advice: str) -> Iterator[None]:
    """An estimator that lacks memory cannot know which flags made its input."""
    try:
        yield
    except MemoryError as error:
        if "(--" in str(error):
            raise
        raise MemoryError(f"{str(error).rstrip('.') or 'out of memory'}. {advice}") from None


def _train_streaming(paths: list[str], options: Training, tell: Tell) -> tuple[ModelRecord, Report]:
    refuse_options(
        options, ("C", "min_count", "prune", "keep_top_label", *IN_MEMORY), "to streaming"
    )
    if options.class_weight == "balanced":
        raise ValueError("--class-weight balanced does not apply to streaming. Give LABEL=WEIGHT.")
    origins = Origins()
    if (model := options.from_) is not None:
        decided = ("model", *FEATURE_OPTIONS, "all_columns", "cross", *KIND_OPTIONS)
        refuse_options(options, decided, "with --from, whose model decides")
        is_file = PATH.accepts(model)
        start = load_trained(model if is_file else copy.deepcopy(model), options.max_model_bytes)
        prepare_update(start.final, model if is_file else "The model")
        if not hasattr(start.final, "class_weight"):
            refuse_options(options, ("class_weight",), "to naive Bayes")
        chunks = read_for(start, paths, options, chunk_rows=_chunk_rows(start), origins=origins)
        advice = ""
    else:
        classifier, source = new_classifier(options), Source(paths, options, origins=origins)
        start = ModelRecord(_joined(new_vectorizers(options, source), classifier), source.settled)
        chunks, advice = source.read(_chunk_rows(start)), fewer_features(options, source)

    def on_start(record: ModelRecord) -> None:
        if model is None and table_step(record):
            tell(_table_report(record.steps[0], source, options))

    chunks = checked_labels(chunks, ", ".join(paths), options, start.names)
    weighted = ((X, y, origins.weights) for X, y in chunks)
    job = _describe_job(paths, options) if options.checkpoint else {}
    with _advising(advice):
        record, rows = fit_stream(start, weighted, options, job, on_start)
    return record, {"rows": rows}


def _chunk_rows(record: ModelRecord) -> int:
    """A table's rows are short, and much of its work is done once for a chunk."""
    return CHUNK_ROWS * (25 if table_step(record) else 1)


def _describe_job(paths: list[str], options: Training) -> dict[str, Any]:
    """What a checkpoint must share with the run that takes it up. Its keys are part of the file."""
    job = {x: own for x, own in vars(options).items() if x not in _FREE_OPTIONS and x[:4] != "max_"}
    job["class_weight"] = options.class_weight and list(options.class_weight.items())
    for name, own in (("data", paths), ("start", [job.pop("from_")]), ("labels", [options.labels])):
        statuses = map(os.stat, filter(None, own))
        job[name] = [x for status in statuses for x in (status.st_size, status.st_mtime_ns)] or None
    return job


def _joined(vectorizers: list[Any], classifier: Any) -> Any:
    return make_pipeline(*vectorizers, classifier) if vectorizers else classifier
