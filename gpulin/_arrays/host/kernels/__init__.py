"""Numba kernels. Each is serial and releases the GIL; importing this package imports Numba."""

from gpulin._arrays.host.kernels.columns import count_columns, deal_to_columns, descend_columns
from gpulin._arrays.host.kernels.compiling import csr_arguments, frozen
from gpulin._arrays.host.kernels.coordinate import bind_coordinate_passes
from gpulin._arrays.host.kernels.counting import add_repeats, deal_entries, key_entries, tally
from gpulin._arrays.host.kernels.gram import add_half_gram
from gpulin._arrays.host.kernels.minibatch import bind_csr_minibatch, bind_dense_minibatch
from gpulin._arrays.host.kernels.products import (
    add_column_squares,
    add_curved_product,
    add_transposed_product,
    product,
    row_squares,
)
from gpulin._arrays.host.kernels.svmlight import parse_svmlight
from gpulin._arrays.host.kernels.terms import (
    find_terms,
    hash_spans,
    move_slots,
    murmur_columns,
    read_heads,
    sort_ties,
)
from gpulin._arrays.host.kernels.tokens import (
    drop_words,
    list_ngrams,
    split_characters,
    split_words,
)

__all__ = [
    "add_column_squares",
    "add_curved_product",
    "add_half_gram",
    "add_repeats",
    "add_transposed_product",
    "bind_coordinate_passes",
    "bind_csr_minibatch",
    "bind_dense_minibatch",
    "count_columns",
    "csr_arguments",
    "deal_entries",
    "deal_to_columns",
    "descend_columns",
    "drop_words",
    "find_terms",
    "frozen",
    "hash_spans",
    "key_entries",
    "list_ngrams",
    "move_slots",
    "murmur_columns",
    "parse_svmlight",
    "product",
    "read_heads",
    "row_squares",
    "sort_ties",
    "split_characters",
    "split_words",
    "tally",
]
