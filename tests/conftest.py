"""The `backend` fixture, and the choice between a real GPU and the simulator."""

import gc
import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import gpulin._arrays.devices
from tests.support import SIMULATOR, Backend

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def _start_simulator_unless_a_gpu_works():
    # Ask in a child: the simulator has to be in place before this process imports CuPy.
    probe = "import gpulin, sys; gpu = gpulin.devices()[1]; print(gpu.detail); sys.exit(not gpu[1])"
    is_simulated = "cudasim" in sys.modules
    if not is_simulated:
        child = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    if os.environ.get("GPULIN_REQUIRE_GPU") and (is_simulated or child.returncode):
        cause = "this is the simulator" if is_simulated else child.stdout + child.stderr
        raise pytest.UsageError(f"GPULIN_REQUIRE_GPU is set, but no real GPU works: {cause}")
    if is_simulated or not child.returncode:
        return
    paths = [str(SIMULATOR), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    os.environ.setdefault("CUDASIM_DEVICES", "2")
    sys.path.insert(0, str(SIMULATOR))
    import cudasim.hooks

    cudasim.hooks.install()


def pytest_configure():
    _start_simulator_unless_a_gpu_works()


def pytest_report_header():
    gpu = gpulin.devices()[1]
    return f"CUDA device: {gpu.detail if gpu.available else f'none, since {gpu.detail}'}"


def pytest_terminal_summary(terminalreporter, config):
    if config.option.verbose < 0:  # -q has no header
        terminalreporter.line(pytest_report_header())


@pytest.fixture(autouse=True)
def _cuda_has_yet_to_start(monkeypatch):
    """Or the device that "auto" takes would depend on which tests ran before."""
    monkeypatch.setattr(sys.modules["gpulin._arrays.devices"], "_cuda_is_running", lambda: False)


@pytest.fixture
def eager_auto(cuda, monkeypatch):
    """Have "auto" take the GPU for any job."""
    monkeypatch.setattr("gpulin._arrays.seconds.SET_UP", -60)


# Between them they reach every solver, reader and kernel, and every library that gpulin calls.
CORE = """accel cases command_line coordinate documents losses naive_bayes online onnx ridge storage
    svmlight tables table_files decisions scripts"""
CORE_TESTS = ("optimality_conditions", "blocks_reach", "a_search_scores", "any_text_and_settings")
# These take long, and meet no other library than the rest do.
NOT_CORE = ("a_quick_part", "its_workers", "a_million", "from_a_stream", "single_rows", "momentum")
_CASES_OF_A_CORE_TEST = 4


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test that has many cases, a fixed sample is enough."""
    cases = defaultdict(list)
    for item in items:
        is_core = item.path.stem[5:] in CORE.split() or any(x in item.name for x in CORE_TESTS)
        if is_core and not any(x in item.name for x in (*NOT_CORE, "cuda")):
            cases[item.path, item.originalname].append(item)
    for (path, _), group in cases.items():
        count = len(group) if path.stem == "test_onnx" else _CASES_OF_A_CORE_TEST
        for item in random.Random(0).sample(group, min(count, len(group))):
            item.add_marker("core")


def pytest_collection_finish():
    # Or every full collection would walk all the modules and tests.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def cuda():
    gpu = gpulin.devices()[1]
    if not gpu.available:
        reason = f"neither a GPU nor the simulator (the sim extra) works: {gpu.detail}"
        (pytest.fail if os.environ.get("GPULIN_REQUIRE_CUDA") else pytest.skip)(reason)
    return Backend("cuda")


@pytest.fixture
def counters(cuda):
    if "cudasim" not in sys.modules:
        pytest.skip("only the simulator counts calls; run the tests under tests/cudasim/run")
    return sys.modules["cudasim"].counters


@pytest.fixture
def iterative(monkeypatch):
    """Leave even the smallest problem to the solvers that large ones get."""
    monkeypatch.setattr("gpulin._solvers.direct.plan._MAX_CELLS", -1)


@pytest.fixture
def compiled(monkeypatch, iterative):
    """Send even the smallest input to the Numba kernels."""
    monkeypatch.setattr("gpulin._arrays.host.matrix.MIN_COMPILED_ROWS", 0)
    monkeypatch.setattr("gpulin._arrays.host.matrix.MIN_COMPILED_ENTRIES", 0)


@pytest.fixture(params=["numpy", "numba", "cuda"])
def backend(request, monkeypatch):
    if request.param == "cuda":
        request.getfixturevalue("iterative")  # or the CPU could finish what the GPU cannot
        return request.getfixturevalue("cuda")
    if request.param == "numba":
        request.getfixturevalue("compiled")
    else:
        monkeypatch.setattr("gpulin._jit.available", lambda: False)
        monkeypatch.setattr("gpulin._arrays.host.backend.MAX_DENSIFIED_CELLS", 0)
    return Backend("cpu")


@pytest.fixture(scope="session")
def data_folder():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("GPULIN_DATA", default))
    if not folder.is_dir():
        reason = "the public data sets are absent; GPULIN_DATA names their folder"
        (pytest.fail if os.environ.get("GPULIN_REQUIRE_DATA") else pytest.skip)(reason)
    return folder


def _compile_all_text(monkeypatch):
    monkeypatch.setattr("gpulin.text._counting.corpus.MIN_COMPILED_CHARACTERS", 0)
    monkeypatch.setattr("gpulin.text._counting.compiled.CHUNK_BYTES", 60)


@pytest.fixture(params=["general", "compiled"])
def either_path(request, monkeypatch):
    """In turn, send small text down the general path, and to the kernels if they can take it."""
    if request.param == "compiled":
        _compile_all_text(monkeypatch)


@pytest.fixture
def compiled_text(monkeypatch):
    """Send even the smallest text to the kernels, in tiny chunks, and fail if it goes elsewhere."""
    _compile_all_text(monkeypatch)
    monkeypatch.setattr("gpulin.text._counting.general.learn", None)


@pytest.fixture(params=["general", "compiled"])
def text_path(request):
    if request.param == "compiled":
        request.getfixturevalue("compiled_text")
