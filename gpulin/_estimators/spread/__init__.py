"""Fits and predictions on Dask arrays. Importing this package imports Dask."""

from gpulin._estimators.spread.certified import fit_certified, fit_search
from gpulin._estimators.spread.counting import fit_counts
from gpulin._estimators.spread.lazy import answer_lazily, score_blocks, transform_partitions
from gpulin._estimators.spread.mixing import fit_by_mixing

__all__ = [
    "answer_lazily",
    "fit_by_mixing",
    "fit_certified",
    "fit_counts",
    "fit_search",
    "score_blocks",
    "transform_partitions",
]
