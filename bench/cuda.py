"""The GPU benchmark, on generated data. On the simulator it gives counts, and never times."""

import _thread
import functools
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

import gpulin
from bench import counts, cuda_peers, entrants, generated
from bench.data import size_in_bytes
from bench.entrants import Entrant
from bench.objectives import objective
from bench.options import Options
from bench.race import Race
from bench.report import duration, print_table, ratio
from bench.timing import process_seconds
from bench.workers import Cut, Task, Workers
from gpulin._arrays import choose_backend, read_features, seconds
from gpulin._jit.threads import thread_count

# No new fit starts after the first, and one that is still running is interrupted at the second.
_BUDGET_SECONDS, _LAST_SECOND = 390, 465
_NOT_TIMED = "not timed"


class _Sizes(NamedTuple):
    text: tuple[int, int, int]
    dense: tuple[int, int, int]
    growing_rows: tuple[int, ...]
    vector: int


_SIZES = {
    "full": _Sizes((10**6, 10**5, 40), (10**6, 512, 20), (4000, 32000, 256000), 2**27),
    "tiny": _Sizes((400, 600, 10), (200, 16, 20), (200,), 2**12),
}


class _Clock:
    """Times device work with CUDA events, unless the device is the simulator."""

    def __init__(self, simulated: bool, repeats: int) -> None:
        self.simulated, self._repeats = simulated, 0 if simulated else min(repeats, 3)
        self.deadline = time.monotonic() + _BUDGET_SECONDS

    def seconds(self, call: Callable[[], Any], inner: int = 1) -> float:
        import cupy

        times = []
        for _ in range(self._repeats + 1):
            start, stop = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            for _ in range(inner):
                call()
            stop.record()
            stop.synchronize()
            times.append(cupy.cuda.get_elapsed_time(start, stop) / 1000 / inner)
            if len(times) > 1 and times[-1] > 2:
                break
        return statistics.median(times[1:] or times) or 1e-9

    def has_time(self, share: float) -> bool:
        """Whether under this share of the budget is spent."""
        return self.simulated or time.monotonic() < self.deadline - (1 - share) * _BUDGET_SECONDS

    def cells(self, *cells: str) -> list[str]:
        return [_NOT_TIMED] * len(cells) if self.simulated else list(cells)


def run(options: Options) -> None:
    gpu = gpulin.devices()[1]
    if not gpu.available:
        sys.exit(f"--device cuda needs a GPU: {gpu.detail}.")
    import cupy

    clock, sizes = _Clock("NOT a GPU" in gpu.detail, options.repeats), _SIZES[options.size]
    print(f"\nGPU: {gpu.detail}. CuPy {cupy.__version__}.")
    if clock.simulated and options.size != "tiny":
        sys.exit("This is the simulator, which cannot give times. Try python -m bench.counts.")
    alarm = threading.Timer(_LAST_SECOND, _thread.interrupt_main)
    alarm.daemon = True
    if not clock.simulated:
        alarm.start()
    try:
        _run_tables(clock, sizes, options)
    finally:
        alarm.cancel()


def _run_tables(clock: _Clock, sizes: _Sizes, options: Options) -> None:
    import cupy

    source, target = cupy.ones((2, sizes.vector))
    bandwidth = 2 * source.nbytes / clock.seconds(functools.partial(cupy.copyto, target, source))
    header = ["Rate", "Assumed", "Measured"]
    print_table('What "auto" needs', header, _rate_rows(clock, sizes, bandwidth))
    del source, target

    text, dense = generated.zipf_text(*sizes.text), generated.embeddings(*sizes.dense)
    header = ["Matrix", "Model", "CPU", "GPU, with transfer", "Speed-up", "Accuracy"]
    header += ["Peer", "Its time to that accuracy", "Speed-up"]
    print_table("Five epochs", header, _online_rows(clock, text, dense))
    header = ["Matrix", "Columns", "Product", "Time", "Time / floor", "Share of bandwidth"]
    print_table("Products", header, _product_rows(clock, bandwidth, text[0], dense[0]))
    header = ["Job", "Matrix", "CPU", "GPU, with transfer", "Seconds saved", "Estimate of that"]
    print_table("From which size the GPU wins", header, _job_rows(clock, sizes, dense))
    if clock.simulated:
        counts.run(options.size)
        print("\nThis is the simulator: it shows correctness and counts, and no time was measured.")
        return
    tasks = [Task(*text, "logistic"), Task(*text, "squared_hinge"), Task(*dense, "softmax")]
    header = [
        "Problem",
        "gpulin",
        "Time / floor",
        "Peers on",
        "Fastest peer",
        "Its time",
        "Speed-up",
    ]
    print_table("To within 0.1% of the optimum", header, _race_rows(clock, bandwidth, tasks))


def _describe(X: Any) -> str:
    kind = "dense" if isinstance(X, np.ndarray) else f"CSR with {X.nnz:,} entries"
    return f"{X.shape[0]:,} x {X.shape[1]:,} {kind}"


def _product_rows(clock: _Clock, bandwidth: float, *matrices: Any) -> Iterator[list[Any]]:
    generator = np.random.default_rng(0)
    for X in matrices:
        features = read_features(X)
        backend = choose_backend("cuda", features, 0, None)
        matrix = backend.matrix(features.values)
        for columns in (1, 20):
            for product, reference in ((matrix.product, X), (matrix.transposed_product, X.T)):
                operand = generator.standard_normal((reference.shape[1], columns), np.float32)
                out = backend.xp.empty((reference.shape[0], columns), dtype=np.float32)
                call = functools.partial(product, backend.from_host(operand), out)
                taken, expected = clock.seconds(call, inner=5), reference @ operand
                if not np.linalg.norm(out.get() - expected) <= 1e-3 * np.linalg.norm(expected):
                    raise AssertionError(f"{product.__name__} differs from the CPU's")
                floor = (size_in_bytes(X) + operand.nbytes + out.nbytes) / bandwidth
                cells = (duration(taken), f"{taken / floor:.2f}", f"{floor / taken:.0%}")
                name = "`X @ W`" if reference is X else "`X.T @ R`"
                yield [_describe(X), columns, name, *clock.cells(*cells)]


def _rate_rows(clock: _Clock, sizes: _Sizes, bandwidth: float) -> Iterator[list[Any]]:
    import cupy

    if not clock.simulated:
        fit = "import gpulin, bench.generated as g; gpulin.LogisticRegression(device={!r})"
        fit += ".fit(*g.embeddings(300, 20, 3))"
        on_cpu = process_seconds("-c", fit.format("cpu"))[0]
        with tempfile.TemporaryDirectory() as cache:
            for state in ("compiling its kernels", "with CuPy's cache filled"):
                cold = process_seconds("-c", fit.format("cuda"), CUPY_CACHE_DIR=cache)[0]
                yield [f"Start-up, {state}", duration(seconds.START_UP), duration(cold - on_cpu)]
    small, host = cupy.ones(8), np.ones(sizes.vector // 4)
    square = cupy.ones((int(sizes.vector**0.5) // 2,) * 2, np.float32)
    tiny = functools.partial(gpulin.Ridge(device="cuda").fit, *generated.embeddings(100, 4, 2))
    launch = clock.seconds(functools.partial(cupy.add, small, small, small), inner=100)
    upload = host.nbytes / clock.seconds(functools.partial(cupy.asarray, host))
    arithmetic = len(square) ** 3 / clock.seconds(lambda: square @ square)
    yield ["A tiny fit", duration(seconds.SET_UP), *clock.cells(duration(clock.seconds(tiny)))]
    yield ["A launch", duration(seconds.LAUNCH), *clock.cells(duration(launch))]
    for name, assumed, rate in (
        ("GB/s in the GPU's memory", seconds.BANDWIDTH, bandwidth),
        ("GB/s to the GPU", seconds.UPLOAD_BANDWIDTH, upload),
        ("Billions of float32 multiply-adds a second", seconds.ARITHMETIC, arithmetic),
    ):
        yield [name, f"{assumed / 1e9:,.0f}", *clock.cells(f"{rate / 1e9:,.0f}")]


def _on_each_device(clock: _Clock, model: Any, method: str, *data: Any) -> list[tuple[float, Any]]:
    models = [clone(model) if method == "fit" else model for _ in range(2)]
    return [
        (clock.seconds(functools.partial(getattr(x.set_params(device=place), method), *data)), x)
        for x, place in zip(models, ("cpu", "cuda"), strict=True)
    ]


def _online_rows(clock: _Clock, *sets: tuple[Any, np.ndarray]) -> Iterator[list[Any]]:
    for X, y in sets:
        held = len(y) // 20
        train, test = (X[held:], y[held:]), (X[:held], y[:held])
        for kind in (gpulin.SGDClassifier, gpulin.Perceptron):
            if not clock.has_time(0.45):
                return
            model = kind(alpha=1 / len(y), max_iter=5, tol=None, random_state=0)
            (cpu, expected), (gpu, model) = _on_each_device(clock, model, "fit", *train)
            accuracy = model.score(*test)
            if not (clock.simulated or abs(accuracy - expected.score(*test)) <= 0.01):
                raise AssertionError(f"The devices' {kind.__name__} differ in accuracy")
            own = clock.cells(duration(cpu), duration(gpu), ratio(cpu, gpu))
            row = [_describe(X), kind.__name__, *own, f"{accuracy:.3f}"]
            peers = cuda_peers.fastest(train, test, accuracy - 0.002) if model.penalty else []
            for name, taken in peers:
                cells = [duration(taken), ratio(taken, gpu)] if taken else ["never", ""]
                yield [*row, name, *cells]
            if not peers:
                yield [*row, "", "", ""]


def _job_rows(clock: _Clock, sizes: _Sizes, dense: tuple[Any, np.ndarray]) -> Iterator[list[Any]]:
    rows, classes = sizes.growing_rows[-1], sizes.dense[2]
    X, y = dense[0][:rows], dense[1][:rows]
    softmax, fitted = gpulin.LogisticRegression(), gpulin.RidgeClassifier(device="cpu").fit(X, y)
    search = gpulin.LinearSVCCV([0.1, 1], cv=2) if clock.simulated else gpulin.LinearSVCCV()
    jobs = [
        ("Scoring", fitted, "predict", (dense[0],), classes),
        ("Softmax", softmax, "fit", (X, y), classes),
        ("Softmax, half precision", softmax, "fit", (X.astype(np.float16), y), classes),
    ]
    for rows in sizes.growing_rows:
        text = generated.zipf_text(rows, min(sizes.text[1], 4 * rows), sizes.text[2])
        losses = ("logistic", "squared_hinge", "hinge")
        jobs += [(loss, entrants.gpulin_model(loss), "fit", text, 1) for loss in losses]
        jobs += [("A search for C", search, "fit", text, 50)] * (rows < 100_000)
    for title, model, method, data, outputs in jobs:
        if not clock.has_time(0.7):
            yield [title, _describe(data[0]), "out of time", "", "", ""]
            continue
        (cpu, expected), (gpu, model) = _on_each_device(clock, model, method, *data)
        # A search may choose another C among near equals.
        is_comparable = method == "fit" and not hasattr(model, "cv")
        if is_comparable and not abs(model.objective_ / expected.objective_ - 1) <= 2 * model.tol:
            raise AssertionError(f"The devices' objectives differ: {title}")
        effort = seconds.ONE_PRODUCT if method == "predict" else None
        gain = seconds.gpu_gain(read_features(data[0]), outputs, effort, thread_count(None))
        cells = clock.cells(duration(cpu), duration(gpu), f"{cpu - gpu:.2f}")
        yield [title, _describe(data[0]), *cells, f"{gain:.2f}"]


class _GpuRace(Race):
    def __post_init__(self) -> None:
        """The optimum comes from a worker, which can be stopped."""
        coef = self.workers.fit(Entrant("gpulin", "", gpu=True), 1e-5, self.task, self.limit)[1]
        self.optimum = objective(*self.task[:3], coef, self.task.C)


def _race_rows(clock: _Clock, bandwidth: float, tasks: list[Task]) -> Iterator[list[Any]]:
    with closing(Workers()) as workers:
        for position, task in enumerate(tasks):
            title = f"{_describe(task.X)}, {task.loss}"
            share = (clock.deadline - time.monotonic()) / (len(tasks) - position)
            if share < 20:
                yield [title, "out of time", "", "", "", "", ""]
                continue
            try:
                race = _GpuRace(task, workers, min(share / 4, 30), 1, time.monotonic() + share / 2)
                own = race.fastest_setting(Entrant("gpulin", "", gpu=True))
            except Cut:
                own = None
            if own is None:
                yield [title, "did not finish", "", "", "", "", ""]
                continue
            floors = f"{own.seconds * bandwidth / size_in_bytes(task.X):.0f}"
            peers = entrants.peers(task.loss, task.X, task.y, gpu=True)
            for place, part in (("GPU", 0.2), ("CPU", 0.1)):
                race.deadline = time.monotonic() + part * share
                found = race.search([peer for peer in peers if peer.gpu == (place == "GPU")])
                cells = ["none finished", "", ""]
                if found:
                    best = found[0]
                    cells = [str(best.entrant), duration(best.seconds)]
                    cells.append(ratio(best.seconds, own.seconds))
                place += ", search cut short" if time.monotonic() > race.deadline else ""
                yield [title, duration(own.seconds), floors, place, *cells]
