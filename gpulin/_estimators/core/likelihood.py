"""What `information_criteria` asks of a logistic or least-squares model."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpulin._arrays import NumpyOps, choose_backend, to_host_matrix, to_numpy
from gpulin._estimators.core.fit import filled_in
from gpulin._estimators.core.labels import read_labels
from gpulin._estimators.core.training_set import Part, TrainingSet
from gpulin._estimators.core.weights import host_weights, require_weight
from gpulin._solvers import LocalRows, degrees_of_freedom


def likelihood(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, bool, float]:
    """The log-likelihood, the degrees of freedom, whether those are estimated, and the rows."""
    features, y = model._read_new(X), to_host_matrix(y)
    if is_classifier(model):
        targets: Any = read_labels(y, features.shape[0], model.classes_)
        truth = targets.encoded()
    else:
        targets = model._read_targets(y, features.shape[0])
        truth = targets.values.reshape(features.shape[0], -1)
    counts = host_weights(sample_weight, len(truth))
    require_weight(counts)
    scores = to_numpy(model._scores(X)[0]).astype(np.float64)
    if scores.shape != truth.shape:
        raise ValueError(f"y has {truth.shape[1]} columns, and the model {scores.shape[1]}.")
    work = features.entries * targets.outputs
    backend = choose_backend(model.device, features, work, model.n_jobs, scoring=True)
    part = Part(features, targets, counts, 0, backend)
    data = TrainingSet(LocalRows(part), targets, features.shape)
    objective = filled_in(model, data)
    if objective.intercept_scaling == "auto":
        objective = objective._replace(intercept_scaling=model.intercept_scaling_)
    with backend.active():
        weights = model._current_weights(objective.bias)
        if objective.is_penalised:
            shards = data.shards(model.class_weight, objective.bias, objective.cost)
            degrees = degrees_of_freedom(objective.problem(shards), weights)
        else:  # every weight is free, but softmax's only up to a shift of them all
            free = np.count_nonzero(weights.any(axis=1))
            degrees = float(free * (targets.outputs - objective.loss.coupled)), False
        if objective.loss.quadratic:  # Gaussian noise, of the variance that fits best
            variances = counts @ (scores - truth) ** 2 / counts.sum()
            total = -0.5 * counts.sum() * np.sum(np.log(2 * np.pi * variances) + 1)
        else:
            total = -np.sum(counts @ objective.loss.value(NumpyOps, scores, truth))
    return float(total), *degrees, float(counts.sum())
