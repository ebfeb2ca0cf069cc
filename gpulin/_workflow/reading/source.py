"""Files as chunks of rows: documents, a table's columns, vectors or svmlight."""

import contextlib
import itertools
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from gpulin._storage.record import ModelRecord
from gpulin._workflow.reading import roles, vectors
from gpulin._workflow.reading.labels import one_spelling, with_labels
from gpulin._workflow.reading.options import Reading, refuse_options
from gpulin._workflow.reading.rows import Chunks, Origins, joined_rows
from gpulin.io._arrays import ARRAY_FORMATS
from gpulin.io._fields import Column, Request, as_columns, find_fields, one_or_list
from gpulin.io._formats import open_source, open_table
from gpulin.io._roles import Batch, Roles, batches, document_roles
from gpulin.io._svmlight_lines import looks_like_svmlight
from gpulin.io._table import Table
from gpulin.io._text_file import TextFile

_WHOLE = re.compile("0|-?[1-9][0-9]{0,17}")
_COLUMN_OPTIONS = ("text", "label", "label_separator", "delimiter", "header", "quoted", "sheet")
_TABLE_OPTIONS = ("all_columns", *roles.KIND_OPTIONS, "decimal", "day_first")
_FOREIGN_OPTIONS = {
    "svmlight": (*_COLUMN_OPTIONS, *_TABLE_OPTIONS, "id", "weight", "labels"),
    "text": ("zero_based", *_TABLE_OPTIONS, "labels"),
    "table": ("zero_based", "labels"),
    "vectors": ("zero_based", "text", *_TABLE_OPTIONS),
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
        part: str = "train",
    ) -> None:
        """For a model, `kind` is what it takes: "text", "table" or "svmlight" (or vectors).

        `origins` is told of each labelled chunk's rows, with their values in the column `group`.
        """
        self._paths, self._options, self._part = paths, options, part
        self._labelled, self._origins, self._is_new = labelled, origins or Origins(), kind is None
        self.settled: dict[str, Any] = dict(kept or {})
        """Once it is read, the record by which a later file reads as this one did."""
        self.column_kinds: dict[str, str] = {}
        """Those that the options or the format give to a table's columns."""
        given = {x: getattr(options, x) for x in Request._fields if hasattr(options, x)}
        given |= {role: as_columns(given[role]) for role in ("text", "label")}
        given |= {"labelled": labelled and options.labels is None, "record": dict(self.settled)}
        given |= {} if group is None else {"id": group, "id_role": "group"}
        self._request = Request(**given)
        self._file = self._open(paths[0])
        self._table: Table | None = None
        self.name = ", ".join([self._file.name, *paths[1:]])
        with contextlib.ExitStack() as opening:
            opening.push(self._file)
            self.kind = kind if kind in ("text", "table") else self._choose_kind()
            what = "a table" if self.kind == "table" else self.kind
            reason = f"to {self.name}, which is read as {what}"
            refuse_options(options, _FOREIGN_OPTIONS[self.kind], reason)
            opening.pop_all()

    def column_name(self, column: Column) -> str:
        """Of a new model's table."""
        names = self.settled["columns"]
        return names[find_fields(self._file, None, "cross", [column], names)[0]]

    def _open(self, path: str) -> TextFile:
        source = sys.stdin.buffer if path == "-" else path
        return open_source(source, self._request, live=not self._labelled)

    def _is_svmlight(self, file: TextFile) -> bool:
        format = self._options.format
        return format == "svmlight" or (format is None and looks_like_svmlight(file.sample))

    def _choose_kind(self) -> str:
        file = self._file
        if file.binary_format in ARRAY_FORMATS:
            return "vectors"
        may_be_vectors = self._is_new or file.binary or re.search(r"[\[{(]\s*[-+.\dn]", file.sample)
        if self._is_svmlight(file) or not (may_be_vectors or "vector" in self.settled):
            return "svmlight"
        table = self._table = open_table(file, self._request)
        if not self._is_new or roles.holds_vectors(table, self._options):
            return "vectors"
        if not table.has_columns or roles.holds_documents(table, self._options):
            return "text"
        labels, self.column_kinds = roles.training_roles(table, self._options)
        self.settled["label"] = one_or_list([table.names[i] for i in labels])
        self.settled["columns"] = table.names
        return "table"

    def read(
        self, rows: int | None = None, record: ModelRecord | None = None, **reading: Any
    ) -> Chunks:
        """So many `rows` at a time, or all at once, with labels as `record`'s model has them.

        Unlabelled chunks have ids in place of labels, if a column of them is asked for.
        """
        options, names = self._options, record.names if record else []
        if self.kind == "svmlight":
            if record and options.format != "svmlight":
                vectors.refuse_if_dense(self._file, names)
            given = {name: getattr(options, name) for name in ("zero_based", "multilabel")}
            reading = {"zero_based": "auto", "chunk_rows": rows} | reading
            reading |= {name: value for name, value in given.items() if value is not None}
        found = self._batches(rows, reading)
        if not self._labelled:
            return ((batch.X, batch.ids) for batch in found)
        if options.labels is not None:
            found = vectors.with_labels_from(options.labels, self._request, found)
        groups = ([batch] for batch in found) if rows else map(list, [found])
        if self.kind == "svmlight":
            return one_spelling(map(self._as_read, groups), self.name, names)
        labelled = with_labels(groups, options, self.settled, record, self._origins)
        chunks = one_spelling(labelled, self.name, names)
        return map(_with_numbers, chunks) if self.kind == "vectors" and not rows else chunks

    def _as_read(self, group: list[Batch]) -> tuple[Any, Any]:
        self._origins.note(group)
        return joined_rows([x.X for x in group]), joined_rows([x.labels for x in group])

    def _batches(self, rows: int | None, reading: dict[str, Any]) -> Iterator[Batch]:
        # No bar among the answers to lines that someone types.
        is_quiet = self._file.is_live or not getattr(self._options, "verbose", False)
        count, widths = 0, set()
        with tqdm(desc="Reading", unit=" rows", disable=is_quiet, leave=False, delay=1) as bar:
            for file in itertools.chain([self._file], map(self._open, self._paths[1:])):
                with file:
                    for batch in self._of_file(file, rows, reading):
                        widths |= {batch.X.shape[1]} if self.kind == "vectors" else set()
                        if len(widths) > 1:
                            raise file.error(None, f"the vectors' sizes differ: {widths}.")
                        count += len(batch.lines)
                        bar.update(len(batch.lines))
                        yield batch
                        del batch
                self._request = self._request._replace(record=dict(self.settled))
        if self._labelled and not count:
            raise ValueError(f"{self.name}: there are no rows.")

    def _of_file(
        self, file: TextFile, rows: int | None, reading: dict[str, Any]
    ) -> Iterator[Batch]:
        request, is_first = self._request, file is self._file and self._is_new
        if self.kind == "svmlight":
            for batch in vectors.svmlight_batches(file, self._options, request, reading):
                self.settled["zero_based"] = reading["zero_based"]
                yield batch
        elif self.kind == "vectors" and file.binary_format in ARRAY_FORMATS:
            if (request.id, request.weight) != (None, None):
                raise file.error(None, "arrays have no columns for ids, groups or weights.")
            yield from vectors.array_batches(file, request.labelled, rows, self._part)
        elif self._is_svmlight(file):
            message = f"{file.name} looks like svmlight, but the model takes {self.kind}"
            raise ValueError(f"{message}. If it is not svmlight, pass --format.")
        elif file.binary_format or file.sample.strip() or self.kind == "text":
            table = self._table if file is self._file and self._table else open_table(file, request)
            found = batches(table, self._roles(table, is_first, reading.get("needed")), rows)
            yield from map(vectors.as_vectors, found) if self.kind == "vectors" else found
            if is_first:
                self.settled |= table.settled

    def _roles(self, table: Table, is_first: bool, needed: list[str] | None) -> Roles:
        """A table gives what a model has `needed`. For a new one, ignored columns are blank."""
        if self.kind != "table":
            found = document_roles(table) if self.kind == "text" else roles.vector_roles(table)
            if is_first and table.has_columns:
                roles.note_left_out(table, found)
            return found
        if not table.has_columns:
            raise ValueError(f"{table.file.name} is not a table, as the model needs. See --format.")
        label_names = list(map(str, as_columns(self.settled.get("label"))))
        given = needed or [name for name in self.settled["columns"] if name not in label_names]
        crosses = getattr(self._options, "cross", None) if needed is None else None
        crossed = {self.column_name(column) for cross in crosses or () for column in cross}
        wanted = [x for x in given if self.column_kinds.get(x) != "ignore" or x in crossed]
        if is_first:
            own = {name: i for i, name in enumerate(table.names)}
            places, labels = [own[x] for x in wanted], [own[x] for x in label_names]
        elif table.names:
            places, labels = roles.later_roles(table, wanted, label_names)
        else:
            return Roles([])
        return Roles(labels, [], dict.fromkeys(given) | dict(zip(wanted, places, strict=True)))


def _with_numbers(chunk: tuple[Any, Any]) -> tuple[Any, Any]:
    """Whole numbers stay so, that a layer's outputs may be in their order."""
    X, y = chunk
    are_whole = isinstance(y[0], str) and all(map(_WHOLE.fullmatch, set(y)))
    return X, np.array(list(map(int, y))) if are_whole else y
