"""The sweep: every small problem must end certified, and no peer may get as near much sooner."""

import functools
import itertools
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning

from bench.options import Options
from bench.report import duration, print_table
from bench.sweep_cases import MODELS, Case, all_cases
from bench.timing import beside

MAX_SLOWDOWN = 3
# Only peers that are this many times faster are looked for.
_FASTER = 1.5
# A peer is as near if it ends within gpulin's default `tol` of gpulin's objective.
_NEAR = 1e-4
# Below this, a fit is timed three times and the least counts.
_SHORT_SECONDS = 0.05
# Above this, it is timed once.
_LONG_SECONDS = 6
# Turns that gpulin and a faster peer then take, so that a busy moment slows both.
_TURNS = 7


class Outcome(NamedTuple):
    case: Case
    certified: bool
    seconds: float
    slowdown: float
    """gpulin's time over the fastest peer's, or 0 if none is `_FASTER` times as fast."""
    peer: str


def run(options: Options) -> None:
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for case in all_cases():
        if options.wants(str(case)):
            groups[case.data].append(outcome := measure(case))
            print(*outcome, sep=" | ", file=sys.stderr, flush=True)
    header = ["Data", "Fits", "Certified", f"Over {MAX_SLOWDOWN}x a peer", "Worst", "Slowest fit"]
    print_table("The sweep", header, (_summary(*group) for group in groups.items()))
    slow = [x for group in groups.values() for x in group if x.slowdown > MAX_SLOWDOWN]
    rows = [[x.case, duration(x.seconds), x.peer, f"{x.slowdown:.1f}x"] for x in slow]
    print_table("Its slow fits", ["Fit", "gpulin", "Fastest peer", "gpulin / peer"], rows)


def _summary(data: str, outcomes: list[Outcome]) -> list[Any]:
    _, certified, seconds, slowdowns, _ = zip(*outcomes, strict=True)
    slow = sum(x > MAX_SLOWDOWN for x in slowdowns)
    return [
        data,
        len(outcomes),
        sum(certified),
        slow,
        f"{max(slowdowns):.1f}x" if any(slowdowns) else f"under {_FASTER}x",
        duration(max(seconds)),
    ]


def measure(case: Case) -> Outcome:
    (X, y, weights), model = case.rows, case.estimator(device="cpu")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seconds = _seconds(fit := functools.partial(model.fit, X, y))
        if seconds < _LONG_SECONDS:  # it may have compiled
            seconds = _least_seconds(fit)
    warned = any(issubclass(x.category, ConvergenceWarning | RuntimeWarning) for x in caught)
    aim, best, winner, rival = case.objective(model) * (1 + _NEAR), seconds / _FASTER, "", fit
    # The hinges' own `class_weight` means something else in scikit-learn.
    given = weights if case.variant == "class weights" else None
    forms = [X.astype(float), X] if X.dtype == np.float32 else [X.astype(float)]
    for (name, make), form in itertools.product(_peers(case), forms):
        if form is X and name.startswith("liblinear"):  # it has no float32
            continue
        # Only a peer that is faster matters, so its search ends at the best time so far.
        for rung in range(20):
            peer = make(tol=0.1 * 0.3**rung, max_iter=int(10 * 2.5**rung))
            with warnings.catch_warnings(action="ignore"):
                once = _seconds(peer_fit := functools.partial(peer.fit, form, y, given))
                if once < 2 * best and case.objective(peer) <= aim:
                    if (least := _least_seconds(peer_fit)) < best:
                        best, winner, rival = least, name, peer_fit
                    break
            if once > best:
                break
    certified = model.optimality_gap_ <= model.tol and not warned
    if winner:
        with warnings.catch_warnings(action="ignore"):  # short fits run in a row, to stay warm
            seconds, best = beside(fit, rival, _TURNS, 1 + int(_SHORT_SECONDS / seconds))
    return Outcome(case, certified, seconds, seconds / best if winner else 0, winner)


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _least_seconds(call: Callable[[], Any]) -> float:
    first = _seconds(call)
    return first if first > _SHORT_SECONDS else min(first, _seconds(call), _seconds(call))


def _peers(case: Case) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Every solver of scikit-learn that has the same objective."""
    (loss, l1), (X, y, _) = MODELS[case.model], case.rows
    intercept, is_dense = case.variant != "no intercept", isinstance(X, np.ndarray)
    shared: dict[str, Any] = {"fit_intercept": intercept, "random_state": 0}
    if loss == "squared_error":
        direct = ["cholesky"] if is_dense or not intercept else []
        for name in (*direct, "sparse_cg", "lsqr"):
            make = linear_model.RidgeClassifier
            yield name, functools.partial(make, 1 / case.C, solver=name, **shared)
    elif loss == "logistic":
        names = ["saga"] if l1 else ["lbfgs", "newton-cg", *["newton-cholesky"] * is_dense]
        # LIBLINEAR has no softmax, and would penalise the intercept.
        for name in ["liblinear"] * (l1 in (0, 1) and int(y.max()) == 1 and not intercept) + names:
            make = linear_model.LogisticRegression
            yield name, functools.partial(make, C=case.C, l1_ratio=l1, solver=name, **shared)
    else:
        for dual in (False,) if l1 else (True,) if loss == "hinge" else (True, False):
            arguments = {"C": case.C, "dual": dual, **shared}
            name = f"liblinear {'dual' if dual else 'primal'}"
            yield name, functools.partial(svm.LinearSVC, "l1" if l1 else "l2", loss, **arguments)
