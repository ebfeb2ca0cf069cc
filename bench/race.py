"""The race to within 0.1% of the optimum, and defaults against defaults."""

import statistics
import sys
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bench import entrants
from bench.data import as_float
from bench.entrants import Entrant
from bench.objectives import objective
from bench.workers import Cut, Task, Workers

ACCURACY = 1e-3
# A peer this much slower than the best so far cannot win, and its search ends.
_HOPELESS = 1.25
_FINALISTS = 3
_LIMIT_FOR_DEFAULTS = 15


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
    optimum: float = field(init=False)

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

    def fastest_setting(self, entrant: Entrant, rival: float = np.inf) -> Setting | None:
        """The loosest tolerance that ends close enough, unless `rival` seconds is out of reach."""
        ladder, limit = entrant.ladder(), min(self.limit, max(_HOPELESS * rival, 1))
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
        print(f"    {entrant} ({entrant.dtype}): {outcome}", file=sys.stderr, flush=True)
        return found

    def search(self, peers: list[Entrant]) -> list[Setting]:
        """The peers that get close enough, fastest first."""
        found: list[Setting] = []
        for peer in peers:
            rival = min((setting.seconds for setting in found), default=np.inf)
            if setting := self.fastest_setting(peer, rival):
                found.append(setting)
        return sorted(found, key=lambda setting: setting.seconds)

    def tuned(
        self, ours: Entrant, peers: list[Entrant], tol: float | None = None
    ) -> tuple[Setting, Setting | None]:
        """gpulin and the fastest peer, each at its fastest setting, or gpulin at this `tol`."""
        own = self._try(ours, tol, self.limit) if tol else self.fastest_setting(ours)
        if own is None:
            raise RuntimeError("gpulin did not reach the optimum within the time limit.")
        found = self.search(peers)
        # The search's single timings are rough, so close peers all go on to the final.
        close = [s for s in found[:_FINALISTS] if s.seconds <= _HOPELESS * found[0].seconds + 0.02]
        own, *finalists = self._take_turns([own, *close])
        return own, min(finalists, key=lambda setting: setting.seconds, default=None)

    def defaults(self) -> dict[str, Setting | str]:
        """Each library with its own solver and stopping rule, or why there is no result."""
        loss = self.task.loss
        line_up = [Entrant("gpulin", ""), Entrant("scikit-learn", "", "float64")]
        if loss != "softmax":
            form = "primal" if loss == "logistic" else "dual"
            line_up += [Entrant("LIBLINEAR", form, "float64"), Entrant("Snap ML", "dual")]
        results: dict[str, Setting | str] = {}
        for entrant in line_up:
            if entrant.library != "gpulin" and not entrants.is_installed(entrant.library):
                results[entrant.library] = "missing"
                continue
            try:
                results[entrant.library] = self._try(
                    entrant, None, min(self.limit, _LIMIT_FOR_DEFAULTS)
                )
            except Cut as cut:
                results[entrant.library] = str(cut)
        finished = [result for result in results.values() if isinstance(result, Setting)]
        return results | {s.entrant.library: s for s in self._take_turns(finished, long=1)}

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
