"""Put the rows' features on disk, and train on random rounds of them."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gpulin._estimators import SGDClassifier
from gpulin._jit.threads import map_behind, map_stream, thread_count
from gpulin._storage.record import ModelRecord, label_array, name_of
from gpulin._workflow.labels import class_weights, positive_name
from gpulin._workflow.options import Training
from gpulin._workflow.reading import table_step
from gpulin._workflow.streaming.anchored import is_anchored, remember
from gpulin._workflow.streaming.checkpoint import STATE, Progress, resume, spool_files
from gpulin._workflow.streaming.features import Features
from gpulin._workflow.streaming.spool import Spool
from gpulin._workflow.streaming.updates import add_new_classes, update_old_classes, with_new_classes
from gpulin._workflow.table_checks import safe_penalty

Chunks = Iterable[tuple[Any, ...]]
SECONDS_BETWEEN_CHECKPOINTS = 30.0
_EPOCHS, _ROUNDS_A_SAMPLE = 5, 32
# Steps on more rows than this gain little, so a long stream takes fewer epochs.
_ENOUGH_ROWS = 2_000_000
# With so many rows for each feature, and in all the passes, the error left is the steps' own noise.
_ROWS_FOR_AVERAGING, _SEEN_FOR_AVERAGING = 16, 200_000


def fit_stream(
    record: ModelRecord,
    chunks: Chunks,
    options: Training,
    job: dict[str, Any],
    on_start: Callable[[ModelRecord], None] = lambda _: None,
) -> tuple[ModelRecord, int]:
    """Train on chunks `(X, y, weights)`, in memory that does not grow with their number.

    They are read once, and their features are written to disk. Each round then has a sample of all
    the chunks, so the rows may be sorted by label. A trained model goes on from where it stands,
    and so does a stopped run of the same `job`. `on_start` gets the record once its vectorizer has
    had the first rows. Returns the record, which is saved, and the number of rows.
    """
    if options.epochs and not is_anchored(record.final):
        raise ValueError("--epochs does not apply to naive Bayes, which counts each row once.")
    checkpoint, output, verbose = options.checkpoint, options.output, options.verbose
    state = Path(checkpoint, STATE) if checkpoint else None
    with spool_files(checkpoint, output) as (entries, ends):
        if state and state.exists():
            record, progress = resume(state, job)
            spool = Spool(entries, ends, progress.chunk_ends)
        else:
            spool = Spool(entries, ends)
            record, progress = _spool_rows(record, chunks, spool, on_start)
            if state:
                spool.make_durable()
            record, progress.job = _settle(record, spool, progress, options), job
        record.final.set_params(device=options.device)  # a stopped run may go on elsewhere
        passes = progress.settings[0] if progress.settings else options.epochs or _EPOCHS
        saved_at = -np.inf
        for X, y, weights in _rounds(spool, progress, passes, verbose):
            if state and time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                record.save(state, progress=vars(progress))
                saved_at = time.monotonic()
            if progress.is_update:
                update_old_classes(record.final, X, y, weights, spool.rounds)
                continue
            record.final.partial_fit(X, y, np.sort(progress.classes), weights)
            # Each round is a fair sample, so one can stand for several.
            left = spool.rounds - progress.rounds_done
            if progress.rounds_done % _ROUNDS_A_SAMPLE == 0 and left > 0:
                samples = np.ones(len(y)) if weights is None else weights
                remember(record.final, X, min(_ROUNDS_A_SAMPLE, left) * samples)
        if progress.is_update and len(record.final.classes_) < len(progress.classes):
            again = dataclasses.replace(progress, rounds_done=0)
            record = add_new_classes(record, _rounds(spool, again, 1, verbose))
        if output:
            record.save(output)
    return record, progress.chunk_ends[-1]


def _settle(
    record: ModelRecord, spool: Spool, progress: Progress, options: Training
) -> ModelRecord:
    """What had to wait until the rows and their classes were known."""
    model, rows, classes = record.final, progress.chunk_ends[-1], np.sort(progress.classes).tolist()
    names, takes_steps = list(map(name_of, classes)), is_anchored(model) and not progress.is_update
    usual = min(_EPOCHS, -(-_ENOUGH_ROWS // rows))
    progress.settings = [options.epochs or usual if takes_steps else 1]
    if takes_steps and isinstance(model, SGDClassifier):
        C = 1.0
        if table_step(record) and progress.settings[0] > 1 and not progress.several:
            # A second sight of a row is what overfits its rare categories.
            X, Y, weights = spool.read_round(0, progress.width, len(classes))
            C = safe_penalty(model, X, Y.indices, weights).get("C", C)
        model.set_params(alpha=1 / (C * rows))
        seen = progress.settings[0] * rows
        if rows >= _ROWS_FOR_AVERAGING * progress.width and seen >= _SEEN_FOR_AVERAGING:
            model.set_params(average=seen // 2)
    if options.class_weight:
        if progress.several:
            raise ValueError("--class-weight does not apply to streaming several labels a row.")
        model.set_params(class_weight=class_weights(options.class_weight, names, classes))
    if options.positive is None:
        return record
    return record._replace(positive=positive_name(options.positive, names, progress.several))


def _spool_rows(
    record: ModelRecord, chunks: Chunks, spool: Spool, on_start: Callable[[ModelRecord], None]
) -> tuple[ModelRecord, Progress]:
    known, width, has_weight, features = record.names, 0, False, Features(record)
    several = record.multilabel if known else None
    # By name, each label's number in the spool and its first spelling.
    labels: dict[str, tuple[int, Any]] = {name: (i, name) for i, name in enumerate(known)}

    def numbered(given: list[Any]) -> np.ndarray:
        numbers = dict.fromkeys(given, 0)
        for label in numbers:
            numbers[label] = labels.setdefault(name_of(label), (len(labels), label))[0]
        return np.fromiter(map(numbers.__getitem__, given), np.int32, len(given))

    def featurize(_thread: int, chunk: Any) -> Any:
        return features.of(chunk[0]), *chunk[1:]

    def write(_thread: int, chunk: Any) -> None:
        nonlocal several, width, has_weight
        X, y, weights = chunk
        several = isinstance(y[0], list | tuple) if several is None else several
        if any(issubclass(kind, list | tuple) != several for kind in set(map(type, y))):
            raise ValueError("Some rows have several labels, where the model or others have one.")
        if several:
            rows = list(map(dict.fromkeys, y))
            y, ends = list(itertools.chain(*rows)), np.cumsum([0, *map(len, rows)])
        else:
            ends = np.arange(len(y) + 1)
        has_weight = has_weight or weights is None or weights.any()
        width = max(width, np.shape(X)[1])
        spool.append(X, numbered(y), ends, weights)

    chunks = features.regrouped(chunks)
    for first in itertools.islice(chunks, 1):
        write(0, featurize(0, first))
        del first
        on_start(record)
    for _ in _behind(write, _behind(featurize, chunks)):
        pass
    spool.flush()
    features.note_growth()
    if not (labels and width and has_weight):
        raise ValueError("There are no labelled rows with a weight to train on.")

    if known:
        record, classes = with_new_classes(record, list(labels)[len(known) :])
    elif several:
        record = record._replace(label_names=sorted(labels))
        classes = np.argsort(np.argsort(label_array(list(labels))))
    else:
        classes = label_array([label for _, label in labels.values()])
    return record, Progress(spool.chunk_ends, classes, bool(several), width, is_update=bool(known))


def _rounds(spool: Spool, progress: Progress, passes: int, verbose: bool) -> Chunks:
    """The `(X, y, weights)` that are left. One counts as done when the next is asked for."""
    classes, generator = progress.classes, np.random.default_rng(0)
    schedule = np.concatenate([generator.permutation(spool.rounds) for _ in range(passes)])
    left = schedule[progress.rounds_done :]
    rounds = _behind(lambda _, x: spool.read_round(int(x), progress.width, len(classes)), left)
    for X, Y, weights in tqdm(rounds, "Training", len(left), disable=not verbose, leave=False):
        if X.shape[0]:
            y = Y.toarray()[:, np.argsort(classes)] if progress.several else classes[Y.indices]
            yield X, y, weights
        progress.rounds_done += 1


def _behind(work: Callable[[int, Any], Any], items: Iterable[Any]) -> Iterable[Any]:
    """One at a time, but beside the caller's own work if there is a second core."""
    return (map_behind if thread_count(None) > 1 else map_stream)(work, items, 1)
