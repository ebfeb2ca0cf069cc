"""From files to chunks of rows and labels."""

from gpulin._workflow.reading.for_model import (
    blank_row,
    first_step,
    input_kind,
    read_for,
    table_step,
)
from gpulin._workflow.reading.options import (
    COLUMN,
    COLUMNS,
    FILE_FORMATS,
    MAX_ROWS,
    PATH,
    WORD,
    Reading,
    flag,
    refuse_options,
    setting,
    switch,
)
from gpulin._workflow.reading.roles import KIND_OPTIONS
from gpulin._workflow.reading.rows import (
    Chunks,
    Origins,
    input_cells,
    joined_rows,
    take_rows,
    without_columns,
)
from gpulin._workflow.reading.source import Source
from gpulin._workflow.reading.spellings import distinct_labels, known_spelling, look_alikes
from gpulin.io._fields import as_columns, listing
from gpulin.io._labels import are_joined
from gpulin.io._text_file import is_pipe
