"""Whether a file's labels can be a model's classes."""

from collections.abc import Iterable
from typing import Any

from sklearn.preprocessing import MultiLabelBinarizer

from gpulin._storage.record import name_of
from gpulin._validation import warn
from gpulin._workflow.options import Training
from gpulin._workflow.reading import Chunks
from gpulin._workflow.reading.labels import NO_LABEL, distinct_labels, known_spelling, look_alikes
from gpulin.io._labels import are_joined

# From this many, a report sums them up.
MANY_CLASSES = 200
_MAX_CLASSES, _MAX_LABELS = 10_000, 1_000_000


def indicator(rows: list[list[str]], names: list[str]) -> Any:
    """A CSR matrix."""
    binarizer = MultiLabelBinarizer(classes=names, sparse_output=True)
    return binarizer.fit_transform(rows).astype(bool)


def positive_name(given: Any, names: list[str], multilabel: bool) -> str:
    if multilabel or len(names) != 2:
        kind = "labels" if multilabel else "classes"
        raise ValueError(f"--positive is for two classes, but there are {len(names):,} {kind}.")
    return known_spelling(name_of(given), names, "--positive")


def class_weights(given: Any, names: list[str], classes: list[Any]) -> Any:
    """`--class-weight`'s, for the classes that have these names."""
    if given == "balanced":
        return given
    places = (names.index(known_spelling(name_of(x), names, "--class-weight")) for x in given)
    return {classes[place]: weight for place, weight in zip(places, given.values(), strict=True)}


def checked_labels(
    chunks: Chunks, name: str, options: Training, known: Iterable[str] = ()
) -> Chunks:
    """The same chunks, if their labels and the `known` ones can be a model's classes."""
    names, several = set(known), False
    for X, y in chunks:
        names.update(map(name_of, distinct_labels(y)))
        several = isinstance(y[0], list)
        most = options.max_classes or (_MAX_LABELS if several else _MAX_CLASSES)
        if len(names) > most:
            raise ValueError(
                f"{name} has at least {len(names):,} distinct labels, above the limit of "
                f"{most:,}. Check --label and --label-separator, or raise --max-classes."
            )
        yield X, y
    if len(names) < 2:
        raise ValueError(f"{name} needs two classes or more, not {list(names)}.")
    if alike := look_alikes(names):
        warn(f"{name} has labels that look alike, and stay apart: {alike}.")
    if marker := next((x for x in sorted(names) if x.lower() in NO_LABEL), None):
        warn(f"{name}: {marker!r} is taken as a label. If it marks rows with none, remove those.")
    if not several and options.multilabel is None:
        _note_joined(name, sorted(names))


def _note_joined(name: str, labels: list[str]) -> None:
    for separator in ",|; ":
        verdict = are_joined(labels, separator)
        # Many names of classes share a word.
        if verdict == "clearly" or (verdict and separator != " "):
            example = next(x for x in labels if separator in x)
            warn(
                f"{name}: a label such as {example[:40]!r} is taken as one class. If it is "
                f"several, pass --label-separator {separator!r}."
            )
            return
