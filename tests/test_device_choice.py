"""Which device "auto" takes, for jobs whose time on two cores is known."""

import sys

import numpy as np
import pytest

import gpulin
from gpulin._arrays import CsrParts, Features, choose_backend
from gpulin._arrays.seconds import Effort
from tests.support import blobs


def matrix(rows, width, entries=None):
    """Of that size, in no memory."""
    if entries is None:
        return Features(np.broadcast_to(np.float32(0), (rows, width)), None, False)
    data = np.broadcast_to(np.float32(0), entries)
    return Features(CsrParts(data, data, data, (rows, width)), None, False)


def chosen(features, outputs, **job):
    return choose_backend("auto", features, features.entries * outputs, 2, **job).name


SHORT_JOBS = {
    "a default search on IMDB": (matrix(25_000, 74_849, 3_400_000), 50, {}),
    "ridge on Fashion-MNIST": (matrix(60_000, 784), 10, {}),
    "SGD on a million rows": (matrix(10**6, 10**5, 47 * 10**6), 1, {"effort": Effort(15, 10_000)}),
}


@pytest.mark.parametrize("job", SHORT_JOBS)
def test_a_job_of_a_second_takes_a_gpu_only_if_cuda_is_running(cuda, monkeypatch, job):
    features, outputs, options = SHORT_JOBS[job]
    assert chosen(features, outputs, **options) == "cpu"
    monkeypatch.setattr(sys.modules["gpulin._arrays.devices"], "_cuda_is_running", lambda: True)
    assert chosen(features, outputs, **options) == "cuda:0"


def test_a_short_scoring_job_and_tiny_steps_never_do(cuda, monkeypatch):
    monkeypatch.setattr(sys.modules["gpulin._arrays.devices"], "_cuda_is_running", lambda: True)
    assert chosen(matrix(1000, 768), 100, scoring=True) == "cpu"
    assert chosen(matrix(10**7, 100), 1, scoring=True) == "cpu"
    assert chosen(matrix(10**6, 100), 1, effort=Effort(15, 10**7)) == "cpu"


def test_a_long_job_repays_the_start(cuda):
    assert chosen(matrix(10**6, 512), 20) == "cuda:0"
    assert chosen(matrix(10**6, 768), 1000, scoring=True) == "cuda:0"


def test_a_lack_of_room_is_named(cuda):
    with pytest.warns(UserWarning, match=r"runs on the CPU, since cuda:0 has [\d,]+ MiB free"):
        assert chosen(matrix(10**6, 512), 20, state_bytes=2**42) == "cpu"


def test_cuda_counts_as_running_once_it_has_been_used(cuda, monkeypatch):
    monkeypatch.undo()
    gpulin.Perceptron(device="cuda", max_iter=1, tol=None).fit(*blobs())
    assert chosen(*SHORT_JOBS["ridge on Fashion-MNIST"][:2]) == "cuda:0"


def test_rows_on_a_gpu_leave_it_only_for_very_many_small_steps(cuda):
    features = matrix(10**6, 100)._replace(gpu=0)
    assert chosen(features, 1, effort=Effort(15, 10**4)) == "cuda:0"
    assert chosen(features, 1, effort=Effort(15, 10**7)) == "cpu"
