"""Scores, top k and sparse weights of a fitted model."""

from gpulin._scoring.scores import score_rows
from gpulin._scoring.sparse_weights import large_weights, output_groups, stacked
from gpulin._scoring.top_k import top_k
