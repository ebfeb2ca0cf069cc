"""Running one of gpulin's certified fits in place of a solver of scikit-learn's."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpulin._arrays import Features, choose_backend, read_features
from gpulin.accel._calls import Call, Declined

# What scikit-learn takes for each stored entry and output, on text at C=1.
_SECONDS_AN_ENTRY = 1e-7
# No default is lower. A script that asks for fewer steps may mean to stop early.
_MIN_MAX_ITER = 100
# A certificate's own rounding. Solvers aim below it, which still makes the weights more exact.
_LEAST_PROVABLE_GAP, _LEAST_AIM = 1e-13, 1e-26
# However loose `tol` is, scikit-learn's last step may go far past it.
_LARGEST_GAP = 1e-6


class Precision(NamedTuple):
    """How near the optimum a solver of scikit-learn's gets, where `tol` bounds a gradient."""

    factor: float
    power: int

    def gap(self, tol: float) -> float:
        return min(self.factor * tol**self.power, _LARGEST_GAP)


# From comparing objectives. The excess goes with the square of `tol`, or at a kink with itself.
SMOOTH, DUAL, KINKED = Precision(1e-2, 2), Precision(1e-5, 2), Precision(1e-3, 1)
LASSO = Precision(1e-5, 1)


def read(X: Any) -> Features:
    if not (isinstance(X, np.ndarray) or scipy.sparse.issparse(X)):
        raise Declined("X belongs to another array library")
    return read_features(X)


def outputs_for(classes: int) -> int:
    return 1 if classes <= 2 else classes


def require_gain(
    call: Call, X: Features, outputs: int, max_iter: int | None, *, wins_on_a_cpu: bool
) -> None:
    if max_iter is not None and max_iter < _MIN_MAX_ITER:
        raise Declined(f"max_iter={max_iter} may be meant to stop it early")
    work = X.entries * outputs
    wins = wins_on_a_cpu or choose_backend(call.settings.device, X, work, None).name != "cpu"
    call.require_speed(wins, "its solver is as fast for such a job, without a GPU")
    call.require_size(work * _SECONDS_AN_ENTRY)


def require_weight_in_each_class(codes: np.ndarray, weights: np.ndarray) -> None:
    if not np.bincount(codes, weights).all():
        raise Declined("a class has no weight")


def fit(call: Call, kind: type, gap: float, data: tuple[Any, ...], **arguments: Any) -> Any:
    """A model that is proven to be within `gap` of the optimum. `data` is for its `fit`."""
    model = _quiet(kind)(tol=max(gap, _LEAST_AIM), device=call.settings.device, **arguments)
    with np.errstate(all="ignore"):
        model.fit(*data)
    if not model.optimality_gap_ <= max(gap, _LEAST_PROVABLE_GAP):
        raise Declined(f"gpulin stopped short, at a duality gap of {model.optimality_gap_:.1g}")
    call.devices.add(model.device_)
    return model


@functools.cache
def _quiet(kind: type) -> Any:
    """Its advice would be about arguments that the caller never passed."""
    return type(kind.__name__, (kind,), {"_warns": False})


def steps(model: Any, max_iter: int | None, count: int = 1) -> np.ndarray:
    """For `n_iter_`. Programs read a value of `max_iter` as a failure to converge."""
    taken = int(np.max(model.n_iter_))
    return np.full(count, min(taken, max_iter - 1) if max_iter else taken, np.int32)
