"""Minibatch hinge training by PyTorch, timed until it reaches a given accuracy."""

import importlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.entrants import is_installed

Rows = tuple[Any, np.ndarray]

_BATCH, _MAX_EPOCHS, _MAX_SECONDS = 8192, 30, 8
_ADAM_RATES = (0.1, 0.02, 0.3)


def fastest(train: Rows, test: Rows, accuracy: float) -> list[tuple[str, float | None]]:
    """If PyTorch can use the GPU: its best seconds, with its upload, or None if it falls short."""
    if not (is_installed("PyTorch") and importlib.import_module("torch").cuda.is_available()):
        return []
    next(adam(1, "cuda", train[0][:_BATCH], train[1][:_BATCH]))  # warms it up
    times = [seconds_to(adam(rate, "cuda", *train), test, accuracy) for rate in _ADAM_RATES]
    return [("PyTorch, Adam", min(filter(None, times), default=None))]


def seconds_to(models: Iterator[tuple[Any, Any]], test: Rows, accuracy: float) -> float | None:
    """`models` gives weights (d, k) and intercepts after each epoch. Scoring them is not timed."""
    seconds = 0.0
    for _ in range(_MAX_EPOCHS):
        start = time.perf_counter()
        weights, intercepts = next(models)
        seconds += time.perf_counter() - start
        scores = test[0] @ weights + intercepts
        predicted = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0
        if np.mean(predicted == test[1]) >= accuracy:
            return seconds
        if seconds > _MAX_SECONDS:
            break
    return None


def adam(rate: float, device: str, X: Any, y: np.ndarray) -> Iterator[tuple[Any, Any]]:
    """The gradient is written out, which spares the peer autograd's time."""
    import torch

    def placed(rows: Any) -> Any:
        if isinstance(rows, np.ndarray):
            return torch.from_numpy(rows).to(device)
        parts = (torch.from_numpy(x).to(device) for x in (rows.indptr, rows.indices, rows.data))
        return torch.sparse_csr_tensor(*parts, rows.shape)

    classes = np.arange(y.max() + 1)[int(y.max() == 1) :]
    signs = placed(np.where(y[:, None] == classes, np.float32(1), np.float32(-1)))
    batches = [(placed(X[i : i + _BATCH]), signs[i : i + _BATCH]) for i in range(0, len(y), _BATCH)]
    weights, intercepts = (torch.zeros(n, len(classes), device=device) for n in (X.shape[1], 1))
    optimizer = torch.optim.Adam([weights, intercepts], rate, fused=True)
    generator = np.random.default_rng(0)
    while True:
        for index in generator.permutation(len(batches)):
            rows, own = batches[index]
            residuals = own * (own * (rows @ weights + intercepts) < 1) / -len(own)
            weights.grad = rows.t() @ residuals + weights / len(y)
            intercepts.grad = residuals.sum(0, keepdim=True)
            optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.7
        yield weights.cpu().numpy(), intercepts.cpu().numpy()
