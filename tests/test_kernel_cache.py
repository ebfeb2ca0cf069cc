"""No state of the kernel cache, and no fault of Numba's, fails a fit or runs stale code."""

import importlib.util
import pickle

import pytest

from gpulin._jit import cache, intrinsics
from gpulin._jit.fingerprint import fingerprint
from gpulin._jit.waiting import NotCompiled, only_from_cache
from tests.support import run_python

HELPERS = "from gpulin._jit.compiler import helper\nK = 1\n@helper\ndef step(x): return x + 10\n"
KERNEL = """
from gpulin._jit.compiler import kernel
from cached_helpers import K, step
@kernel
def f(x): return K * step(x)
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """The kernel as a new process would import it."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def load(helpers=HELPERS):
        for name, source in (("cached_helpers", helpers), ("cached_kernel", KERNEL)):
            (path := tmp_path / f"{name}.py").write_text(source)
            spec = importlib.util.spec_from_file_location(name, path)
            module = importlib.util.module_from_spec(spec)
            monkeypatch.setitem(importlib.sys.modules, name, module)
            spec.loader.exec_module(module)
        return module.f

    return load


DAMAGE = {
    "halved": lambda old: old[: len(old) // 2],
    "emptied": lambda old: b"",
    "zeroed within": lambda old: old[: len(old) // 2] + bytes(64) + old[len(old) // 2 + 64 :],
    "another pickle": lambda old: pickle.dumps(7),
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(fresh, tmp_path, suffix, damage):
    assert fresh()(1) == 11
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert fresh()(1) == 11
    with only_from_cache():
        assert fresh()(1) == 11


def test_an_entry_under_another_signatures_name_is_not_run(fresh, tmp_path):
    assert (fresh()(1), fresh()(0.5)) == (11, 10.5)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    second.write_bytes(first.read_bytes())
    assert fresh()(0.5) == 10.5


def test_a_disk_that_takes_no_writes_fails_nothing(fresh, tmp_path):
    fresh()(1)
    for path in [x for x in (tmp_path / "cache").rglob("*") if x.is_file()]:
        path.unlink()
        path.mkdir()
    assert fresh()(1) == 11
    with only_from_cache(), pytest.raises(NotCompiled):
        fresh()(1)


def test_a_changed_helper_or_constant_is_compiled_in(fresh):
    assert fresh()(1) == 11
    with only_from_cache():
        assert fresh("# a remark\n" + HELPERS)(1) == 11
    assert fresh(HELPERS.replace("10", "20"))(1) == 21
    assert fresh(HELPERS.replace("K = 1", "K = 3"))(1) == 33


def test_a_kernels_fingerprint_reaches_into_the_intrinsics(monkeypatch):
    def add():
        return sparse_add

    sparse_add = intrinsics.sparse_add
    before = fingerprint(add)
    monkeypatch.setattr(intrinsics, "_FLAGS", ())
    assert fingerprint(add) != before


def test_a_cache_that_numba_no_longer_offers_gives_one_warning(fresh, monkeypatch):
    monkeypatch.delattr(cache, "KernelCache")
    with pytest.warns(RuntimeWarning, match="compiles its kernels anew") as caught:
        assert (fresh()(1), fresh()(2)) == (11, 12)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "fault",
    [
        "class Broken:\n def find_spec(self, name, *_):\n  if name == 'llvmlite.binding': "
        "raise OSError('no library')\nsys.meta_path.insert(0, Broken())",
        "import numba.core.cgutils as helpers; del helpers.for_range_slice",
    ],
    ids=["llvmlite", "private name"],
)
def test_a_broken_numba_gives_numpy_and_one_warning(fault):
    code = f"""import sys, warnings, gpulin\n{fault}
from bench.generated import zipf_text
X, y = zipf_text(2000, 2000, 100)
with warnings.catch_warnings(record=True, action="always") as caught:
    print([gpulin.LinearSVC().fit(X, y).score(X, y) > 0.7 for _ in range(2)])
print([str(x.message)[:19] for x in caught])
"""
    assert run_python(code).splitlines() == ["[True, True]", "['Numba does not work']"]
