"""Minibatch descent on several shards, by iterative parameter mixing.

Update: every shard runs an epoch from the same weights, and the results are averaged by their rows.
Stops: on a plateau of the training error.
Source: McDonald, Hall and Mann (NAACL 2010).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gpulin._arrays import NO_MOMENTS, Moments
from gpulin._solvers.minibatch.scale import Scale
from gpulin._solvers.minibatch.solver import MinibatchSettings, MinibatchState, run_epochs
from gpulin._solvers.minibatch.stopping import ErrorRate, Plateau
from gpulin._solvers.problem import Progress, Status
from gpulin._solvers.rows import Rows
from gpulin._solvers.shard import Shard


def mix_epochs(
    shards: Rows[Shard],
    state: MinibatchState,
    settings: MinibatchSettings,
    generator: np.random.Generator,
    progress: Progress,
) -> tuple[MinibatchState, int, Status]:
    """As `run_epochs`. Averaging is over the mixed weights."""
    one_epoch = replace(settings, max_epochs=1, average_from=None)
    plateau = Plateau(settings.error_tol if settings.tol else None, settings.patience)
    averaged, mean, status = 0, state.weights, Status.OUT_OF_ITERATIONS
    for epoch in range(1, settings.max_epochs + 1):
        seed = generator.integers(2**31)
        rows, moments, *sums = shards.total(_run_epoch, state, one_epoch, seed)
        weights, seen, error, *scale = (total / rows for total in sums)
        mixed = (*scale, *_blended(moments)) if moments else None
        state = MinibatchState(weights, rows_seen=round(seen), scale=mixed)
        if settings.average_from and epoch * rows >= settings.average_from:
            averaged += 1
        mean = mean + (weights - mean) / averaged if averaged else weights
        progress(1, float(error[0]))
        if not np.isfinite(weights).all():
            status = Status.STALLED
        elif epoch > 1 and plateau.is_reached(error):  # the first error is that of no model
            if rule := one_epoch.rule.after_plateau():
                one_epoch, plateau.idle = replace(one_epoch, rule=rule), 0
            else:
                status = Status.CONVERGED
        if status is not Status.OUT_OF_ITERATIONS:
            break
    return replace(state, weights=mean, rows_seen=epoch * rows), epoch, status


def _blended(parts: list[tuple[int, Moments]]) -> Moments:
    whole, total = NO_MOMENTS, 0
    for rows, moments in parts:
        total += rows
        whole = whole.blend(moments, rows / total)
    return whole


def _run_epoch(
    shard: Shard, state: MinibatchState, settings: MinibatchSettings, seed: int
) -> tuple[Any, ...]:
    rows = int(shard.costs.any(axis=1).sum())
    start = shard.backend.from_host(state.weights, shard.matrix.dtype)
    error = ErrorRate(shard, settings.task).of(start[:-1], start[-1:])
    state, _, status = run_epochs(
        shard, state, settings, np.random.default_rng(seed), lambda *_: None
    )
    weights = state.weights * np.nan if status is Status.STALLED else state.weights
    scale = Scale.from_plain(state.scale) if state.scale and rows else None
    means = (weights, state.rows_seen, error, *(scale[:3] if scale else (0, 0, 0)))
    return rows, [(rows, scale.common)] if scale else [], *(rows * x for x in means)
