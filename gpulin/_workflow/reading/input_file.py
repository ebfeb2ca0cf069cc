"""One of a command's inputs: a file, a folder or standard input, which can be read once."""

import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpulin._workflow.reading.options import Reading
from gpulin.io._columns import Table, open_table
from gpulin.io._documents import document_batches, refuse_for_folder
from gpulin.io._fields import Batch, Column, Request, as_columns, plain_name
from gpulin.io._folder import folder_files
from gpulin.io._formats import Content
from gpulin.io._svmlight_lines import looks_like_svmlight
from gpulin.io._text_file import TextFile, batched

_BETWEEN_NAMES = re.compile(r'[\t,;|".]')


class InputFile:
    def __init__(
        self,
        path: str,
        options: Reading,
        kept: dict[str, Any],
        labelled: bool,
        group: Column | None,
    ) -> None:
        """`kept` is how a model's training file, or an earlier input, was read."""
        self.name, self._options, self._kept = path, options, kept
        self._request = Request(
            text=as_columns(options.text),
            label=as_columns(options.label),
            labelled=labelled,
            delimiter=options.delimiter,
            header=options.header,
            quoted=options.quoted,
            sheet=options.sheet,
            id=getattr(options, "id", group),
            id_role="id" if group is None else "group",
            expected=tuple(kept.get("columns", ())),
            max_columns=options.max_columns,
            roles=tuple(kept.get("roles", ())),
        )
        self.file: Any = None
        """None for a folder."""
        self.is_svmlight = self.is_empty = False
        if path == "-" or not os.path.isdir(path):
            source = sys.stdin.buffer if path == "-" else path
            limit, fallback = options.max_line_length, kept.get("encoding")
            file = TextFile(
                source,
                options.encoding,
                limit,
                fallback=fallback,
                may_be_packed=True,
                live=not labelled,
            )
            self.file, self.name = file, file.name
            while file.pipe and self._says_too_little() and file.wait_for_more():
                pass
            guess = options.format is None and looks_like_svmlight(file.sample)
            self.is_svmlight = guess or options.format == "svmlight"
            self.is_empty = not file.packed and not file.sample.strip()

    def _says_too_little(self) -> bool:
        """Whether a pipe has so far brought no row, but only blank lines or a header."""
        kept, request, given = self._kept, self._request, self._options.format
        lines = list(filter(str.strip, self.file.sample.split("\n")))
        if given == "lines" or len(lines) > 1:
            return False
        if not lines:  # as a document, a blank line is due its answer
            return bool(request.describes_a_table or given or "zero_based" in kept)
        cells = [cell.strip('" ') for cell in re.split("[\t,;|]", lines[0])]
        sought = [*request.names, *request.expected, *as_columns(kept.get("text")), "text"]
        is_named = not {plain_name(str(x)) for x in sought}.isdisjoint(map(plain_name, cells))
        is_usual = len(cells) > 1 and all(request.matches(cells))
        is_prose = not request.describes_a_table and given is None and ", " in lines[0]
        is_json = lines[0].lstrip().startswith("{")
        return bool(request.header or is_named or is_usual) and not is_prose and not is_json

    @property
    def has_columns(self) -> bool:
        return self.file is not None and not self.is_svmlight and self.content.has_columns

    @functools.cached_property
    def content(self) -> Content:
        request, format = self._request, self._options.format
        described = request.describes_a_table
        if not self.file.packed:
            top = self.file.sample[:100_000].split("\n", 200)[:200]
            is_json = top[0].lstrip().startswith(("{", "["))
            top = top if is_json else top[:20] if len(top) > 2 else []
            return Content(self.file, self._with_kept_names(top), format, described=described)
        content = Content(self.file, request, format, described=described)
        rows = content.grid.sample[:20] if content.is_grid else [(0, content.parquet.names)]
        content.request = self._with_kept_names([",".join(cells) for _, cells in rows])
        return content

    def _with_kept_names(self, top: list[str]) -> Request:
        """A later file of documents need not have the training file's columns."""
        request = self._request
        found = {plain_name(cell) for line in top for cell in _BETWEEN_NAMES.split(line)}
        for role in () if request.expected else ("text", "label"):
            own = as_columns(self._kept.get(role))
            parts = (set(map(plain_name, _BETWEEN_NAMES.split(str(name)))) - {""} for name in own)
            if not getattr(request, role) and any(map(found.issuperset, parts)):
                request = request._replace(**dict[str, Any]({role: own}))
        return request

    @functools.cached_property
    def table(self) -> Table:
        return open_table(self.content)

    def documents(self, rows: int | None) -> Iterator[Batch]:
        options, labelled = self._options, self._request.labelled
        if self.file is None:
            refuse_for_folder(self.name, self._request, options.format)
            decoding = (options.encoding, options.max_line_length, self._kept.get("encoding"))
            records = folder_files(Path(self.name), labelled, *decoding)
        elif self.is_svmlight:
            raise ValueError(
                f"{self.name} looks like svmlight, but the model takes text. If it is text, pass "
                "--format."
            )
        else:
            records = self.content.records()
        return document_batches(self.name, batched(self.file, records, rows), labelled)
