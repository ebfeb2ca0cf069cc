"""LIBSVM files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import CsrParts, output_backend
from gpulin._arrays.output import csr_output
from gpulin._jit.threads import map_stream, thread_count
from gpulin._validation import option
from gpulin.io._svmlight_lines import Rows, parse_block
from gpulin.io._text_file import MAX_LINE_LENGTH, TextFile

MAX_INDEX = 1 << 28
_INDEX = rules.Rule(
    "an integer below 2**31 - 1", lambda x: rules.WHOLE.accepts(x) and x < 2**31 - 1
)
# Rows, features and labels, as the Extreme Classification Repository's files start.
_SIZES = re.compile(r" *([0-9]{1,18})[ \t]+([0-9]{1,18})[ \t]+[0-9]{1,18}[ \t]*(?=\n)")


class SvmlightData(tuple[Any, Any]):
    """The pair `(X, y)`, with two more facts as attributes."""

    zero_based: bool
    query_ids: np.ndarray | None
    _lines: np.ndarray


def read_svmlight(
    source: Any,
    *,
    n_features: int | None = None,
    zero_based: bool | str | None = None,
    multilabel: bool | None = None,
    labelled: bool = True,
    dtype: Any = np.float32,
    chunk_rows: int | None = None,
    n_jobs: int | None = None,
    max_index: int = MAX_INDEX,
    max_line_length: int = MAX_LINE_LENGTH,
) -> Any:
    """Read lines of `label index:value ...`, with comments and `qid`, plain or gz, bz2, xz or zst.

    Parameters
    ----------
    source : path or open file
        The file to read.
    n_features : int, optional
        The width of `X`. Features beyond it are dropped, with a warning. For a test file, pass
        this and `zero_based` as the training file gave them.
    zero_based : bool or "auto", optional
        By default indices start at 1, unless all are below a width that the file's first line
        gives, as `rows features labels`. With "auto" they also start at 0 if a 0 occurs, so two
        files may get different columns for one feature.
    multilabel : bool, optional
        By default, true if some row has labels joined by commas.
    labelled : bool, default=True
        False ignores labels, which may then be absent, and gives `y = None`.
    dtype : float32 or float64, default=float32
        The type of the values of `X`.
    chunk_rows : int, optional
        Return an iterator over this many rows at a time. The first chunk settles `zero_based` and
        `multilabel`. Without `n_features`, a chunk is as wide as the widest row so far.
    n_jobs : int, optional
        CPU threads. None uses every core allowed, up to `OMP_NUM_THREADS`.
    max_index : int, default=2**28
        A file with a larger feature index is refused.
    max_line_length : int, default=2**26
        A limit, in bytes, past which a file is refused.

    Returns
    -------
    X, y
        Canonical CSR, and float64 labels or a tuple of them for each row. The pair also has the
        attributes `zero_based`, and `query_ids`: None, or an array with -1 for a row with none.
    """
    for name, value, rule in (
        ("n_features", n_features, rules.NONE | _INDEX),
        ("zero_based", zero_based, rules.NONE | rules.FLAG | rules.one_of("auto")),
        ("multilabel", multilabel, rules.NONE | rules.FLAG),
        ("chunk_rows", chunk_rows, rules.NONE | rules.COUNT),
        ("n_jobs", n_jobs, rules.NONE | rules.NON_ZERO),
        ("max_index", max_index, _INDEX),
    ):
        rules.require(name, value, rule)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    file = source if isinstance(source, TextFile) else TextFile(source, None, max_line_length)
    builder = _Builder(file, n_features, zero_based, multilabel, labelled)
    sizes = _SIZES.match(file.sample)

    def parse(_thread: int, block: tuple[int, bytes]) -> Rows:
        first, text = block
        text = text[sizes.end() :] if sizes and first == 1 else text
        return parse_block(file, first, text, int(max_index), np.dtype(dtype))

    def chunks() -> Any:
        with file:
            if sizes:
                builder.declare_width(int(sizes[2]), int(max_index))
            # What a live pipe has brought cannot wait for a whole chunk.
            runs: Any = zip(file.byte_blocks()) if file.is_live else [file.byte_blocks()]
            empty = True
            for run in runs:
                for rows in _regroup(map_stream(parse, run, thread_count(n_jobs)), chunk_rows):
                    yield builder.build(rows)
                    empty = False
            if empty:
                raise file.error(None, "there are no rows.")

    return chunks() if chunk_rows else list(chunks()).pop()


def _regroup(blocks: Iterator[Rows], size: int | None) -> Iterator[Rows]:
    held, count = [], 0
    for block in blocks:
        held.append(block)
        count += len(block.lines)
        while size and count >= size:
            chunk, rest = _joined(held).split(size)
            held, count = [rest], count - size
            yield chunk
    if count:
        yield _joined(held)


def _joined(blocks: list[Rows]) -> Rows:
    columns = map(np.concatenate, zip(*blocks, strict=True))
    joined = Rows(*columns) if len(blocks) > 1 else blocks[0]
    blocks.clear()
    return joined


@dataclass
class _Builder:
    """Makes chunks into matrices, under what the first one settled."""

    file: TextFile
    n_features: int | None
    zero_based: bool | str | None
    multilabel: bool | None
    labelled: bool
    widest: int = 1
    declared: int = 0

    def declare_width(self, width: int, highest: int) -> None:
        if width > highest:
            message = f"the width, {width:,}, is above the limit of {highest:,}"
            raise self.file.past_limit(1, message, "max_index")
        self.declared, self.widest = width, max(width, 1)

    def build(self, rows: Rows) -> SvmlightData:
        data = SvmlightData((self._matrix(rows), self._labels(rows) if self.labelled else None))
        data.zero_based, data._lines = bool(self.zero_based), rows.lines.copy()
        data.query_ids = rows.queries.copy() if (rows.queries >= 0).any() else None
        return data

    def _matrix(self, rows: Rows) -> Any:
        has_zero = rows.indices.min(initial=1) == 0
        if self.zero_based in (None, "auto"):
            is_shown = has_zero and (self.zero_based or self.declared)
            self.zero_based = bool(is_shown or rows.indices.max(initial=0) < self.declared)
        if has_zero and not self.zero_based:
            raise self.file.error(
                rows.line_of(int(rows.indices.argmin())),
                "the feature index is 0, but indices start at 1. If they start at 0, pass "
                f"{option('zero_based', True)}, for this file and for those that go with it.",
            )
        values, indices = rows.values, rows.indices - np.int32(not self.zero_based)
        indptr, needed = np.append(0, rows.lengths.cumsum()), int(indices.max(initial=0)) + 1
        self.widest = max(self.widest, needed)
        width = self.widest if self.n_features is None else self.n_features or 1
        if needed > width:
            kept = indices < width
            self.file.note(
                "width",
                f"features beyond the {width:,} expected are ignored, the first in line "
                f"{rows.line_of(int(kept.argmin()))}.",
            )
            values, indices = values[kept], indices[kept]
            indptr = np.append(0, kept.cumsum())[indptr]
        index_type = np.int32 if len(values) < 2**31 else np.int64
        indexing = (indices.astype(index_type, copy=False), indptr.astype(index_type))
        parts = CsrParts(values, *indexing, (len(rows.lines), width), True)
        return csr_output(parts, output_backend("cpu", 1))

    def _labels(self, rows: Rows) -> Any:
        counts = rows.label_counts
        if self.multilabel is None:
            self.multilabel = bool((counts > 1).any())
        if self.multilabel:
            labels, ends = rows.labels.tolist(), counts.cumsum().tolist()
            return [tuple(labels[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        if (counts != 1).any():
            row = int(np.argmax(counts != 1))
            raise self.file.error(
                int(rows.lines[row]),
                f"the row has {counts[row] or 'no'} labels. If rows may have any number, pass "
                f"{option('multilabel')}.",
            )
        return rows.labels.copy()
