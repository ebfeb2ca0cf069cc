"""What blocks must agree on before they can work together: classes, scales and class weights."""

import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from gpulin._estimators.labels import Labels, distinct_labels, label_array, read_labels
from gpulin._estimators.spread.blocks import Block, Blocks
from gpulin._estimators.targets import Targets
from gpulin._estimators.weights import read_sample_weight

Fold = tuple[int, int] | None
"""The fold that is held out, and how many there are."""


def survey_targets(model: Any, blocks: Blocks) -> Any:
    """`Labels` or `Targets` with next to no rows, which say how every block reads its own."""
    model.n_features_in_ = blocks.shape[1]
    model.__dict__.pop("feature_names_in_", None)
    if blocks.header is not None:
        validate_data(model, blocks.header, skip_check_array=True, ensure_2d=False)
    if not is_classifier(model):
        found = blocks.each(_summarise_targets, bool(model.fit_intercept))
        whole = copy.copy(found[0])
        whole.offsets = np.median([each.offsets for each in found], axis=0)
        whole.scale = (
            max(x.scale + float(np.abs(x.offsets - whole.offsets).max()) for x in found) or 1.0
        )
        return whole
    labels = np.concatenate(blocks.each(_summarise_labels))
    return read_labels(labels, len(labels))


def _summarise_targets(block: Block, centre: bool) -> Targets:
    targets = Targets(block.y, block.X.shape[0], centre)
    targets.scale *= float(np.abs(targets.signs()).max())  # 0 for constant targets
    targets.values = targets.values[:1].copy()
    return targets


def _summarise_labels(block: Block) -> np.ndarray:
    values = label_array(block.y, block.X.shape[0])
    return values[:1] if values.ndim == 2 else distinct_labels(values)


def own_targets(block: Block, whole: Any) -> Any:
    rows = block.X.shape[0]
    if isinstance(whole, Labels):
        return read_labels(block.y, rows, whole.classes)
    targets = Targets(block.y, rows, centre=False)
    targets.offsets, targets.scale = whole.offsets, whole.scale
    return targets


def held_out(block: Block, targets: Any, fold: tuple[int, int]) -> np.ndarray:
    """A block deals its rows to the folds in turn, class by class."""
    turns = np.arange(block.X.shape[0])
    if isinstance(targets, Labels) and not targets.multilabel:
        turns[np.argsort(targets.codes, kind="stable")] = turns.copy()
    return (turns + block.index) % fold[1] == fold[0]


def own_samples(block: Block, targets: Any, fold: Fold) -> np.ndarray:
    samples = read_sample_weight(block.weights, block.X.shape[0])
    return samples if fold is None else samples * ~held_out(block, targets, fold)


def for_workers(model: Any, blocks: Blocks, whole: Any, fold: Fold) -> tuple[Any, np.ndarray]:
    """An unfitted copy whose class weights hold for all blocks, and each class's total weight."""
    (totals,) = blocks.total(_class_totals, whole, fold)
    if not totals.any():
        raise ValueError("Every row has a weight of zero. Check sample_weight.")
    light = type(model)(**model.get_params(deep=False))
    if isinstance(getattr(model, "class_weight", None), str):
        present = np.count_nonzero(totals, axis=-1, keepdims=True)
        shares = present * np.where(totals > 0, totals, np.inf)
        factors = (totals.sum(axis=-1, keepdims=True) / shares).tolist()
        if whole.multilabel:
            light.class_weight = [dict(enumerate(pair)) for pair in factors]
        else:
            light.class_weight = dict(zip(whole.classes.tolist(), factors, strict=True))
    return light, totals


def _class_totals(block: Block, whole: Any, fold: Fold) -> list[np.ndarray]:
    targets = own_targets(block, whole)
    samples = own_samples(block, targets, fold)
    if not isinstance(targets, Labels):
        return [samples.sum(keepdims=True)]
    if targets.multilabel:
        return [np.column_stack([samples @ ~targets.codes, samples @ targets.codes])]
    return [np.bincount(targets.codes, samples, len(targets.classes))]
