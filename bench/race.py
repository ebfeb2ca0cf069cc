"""The race to within 0.1% of the optimum, and defaults against defaults."""

import statistics
import sys
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bench import entrants
from bench.data import as_float
from bench.entrants import Entrant
from bench.objectives import objective
from bench.report import duration, over, ratio
from bench.workers import Cut, Task, Workers

ACCURACY = 1e-3
# A peer this much slower than the best so far cannot win, and its search ends.
_HOPELESS = 1.25
_FINALISTS = 3
_LIMIT_FOR_DEFAULTS = 15
HEADER = ["Problem", "gpulin", "`tol`", "Fastest peer", "Its time", "Speed-up"]


class Setting(NamedTuple):
    entrant: Entrant
    tol: float | None
    seconds: float
    excess: float
    """How far above the optimum it ended, as a share of the optimum."""


@dataclass
class Race:
    task: Task
    workers: Workers
    limit: float
    """Seconds that any one fit may take."""
    repeats: int
    deadline: float = np.inf
    """On the monotonic clock, when searches stop starting fits."""
    verbose: bool = False
    optimum: float = field(init=False)
    untried: list[Entrant] = field(init=False, default_factory=list)
    """Peers whose search the deadline cut short."""

    def __post_init__(self) -> None:
        X, y, loss, C = self.task
        model = entrants.gpulin_model(loss, len(y), C=C, tol=1e-5).fit(as_float(X, np.float32), y)
        self.optimum = objective(X, y, loss, model.coef_, C)

    def _try(self, entrant: Entrant, tol: float | None, limit: float) -> Setting:
        seconds, coef = self.workers.fit(entrant, tol, self.task, limit)
        excess = objective(*self.task[:3], coef, self.task.C) / self.optimum - 1
        if excess < -2e-5:
            raise AssertionError(f"{entrant} beat the certified optimum by {-excess:.2g}")
        return Setting(entrant, tol, seconds, excess)

    def fastest_setting(
        self, entrant: Entrant, rival: float = np.inf, start: float = np.inf
    ) -> Setting | None:
        """The loosest tolerance that ends close enough, unless `rival` seconds is out of reach.

        None is tried that is looser than `start`.
        """
        ladder = [tol for tol in entrant.ladder() if tol <= start]
        limit = min(self.limit, max(_HOPELESS * rival, 1))
        outcome, found, rung, failed = "never close enough", None, 0, -1
        # Climb three rungs at a time, then go back over the ones that were skipped.
        stride, ceiling = 3, len(ladder)
        while rung < ceiling and time.monotonic() < self.deadline:
            try:
                setting = self._try(entrant, ladder[rung], limit)
            except Cut as cut:
                outcome, ceiling, stride = str(cut), rung, 1
            else:
                if setting.excess <= ACCURACY:
                    found, ceiling, stride = setting, rung, 1
                elif setting.seconds > _HOPELESS * rival + 0.02:
                    outcome = f"{setting.excess:.2%} above after {setting.seconds:.3g} s"
                    break
                else:
                    failed = rung
            rung = failed + stride
        if found:
            outcome = f"{found.seconds:.3g} s at tol={found.tol:.2g}"
        if rung < ceiling and time.monotonic() >= self.deadline:
            self.untried.append(entrant)
        if self.verbose:
            print(f"    {entrant} ({entrant.dtype}): {outcome}", file=sys.stderr, flush=True)
        return found

    def search(self, peers: list[Entrant]) -> list[Setting]:
        """The peers that get close enough, fastest first."""
        found: list[Setting] = []
        for peer in peers:
            rival = min((setting.seconds for setting in found), default=np.inf)
            # Threads change a solver's time, and hardly its path.
            twins = (s.tol for s in found if s.entrant == replace(peer, threads=s.entrant.threads))
            if setting := self.fastest_setting(peer, rival, next(twins, None) or np.inf):
                found.append(setting)
        return sorted(found, key=lambda setting: setting.seconds)

    def tuned(
        self, ours: Entrant, peers: list[Entrant], tol: float | None = None, budget: float = np.inf
    ) -> tuple[Setting, Setting | None]:
        """gpulin and the fastest peer, each at its fastest setting, or gpulin at this `tol`.

        The search among the peers starts no fit after `budget` seconds.
        """
        own = self._try(ours, tol, self.limit) if tol else self.fastest_setting(ours)
        if own and own.excess > ACCURACY:
            raise AssertionError(f"gpulin ended {own.excess:.2g} above the optimum")
        if own is None:
            raise Cut(f"over {self.limit:.2g} s")
        self.deadline = min(self.deadline, time.monotonic() + budget)
        found = self.search(peers)
        # The search's single timings are rough, so close peers all go on to the final.
        close = [s for s in found[:_FINALISTS] if s.seconds <= _HOPELESS * found[0].seconds + 0.02]
        own, *finalists = self._take_turns([own, *close])
        return own, min(finalists, key=lambda setting: setting.seconds, default=None)

    def cells(
        self, tol: float | None = None, gpu: bool = False, budget: float = np.inf
    ) -> list[Any]:
        """The race against every installed peer, as a row under `HEADER`, less its title."""
        X, y, loss, _ = self.task
        peers = entrants.peers(loss, X, y, gpu)
        if budget < np.inf:  # so that each library's likeliest solver gets its turn
            peers = [
                x for x in peers if x.dtype == "float32" or replace(x, dtype="float32") not in peers
            ]
            ranks = {x: sum(y.library == x.library for y in peers[:i]) for i, x in enumerate(peers)}
            peers.sort(key=lambda peer: ranks[peer] // 2)
        try:
            own, peer = self.tuned(Entrant("gpulin", "", gpu=gpu), peers, tol, budget)
        except Cut as cut:
            return [f"no result: {cut}", "", "", "", ""]
        ours = [duration(own.seconds), f"{own.tol:.2g}"]
        if peer is None and self.untried:
            return [*ours, "none finished in the time given", "", ""]
        if peer is None:
            bounds = duration(self.limit), ratio(self.limit, own.seconds)
            return [*ours, "none finished", *map(over, bounds)]
        note = f" ({len(self.untried)} of {len(peers)} settings not tried)" * bool(self.untried)
        return [
            *ours,
            f"{peer.entrant}{note}",
            duration(peer.seconds),
            ratio(peer.seconds, own.seconds),
        ]

    def defaults(self) -> dict[str, Setting | str]:
        """Each library with its own solver and stopping rule, or why there is no result."""
        loss = self.task.loss
        line_up = [Entrant("gpulin", ""), Entrant("scikit-learn", "", "float64")]
        if loss in ("logistic", "softmax"):
            line_up[1:] = entrants.thread_settings(line_up[1])
        if loss != "softmax":
            form = "primal" if loss == "logistic" else "dual"
            line_up += [Entrant("LIBLINEAR", form, "float64"), Entrant("Snap ML", "dual")]
        results: dict[str, Setting | str] = {}
        finished = []
        for entrant in line_up:
            if entrant.library != "gpulin" and not entrants.is_installed(entrant.library):
                results[entrant.library] = "missing"
                continue
            try:
                finished.append(self._try(entrant, None, min(self.limit, _LIMIT_FOR_DEFAULTS)))
            except Cut as cut:
                results[entrant.library] = str(cut)
        slowest_first = sorted(self._take_turns(finished, long=1), key=lambda s: -s.seconds)
        return results | {s.entrant.library: s for s in slowest_first}

    def _take_turns(self, settings: list[Setting], long: float = 8) -> list[Setting]:
        """Median times of interleaved runs. A fit of over `long` seconds keeps its one timing."""
        times: list[list[float]] = [[] for _ in settings]
        for _ in range(self.repeats):
            for setting, seconds in zip(settings, times, strict=True):
                if setting.seconds <= long:
                    arguments = (setting.entrant, setting.tol, self.task, 10 * self.limit)
                    seconds.append(self.workers.fit(*arguments)[0])
        return [
            setting._replace(seconds=statistics.median(seconds or [setting.seconds]))
            for setting, seconds in zip(settings, times, strict=True)
        ]
