"""A table's rows, in batches."""

from collections.abc import Iterator
from typing import Any

from gpulin._arrays.host.memory import require_host_memory
from gpulin._validation import warn
from gpulin._workflow.reading.options import Reading
from gpulin._workflow.reading.roles import id_position
from gpulin.io._cells import as_strings, cell_text
from gpulin.io._columns import Table
from gpulin.io._fields import Batch
from gpulin.io._formats import Content
from gpulin.io._objects import object_label

_MAX_CELLS_IN_A_BATCH = 1 << 21
# Its feature twice over. The cell itself is already held.
_BYTES_OF_A_CELL = 20


def check_size(name: str, rows: int, columns: int, options: Reading) -> None:
    if rows > options.max_rows:
        raise ValueError(
            f"{name} has more rows than the limit of {options.max_rows:,}. Pass --stream, or raise "
            "--max-rows."
        )
    purpose = f"A table of {rows:,} rows and {columns:,} columns"
    require_host_memory(_BYTES_OF_A_CELL * rows * columns, purpose, "Pass --stream.")


def table_batches(
    content: Content, table: Table, features: dict[str, int | None], labels: list[int], rows: int
) -> Iterator[Batch]:
    """Each `X` is a dict of columns."""
    file, names = content.file, [table.names[i] for i in labels]
    ids = id_position(content, table)
    for lines, columns in table.batches(min(rows, _MAX_CELLS_IN_A_BATCH // len(table.names) + 1)):
        X = {
            name: as_strings([""] * len(lines)) if i is None else table.array(columns[i])
            for name, i in features.items()
        }
        written = [table.values(columns[i]) for i in labels]
        if len(written) == 1 and set(map(type, written[0])) == {str}:
            y = written[0]
        elif labels:
            marks = zip(lines, zip(*written, strict=True), strict=True)
            y = [object_label(file, line, names, list(map(_blank, x))) for line, x in marks]
        else:
            y = [None] * len(lines)
        own_ids = [cell_text(value) for i in ids for value in table.values(columns[i])]
        yield Batch(file.name, lines, X, y, own_ids)


def _blank(value: Any) -> Any:
    return "" if value is None or value != value else value


def without_blank_labels(batch: Batch) -> Batch:
    kept = [i for i, label in enumerate(batch.labels) if type(label) is not str or label.strip()]
    if len(kept) == len(batch.lines):
        return batch
    first = next((i for i, row in enumerate(kept) if i != row), len(kept))
    warn(f"{batch.name}: rows with no label are skipped, such as line {batch.lines[first]}.")
    lines, labels = ([values[i] for i in kept] for values in (batch.lines, batch.labels))
    ids = batch.ids and [batch.ids[i] for i in kept]
    return Batch(batch.name, lines, {name: x[kept] for name, x in batch.X.items()}, labels, ids)
