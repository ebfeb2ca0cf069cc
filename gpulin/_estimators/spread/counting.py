"""Naive Bayes on blocks, whose counts add up."""

from typing import Any

import numpy as np

from gpulin._arrays import read_features
from gpulin._estimators.labels import Labels
from gpulin._estimators.spread.blocks import Block, Blocks
from gpulin._estimators.spread.survey import own_samples, own_targets, survey_targets


def fit_counts(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    blocks = Blocks(X, y, sample_weight)
    whole, light = survey_targets(model, blocks), type(model)(**model.get_params(deep=False))
    by_feature, by_class, on_gpu = blocks.total(_count, light, whole)
    model._absorb(by_feature, by_class, whole, resume=False)
    model.device_ = "cuda" if on_gpu else "cpu"


def _count(block: Block, light: Any, whole: Labels) -> list[Any]:
    labels, model = own_targets(block, whole), type(light)(**light.get_params(deep=False))
    sums = model._sums(read_features(block.X), labels, own_samples(block, labels, None))
    return [*sums, np.int64(model.device_ != "cpu")]
