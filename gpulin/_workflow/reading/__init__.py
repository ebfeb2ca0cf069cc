"""From files to chunks of rows and labels."""

from gpulin._estimators.selection.folds import take_rows
from gpulin._workflow.reading.for_model import first_step, input_kind, read_for, table_step
from gpulin._workflow.reading.labels import distinct_labels
from gpulin._workflow.reading.options import PATH, Reading, refuse_options
from gpulin._workflow.reading.roles import KIND_OPTIONS
from gpulin._workflow.reading.rows import Chunks, Origins, input_cells, joined_rows, without_columns
from gpulin._workflow.reading.source import Source
from gpulin.io._fields import as_columns, listing
