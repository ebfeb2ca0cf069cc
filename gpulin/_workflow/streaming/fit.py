"""Put the rows' features on disk, and train on random rounds of them."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gpulin._jit.threads import map_behind, map_stream, thread_count
from gpulin._storage.record import ModelRecord, label_array, name_of
from gpulin._workflow.streaming.anchored import remember
from gpulin._workflow.streaming.checkpoint import STATE, Progress, resume, spool_files
from gpulin._workflow.streaming.features import Features
from gpulin._workflow.streaming.spool import Spool
from gpulin._workflow.streaming.updates import (
    add_new_classes,
    update_old_classes,
    with_new_classes,
)

Chunks = Iterable[tuple[Any, ...]]
SECONDS_BETWEEN_CHECKPOINTS = 30.0
_EPOCHS, _ROUNDS_A_SAMPLE = 5, 32


def fit_stream(
    model: Any,
    chunks: Chunks,
    *,
    epochs: int | None = None,
    scale_alpha: bool = False,
    prepare: Callable[[ModelRecord, list[Any]], ModelRecord] | None = None,
    output: str | Path | None = None,
    checkpoint: str | Path | None = None,
    job: dict[str, Any] | None = None,
    on_start: Callable[[ModelRecord], None] | None = None,
    verbose: bool = False,
) -> tuple[ModelRecord, int]:
    """Train `model` on chunks `(X, y[, weights])`, in memory that does not grow with their number.

    The chunks are read once, and their features are written to disk. Each round then has a sample
    of all the chunks, so the rows may be sorted by label. A trained model goes on from where it
    stands. Returns the record and the number of rows.

    `scale_alpha` sets `alpha` to 1 / rows, which for SGD is the penalty of `C=1`. `on_start` gets
    the record once its vectorizer has had the first rows. `prepare` gets it and the sorted classes
    once they are known, and returns the record to train. The model is saved to `output` before
    the `checkpoint` folder is removed. A stopped run of the same `job` goes on from that folder,
    without reading `chunks`.
    """
    record = model if isinstance(model, ModelRecord) else ModelRecord.of(model)
    passes = _count_passes(record.final, epochs)
    device = record.final.get_params().get("device")  # a stopped run may go on elsewhere
    state = Path(checkpoint, STATE) if checkpoint else None
    with spool_files(checkpoint, output) as (entries, ends):
        if state and state.exists():
            record, progress = resume(state, (job or {}) | {"epochs": epochs})
            passes = progress.settings[0] if progress.settings else passes
            spool = Spool(entries, ends, progress.chunk_ends)
            record.final.set_params(device=device)
        else:
            spool = Spool(entries, ends)
            record, progress = _spool_rows(record, chunks, spool, on_start)
            if state:
                spool.make_durable()
            progress.job, progress.settings = (job or {}) | {"epochs": epochs}, [passes]
            if prepare:
                record = prepare(record, np.sort(progress.classes).tolist())
            if scale_alpha:
                record.final.set_params(alpha=1 / progress.chunk_ends[-1])
        saved_at = -np.inf
        for X, y, weights in _rounds(spool, progress, passes, verbose):
            if state and time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                record.save(state, progress=vars(progress))
                saved_at = time.monotonic()
            if progress.is_update:
                update_old_classes(record.final, X, y, weights)
            else:
                record.final.partial_fit(X, y, np.sort(progress.classes), weights)
            # Each round is a fair sample, so one can stand for several.
            if progress.rounds_done % _ROUNDS_A_SAMPLE == 0 and progress.rounds_done < spool.rounds:
                share = min(_ROUNDS_A_SAMPLE, spool.rounds - progress.rounds_done)
                remember(record.final, X, share * (np.ones(len(y)) if weights is None else weights))
        if progress.is_update and len(record.final.classes_) < len(progress.classes):
            again = dataclasses.replace(progress, rounds_done=0)
            record = add_new_classes(record, _rounds(spool, again, 1, verbose))
        if output:
            record.save(output)
    return record, progress.chunk_ends[-1]


def _count_passes(classifier: Any, epochs: int | None) -> int:
    if hasattr(classifier, "max_iter"):  # an update is solved in one
        return 1 if hasattr(classifier, "classes_") else epochs or _EPOCHS
    if epochs:
        raise ValueError("--epochs does not apply to naive Bayes, which counts each row once.")
    return 1


def _spool_rows(
    record: ModelRecord,
    chunks: Chunks,
    spool: Spool,
    on_start: Callable[[ModelRecord], None] | None,
) -> tuple[ModelRecord, Progress]:
    known, width, features = record.names, 0, Features(record)
    several = record.multilabel if known else None
    # By name, each label's number in the spool and its first spelling.
    labels: dict[str, tuple[int, Any]] = {name: (i, name) for i, name in enumerate(known)}

    @functools.lru_cache(maxsize=None, typed=True)
    def number(label: Any) -> int:
        return labels.setdefault(name_of(label), (len(labels), label))[0]

    def featurize(_thread: int, group: list[Any]) -> tuple[Any, list[Any]]:
        return features.of([chunk[0] for chunk in group]), [(*chunk[1:], None) for chunk in group]

    def write(_thread: int, item: tuple[Any, list[Any]]) -> None:
        nonlocal several, width
        (X, parts), weights = item, None
        y = [x for own, *_ in parts for x in (own.tolist() if hasattr(own, "tolist") else own)]
        if any(part[1] is not None for part in parts):
            weights = np.concatenate([np.ones(len(a)) if b is None else b for a, b, *_ in parts])
        several = isinstance(y[0], list | tuple) if several is None else several
        if any(issubclass(kind, list | tuple) != several for kind in set(map(type, y))):
            raise ValueError("Some rows have several labels, where the model or others have one.")
        if several:
            rows = [dict.fromkeys(map(number, row)) for row in y]
            numbers, ends = itertools.chain(*rows), np.cumsum([0, *map(len, rows)])
        else:
            numbers, ends = map(number, y), np.arange(len(y) + 1)
        width = max(width, np.shape(X)[1])
        spool.append(X, np.fromiter(numbers, np.int32), ends, weights)

    groups = features.groups(chunks)
    for first in itertools.islice(groups, 1):
        write(0, featurize(0, first))
        del first
        if on_start:
            on_start(record)
    for _ in _behind(write, _behind(featurize, groups)):
        pass
    spool.flush()
    features.note_growth()
    if not labels or not width:
        raise ValueError("There are no labelled rows to train on.")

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
