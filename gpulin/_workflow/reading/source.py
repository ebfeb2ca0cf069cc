"""Files as chunks of rows: documents, svmlight or a table's columns."""

import codecs
import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from tqdm import tqdm

from gpulin._storage.record import ModelRecord, name_of
from gpulin._workflow.reading import roles
from gpulin._workflow.reading.input_file import InputFile
from gpulin._workflow.reading.options import Reading, refuse_options
from gpulin._workflow.reading.rows import Chunks, Origins, joined_rows
from gpulin._workflow.reading.spellings import one_spelling
from gpulin._workflow.reading.tables import check_size, table_batches, without_blank_labels
from gpulin.io import read_svmlight
from gpulin.io._fields import Batch, Column, as_columns, one_or_list
from gpulin.io._labels import Labels

_COLUMN_OPTIONS = ("text", "label", "label_separator", "delimiter", "header", "quoted", "sheet")
_TABLE_OPTIONS = ("all_columns", *roles.KIND_OPTIONS, "decimal", "day_first")
_FOREIGN_OPTIONS = {
    "svmlight": (*_COLUMN_OPTIONS, *_TABLE_OPTIONS, "id"),
    "text": ("zero_based", *_TABLE_OPTIONS),
    "table": ("zero_based",),
}


class Source:
    """Files that are read as one. The first settles how, unless a model has."""

    def __init__(
        self,
        paths: list[str],
        options: Reading,
        kind: str | None = None,
        kept: dict[str, Any] | None = None,
        *,
        labelled: bool = True,
        group: Column | None = None,
        origins: Origins | None = None,
    ) -> None:
        """For a model, `kind` is what it takes: "text", "table" or "svmlight".

        `origins` is told of each labelled chunk's rows, with their values in the column `group`.
        """
        self._group, self._origins = group, origins
        self._paths, self._options, self._labelled = paths, options, labelled
        self.settled: dict[str, Any] = dict(kept or {})
        """Once it is read, the options under which a later file reads as this one did."""
        self.column_kinds: dict[str, str] = {}
        """Those that the options give to a table's columns."""
        self._first = InputFile(paths[0], options, self.settled, labelled, group)
        self.name = ", ".join([self._first.name, *paths[1:]])
        self._text: list[int] | None = None
        self.kind = kind or self._choose_kind()
        what = "a table" if self.kind == "table" else self.kind
        reason = f"to {self.name}, which is read as {what}"
        refuse_options(options, _FOREIGN_OPTIONS[self.kind], reason)
        if options.encoding and self.kind != "svmlight":
            with contextlib.suppress(LookupError):  # which the reader names
                if codecs.lookup(options.encoding).name not in ("utf-8", "utf-8-sig"):
                    self.settled["encoding"] = options.encoding

    def _choose_kind(self) -> str:
        if not self._first.has_columns:
            return "svmlight" if self._first.is_svmlight else "text"
        content, table = self._first.content, self._first.table
        self._text = roles.text_columns(content, table, self._options)
        if self._text is not None:
            roles.guess_text_field(content, table, self._text)
            return "text"
        labels, self.column_kinds = roles.training_roles(content, table, self._options)
        self.settled["label"] = one_or_list([table.names[i] for i in labels])
        self.settled["columns"] = table.names
        return "table"

    def _inputs(self) -> Iterator[InputFile]:
        reading = (self._options, self.settled, self._labelled, self._group)
        later = (InputFile(path, *reading) for path in self._paths[1:])
        for each in itertools.chain([self._first], later):
            with each.file or contextlib.nullcontext():
                yield each

    def read(
        self, rows: int | None = None, record: ModelRecord | None = None, **reading: Any
    ) -> Chunks:
        """So many `rows` at a time, or all at once, with labels as `record`'s model has them.

        Unlabelled chunks have ids in place of labels, if a column of them is asked for.
        """
        if self.kind == "svmlight":
            chunks = self._svmlight(rows, reading)
            chunks = chunks if rows else iter([_joined_svmlight(list(chunks))])
        else:
            batches = self._table(rows, **reading) if self.kind == "table" else self._text_of(rows)
            if not self._labelled:
                return ((batch.X, batch.ids) for batch in self._counted(batches))
            chunks = self._with_labels(self._counted(batches), rows, record)
        names = record.names if record else []
        return one_spelling(chunks, self.name, names) if self._labelled else chunks

    def _svmlight(self, rows: int | None, reading: dict[str, Any]) -> Iterator[Any]:
        given = {name: getattr(self._options, name) for name in ("zero_based", "multilabel")}
        reading |= {name: value for name, value in given.items() if value is not None}
        reading |= {"chunk_rows": rows, "max_index": self._options.max_index}
        read: list[Batch] = []
        with self._progress() as bar:
            for each in self._inputs():
                if each.file is None or each.file.packed:
                    raise ValueError(f"{each.name} is not in svmlight, the model's format.")
                if each.is_empty and not self._labelled:
                    continue
                result = read_svmlight(each.file, labelled=self._labelled, **reading)
                for chunk in result if rows else [result]:
                    X, y = chunk
                    self.settled["zero_based"] = reading["zero_based"] = chunk.zero_based
                    reading["multilabel"] = isinstance(y, list)
                    if self._origins:
                        read = [*([] if rows else read), self._svmlight_origins(each.name, chunk)]
                        self._origins.note(read)
                    yield X, [list(map(name_of, row)) for row in y] if isinstance(y, list) else y
                    bar.update(X.shape[0])

    def _svmlight_origins(self, name: str, chunk: Any) -> Batch:
        if self._group is not None and (self._group != "qid" or chunk.query_ids is None):
            raise ValueError(f"{name} is in svmlight, whose only groups are qid:N, as --group qid.")
        groups = [] if self._group is None else list(map(str, chunk.query_ids.tolist()))
        return Batch(name, chunk._lines.tolist(), None, (), groups)

    def refuse_if_dense(self, labels: list[str]) -> None:
        """Rows of plain numbers would be read as labels with no features."""
        sample = self._first.file.sample if self._first.file else ""
        if self._options.format == "svmlight" or re.search(r"\d:[-+.\d]", sample):
            return
        lines = {line.partition("#")[0].strip().lstrip("+") for line in sample.split("\n")}
        if not lines <= {"", *labels}:
            raise ValueError(
                f"{self.name} has no index:value pairs, but the model takes the svmlight format. "
                "Write the rows so, or train on a table. If it is svmlight, pass --format."
            )

    def _text_of(self, rows: int | None) -> Iterator[Batch]:
        for each in self._inputs():
            for batch in each.documents(rows):
                if self._text is not None:
                    roles.note_left_out(each.content, each.table, self._text)
                    self._text = None
                yield batch
            if each is self._first and each.file:
                self.settled |= {k: x for k, x in each.file.columns.items() if k != "group"}

    def _table(self, rows: int | None, needed: list[str] | None = None) -> Iterator[Batch]:
        """With the columns that a model has `needed`. For a new one, ignored columns are blank."""
        label_names, count = list(map(str, as_columns(self.settled.get("label")))), 0
        allowed = 0
        given = needed or [name for name in self.settled["columns"] if name not in label_names]
        wanted = [name for name in given if self.column_kinds.get(name) != "ignore"]
        for each in self._inputs():
            if not each.is_empty and not each.has_columns:
                raise ValueError(f"{each.name} is not a table, as the model needs. See --format.")
            if each.is_empty or not (table := each.table).names:
                continue
            if needed is None and each is self._first:
                own = {name: i for i, name in enumerate(table.names)}
                found, labels = [own[x] for x in wanted], [own[x] for x in label_names]
            else:
                found, labels = roles.later_roles(each.content, table, wanted, label_names)
            features = dict.fromkeys(given) | dict(zip(wanted, found, strict=True))
            if not rows:
                check_size(self.name, count + table.row_count, len(given), self._options)
            size = rows or table.best_batch
            for batch in table_batches(each.content, table, features, labels, size):
                count += len(batch.lines)
                if not rows and count > allowed:  # asking for the free memory takes time
                    check_size(self.name, count, len(given), self._options)
                    allowed = min(count + count // 10, self._options.max_rows)
                yield batch
        if self._labelled and not count:
            raise ValueError(f"{self.name}: there are no rows.")

    def _with_labels(
        self, batches: Iterator[Batch], rows: int | None, record: ModelRecord | None
    ) -> Iterator[Any]:
        settled, separator = self.settled, self._options.label_separator
        several, multi_hot = self._options.multilabel, None
        if record:
            several = record.multilabel if several is None and not separator else several
            separator = separator or (settled.get("label_separator") if several else None)
            multi_hot = settled.get("multi_hot", False)
        labels = Labels(separator, several, multi_hot)
        for group in ([batch] for batch in batches) if rows else [list(batches)]:
            labels.settle(group)
            found = {"label_separator": labels.separator, "multi_hot": labels.multi_hot}
            settled |= {name: value for name, value in found.items() if value}
            if self.kind == "table" and not labels.several:
                group = [batch for batch in map(without_blank_labels, group) if batch.lines]
            if group:
                y = list(itertools.chain.from_iterable(map(labels.read, group)))
                if self._origins:
                    self._origins.note(group)
                yield joined_rows([batch.X for batch in group], take=True), y
            elif not rows:
                raise ValueError(f"{self.name}: no row has a label.")

    def _progress(self) -> tqdm:
        """Not among the answers to lines that someone types."""
        is_live = self._first.file and self._first.file.pipe
        return tqdm(desc="Reading", unit=" rows", disable=is_live or None, leave=False, delay=1)

    def _counted(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        with self._progress() as bar:
            for batch in batches:
                yield batch
                bar.update(len(batch.lines))


def _joined_svmlight(chunks: list[Any]) -> Any:
    if len(chunks) == 1:
        return chunks[0]
    matrices, labels = zip(*chunks, strict=True)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], max(x.shape[1] for x in matrices))
    are_lists = isinstance(labels[0], list)
    y = list(itertools.chain.from_iterable(labels)) if are_lists else np.concatenate(labels)
    return scipy.sparse.vstack(matrices, "csr"), y
