"""`gpulin train --stream`: put the file's rows on disk, and train on random rounds of them."""

import contextlib
import os
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline
from tqdm import tqdm

import gpulin
from gpulin._cli.data import Source, check_classes, name_of, refuse_options
from gpulin._cli.saved import SavedModel
from gpulin._cli.spool import FILES, Spool
from gpulin.io._fields import listing
from gpulin.text import HashingVectorizer

CHUNK_ROWS = 2_000
SECONDS_BETWEEN_CHECKPOINTS = 30.0
_EPOCHS, _HASH_BITS = 5, 20
_FEATURE_OPTIONS = ("ngrams", "chars", "hash_bits")
_FILES = (*FILES, "gpulin-spool.state")
# These may change between a killed run and its sequel.
_FREE_OPTIONS = ("output", "test", "device", "checkpoint")


def train_streaming(options: Namespace) -> tuple[Any, int]:
    """The model, and the number of rows. Its `progress_` is what a checkpoint needs to go on."""
    refuse_options(options, ("C", "cv", "min_count", "min_precision"), "to streaming")
    with _workspace(options) as folder:
        state = folder / _FILES[-1]
        if state.exists():
            model = gpulin.load(state)
            if model.progress_["job"] != _describe_job(options):
                raise ValueError(
                    f"{folder} is the checkpoint of other data or options. Remove it first."
                )
        else:
            model = _spool_rows(options, folder)
            if options.checkpoint:
                gpulin.save(model, state)
        rows = _run_rounds(model, options, Spool(folder, model.progress_["chunk_ends"]), state)
        del model.progress_
        gpulin.save(model, options.output)
    return model, rows


@contextlib.contextmanager
def _workspace(options: Namespace) -> Iterator[Path]:
    if not options.checkpoint:
        # Beside the model, because the system's own temporary folder may be held in memory.
        beside = os.path.dirname(os.path.realpath(options.output))
        with tempfile.TemporaryDirectory(prefix=".gpulin-", dir=beside) as temporary:
            yield Path(temporary)
        return
    folder = Path(options.checkpoint)
    if options.data == "-":
        raise ValueError("--checkpoint needs a file, to tell that a later run has the same data.")
    for path in filter(None, (options.output, options.data, options.start, options.test)):
        if folder.resolve() == Path(path).resolve().parent:
            raise ValueError(f"{path} is in the checkpoint, which is removed at the end. Move one.")
    folder.mkdir(exist_ok=True)
    own = [folder / name for name in _FILES] + list(folder.glob(".gpulin-*.part"))
    if any(path not in own for path in folder.iterdir()):
        raise ValueError(f"{folder} holds other files. Give --checkpoint a new or empty folder.")
    yield folder
    for path in reversed(own):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # it may be a link, or have gained other files
        folder.rmdir()


def _describe_job(options: Namespace) -> dict[str, Any]:
    job = {name: value for name, value in vars(options).items() if name not in _FREE_OPTIONS}
    for name in ("data", "start"):
        if job[name] not in (None, "-"):
            status = os.stat(job[name])
            job[name] = [status.st_size, status.st_mtime_ns]
    return job


def _new_model(options: Namespace, source: Source) -> Any:
    makers = {
        "sgd": lambda: gpulin.SGDClassifier(random_state=0),
        "logistic": lambda: gpulin.SGDClassifier("log_loss", random_state=0),
        "perceptron": lambda: gpulin.Perceptron(average=True),
        "nb": gpulin.MultinomialNB,
    }
    if (name := options.model or "sgd") not in makers:
        raise ValueError(f"--stream is for --model {', '.join(makers)}.")
    if source.is_svmlight:
        refuse_options(options, _FEATURE_OPTIONS, f"to {source.name}, which is read as svmlight")
        return makers[name]()
    hashing = HashingVectorizer(
        analyzer="char_wb" if options.chars else "word",
        ngram_range=options.chars or options.ngrams or (1, 2),
        n_features=2 ** (options.hash_bits or _HASH_BITS),
        alternate_sign=False,
        binary=True,
        norm=None if name == "nb" else "l2",
    )
    return make_pipeline(hashing, makers[name]())


def _spool_rows(options: Namespace, folder: Path) -> Any:
    if options.start:
        refuse_options(options, ("model", *_FEATURE_OPTIONS), "with --from, whose model decides")
        earlier = SavedModel(gpulin.load(options.start), options.start)
        if not hasattr(earlier.final, "partial_fit"):
            raise ValueError(f"{options.start} cannot be updated. Train it with --stream.")
        model, names = earlier.model, earlier.names
        chunks = earlier.read(options.data, options, labelled=True, chunk_rows=CHUNK_ROWS)
    else:
        source = Source(options.data, options)
        model, names = _new_model(options, source), []
        chunks = _features(source, model)
    final = model[-1] if isinstance(model, Pipeline) else model
    if options.epochs and not hasattr(final, "max_iter"):
        raise ValueError("--epochs does not apply to naive Bayes, which counts each row once.")
    spool, numbers = Spool(folder), {name: number for number, name in enumerate(names)}
    width, several, numeric = 0, False, False
    for X, y in chunks:
        several, numeric, width = isinstance(y[0], list), isinstance(y, np.ndarray), X.shape[1]
        rows = y if several else [[name_of(x)] for x in (y.tolist() if numeric else y)]
        spool.append(
            X, [[numbers.setdefault(x, len(numbers)) for x in dict.fromkeys(row)] for row in rows]
        )
        if names and (len(numbers) > len(names) or several != earlier.multilabel):
            new = listing(list(numbers)[len(names) :]) or "several to a row"
            raise ValueError(f"{options.data} has labels that {options.start} lacks: {new}.")
        check_classes(list(numbers), options, complete=False)
    check_classes(list(numbers), options, complete=True)
    spool.flush()

    classes: Any = final.classes_ if names else np.array(list(numbers), dtype=object)
    if not names:
        model.reader_options_ = source.settled
        if hasattr(final, "alpha") and hasattr(final, "loss"):
            final.alpha = 1 / spool.chunk_ends[-1]  # as C=1
        if several:
            model.label_names_ = sorted(numbers)
            classes = np.argsort(np.argsort(classes))  # each label's column
        elif numeric:
            classes = classes.astype(float)
            classes = classes if (classes % 1).any() else classes.astype(np.int64)
    model.progress_ = {
        "job": _describe_job(options),
        "chunk_ends": spool.chunk_ends,
        "classes": classes,
        "several": several,
        "width": width,
        "rounds_done": 0,
    }
    return model


def _features(source: Source, model: Any) -> Iterator[tuple[Any, Any]]:
    read = source.svmlight if source.is_svmlight else source.documents
    with tqdm(desc="Reading", unit=" rows", disable=None, leave=False) as bar:
        for X, y in read({}, chunk_rows=CHUNK_ROWS):
            yield X if source.is_svmlight else model[0].transform(X), y
            bar.update(len(y))


def _run_rounds(model: Any, options: Namespace, spool: Spool, state: Path) -> int:
    progress, saved_at = model.progress_, time.monotonic()
    final = model[-1] if isinstance(model, Pipeline) else model
    final.device, classes = options.device, progress["classes"]
    epochs = (options.epochs or _EPOCHS) if hasattr(final, "max_iter") else 1
    generator = np.random.default_rng(0)
    schedule = np.concatenate([generator.permutation(spool.rounds) for _ in range(epochs)])
    for number in tqdm(schedule[progress["rounds_done"] :], "Training", disable=None, leave=False):
        X, marks = spool.read_round(int(number), progress["width"], len(classes))
        if X.shape[0]:
            y = (
                marks.toarray()[:, np.argsort(classes)]
                if progress["several"]
                else classes[marks.indices]
            )
            final.partial_fit(X, y, classes=np.sort(classes))
        progress["rounds_done"] += 1
        if options.checkpoint and time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            gpulin.save(model, state)
            saved_at = time.monotonic()
    return spool.chunk_ends[-1]
