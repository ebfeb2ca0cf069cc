"""Reading later files as a model's training file was read."""

from typing import Any

from sklearn.utils import get_tags

from gpulin._estimators.selection.folds import MAX_SCORES
from gpulin._storage.record import ModelRecord, flat_steps, layers
from gpulin._tables import TableVectorizer
from gpulin._validation import warn
from gpulin._workflow.reading.options import Reading
from gpulin._workflow.reading.rows import Chunks, Origins
from gpulin._workflow.reading.source import Source

CHUNK_ROWS = 10_000


def first_step(record: ModelRecord) -> Any:
    pipelines = [x for x in layers(record.model) if len(flat_steps(x)) > 1]
    return flat_steps(pipelines[0])[0] if pipelines else layers(record.model)[-1]


def table_step(record: ModelRecord) -> TableVectorizer | None:
    first = first_step(record)
    return first if isinstance(first, TableVectorizer) else None


def input_kind(record: ModelRecord) -> str:
    if table_step(record):
        return "table"
    return "text" if get_tags(first_step(record)).input_tags.string else "svmlight"


def read_for(
    record: ModelRecord,
    paths: list[str],
    options: Reading,
    *,
    labelled: bool = True,
    chunk_rows: int | None = None,
    origins: Origins | None = None,
    part: str = "train",
) -> Chunks:
    """Chunks of files, read as the model's training file was. Some have a `part` for tests."""
    kind, kept = input_kind(record), record.reader_options or {}
    reading: dict[str, Any] = {}
    if table := table_step(record):
        kept = {"columns": table.feature_names_in_.tolist()} | kept
        reading["needed"] = table._needed_columns()
        # Training's are in the columns' readings, which yield to a file that plainly differs.
        table.set_params(decimal=options.decimal, day_first=options.day_first)
    source = Source(paths, options, kind, kept, labelled=labelled, origins=origins, part=part)
    if source.kind == "svmlight":
        reading["zero_based"] = kept.get("zero_based", False)
        reading |= {"multilabel": record.multilabel, "n_features": record.steps[0].n_features_in_}
    most = max(MAX_SCORES // max(len(record.names), 1), 1)
    chunks = source.read(chunk_rows or min(CHUNK_ROWS, most), record, **reading)
    if source.kind == "svmlight" and "zero_based" not in kept and options.zero_based is None:
        warn("Indices are taken to start at 1. If not, pass --zero-based.")
    return chunks
