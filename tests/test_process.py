"""Imports, compilation, missing dependencies, forks and Ctrl-C, each in a new process."""

import copy
import inspect
import io
import os
import pickle
import shutil
import sys
import tracemalloc

import pytest

import gpulin
from bench.generated import zipf_text
from gpulin._jit.threads import thread_count
from tests.support import ROOT, blobs, each_estimator, run_python

FIT_ALL = """
import sys, gpulin
from bench.generated import zipf_text
def fit_all(rows):
    X, y = zipf_text(rows, 2000, 100)
    for name in ("Perceptron", "SGDClassifier", "LinearSVC", "LogisticRegression"):
        assert getattr(gpulin, name)().fit(X, y).score(X, y) > 0.7
"""
ASK_FOR_CUDA = """
print(gpulin.devices()[1])
fit_all(100)
try:
    gpulin.LinearSVC(device="cuda").fit([[0], [1]], [0, 1])
except RuntimeError as error:
    print("refused:", error)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


PUBLIC = {
    gpulin: """BernoulliNB ComplementNB ElasticNet Lasso LinearSVC LinearSVCCV LinearSVR
        LogisticRegression LogisticRegressionCV MultinomialNB NBSVM Perceptron Ridge RidgeCV
        RidgeClassifier RidgeClassifierCV SGDClassifier SGDRegressor TableVectorizer
        ThresholdClassifier accel devices evaluate io load load_liblinear metrics plots save
        save_liblinear text to_onnx to_sklearn to_torch train""",
    gpulin.text: """CountVectorizer DictVectorizer FeatureCrosser FeatureHasher FeatureSampler
        HashingVectorizer TfidfVectorizer top_features""",
    gpulin.metrics: """accuracy_score average_precision_score balanced_accuracy_score
        confusion_matrix f1_score hinge_loss
        information_criteria label_propensities log_loss mean_squared_error ndcg_at_k precision_at_k
        precision_recall_curve precision_score recall_at_k recall_score roc_auc_score
        top_k_accuracy_score""",
    gpulin.io: "read_documents read_svmlight read_table",
    gpulin.plots: "learning_curve precision_recall reliability top_features validation_curve",
}


@pytest.mark.parametrize("module", PUBLIC, ids=lambda module: module.__name__)
def test_the_public_names(module):
    assert sorted(module.__all__) == PUBLIC[module].split()
    assert [name for name in dir(module) if not name.startswith("_")] == PUBLIC[module].split()


@pytest.mark.parametrize("module", [gpulin, gpulin.text], ids=lambda module: module.__name__)
def test_a_public_class_shows_its_source_and_pickles_by_its_public_name(module):
    for kind in filter(inspect.isclass, (getattr(module, name) for name in module.__all__)):
        assert f"class {kind.__name__}(" in inspect.getsource(kind)[:100]
        model = kind(gpulin.LinearSVC()) if kind is gpulin.ThresholdClassifier else kind()
        pickled = pickle.dumps(model)
        assert b"gpulin._" not in pickled
        assert b"text._" not in pickled
        for twin in (
            OnlyGpulinAndNumpy(io.BytesIO(pickled)).load(),
            copy.copy(model),
            copy.deepcopy(model),
        ):
            assert type(twin) is kind
            assert repr(twin) == repr(model)


class OnlyGpulinAndNumpy(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in ("gpulin", "numpy")
        return super().find_class(module, name)


def test_a_pickle_can_ask_only_for_gpulins_classes():
    with pytest.raises(ValueError, match="no class 'save'"):
        gpulin._blank("save")


def test_warnings_point_at_the_caller():
    search = gpulin.LogisticRegressionCV(cv=2, max_iter=1, tol=1e-12)
    with pytest.warns(UserWarning) as caught:
        search.fit(*blobs())
    assert len(caught) > 5
    assert {each.filename for each in caught} == {__file__}


def test_a_wide_fit_holds_one_float64_copy_of_the_weights_to_certify():
    X, y = zipf_text(3000, 2**19, 30, 10)
    model = gpulin.LinearSVC(n_jobs=1, device="cpu").fit(X, y)
    tracemalloc.start()
    try:
        model.fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 7.5 * model.coef_.nbytes
    finally:
        tracemalloc.stop()


class Subclass(gpulin.LinearSVC):
    pass


def test_a_subclass_pickles_as_itself():
    assert type(pickle.loads(pickle.dumps(Subclass().fit(*blobs())))) is Subclass


def test_importing_frees_no_large_block():
    """That would raise glibc's thresholds for the whole process."""
    code = """
        import tracemalloc, sklearn.pipeline, sklearn.feature_extraction.text, sklearn.linear_model
        tracemalloc.start()
        import gpulin
        held, peak = tracemalloc.get_traced_memory()
        print(peak - held)
    """
    assert int(run_python(code)) < 2**22


def test_small_fits_load_neither_cupy_nor_numba():
    code = FIT_ALL + "fit_all(100)\nprint({'cupy', 'numba', 'llvmlite'} & set(sys.modules))"
    assert run_python(code).strip() == "set()"


def test_large_fits_work_without_numba():
    assert "done" in run_python(
        FIT_ALL + "sys.modules['numba'] = None\nfit_all(2000)\nprint('done')"
    )


def test_without_cupy():
    printed = run_python(FIT_ALL + "sys.modules['cupy'] = None" + ASK_FOR_CUDA)
    assert "available=False" in printed
    assert 'refused: device="cuda" is not available: CuPy' in printed
    assert "cuda13" in printed


@pytest.mark.parametrize("lacking", ["driver", "device"])
def test_with_cupy_but_no_gpu(cuda, lacking):
    hidden = {"CUDA_VISIBLE_DEVICES": "", "CUDASIM_DEVICES": "0"}
    printed = run_python(FIT_ALL + ASK_FOR_CUDA, simulator=lacking == "device", **hidden)
    assert "available=False" in printed
    assert "CUDA_VISIBLE_DEVICES" in printed.partition("refused:")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="uses XDG_CACHE_HOME")
def test_a_read_only_install_compiles_once(tmp_path):
    site = tmp_path / "site"
    shutil.copytree(ROOT / "gpulin", site / "gpulin", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the cache folder's place stops even root from writing there.
    for marker in site.rglob("__init__.py"):
        (marker.parent / "__pycache__").touch()
    code = f"import sys\nsys.path.insert(0, {str(site)!r}){FIT_ALL}fit_all(2000)"
    variables = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    variables["NUMBA_OPT"] = "0"  # what is cached does not depend on it, and it compiles sooner
    first, second = (run_python(code, NUMBA_CACHE_DIR="", **variables) for _ in range(2))
    assert f"data saved to '{tmp_path / 'cache'}" in first
    assert "data loaded" in second
    assert "data saved" not in second


@posix_only
def test_a_forked_child_can_use_threads():
    code = """
        import multiprocessing, gpulin
        from bench.generated import zipf_text
        X, y = zipf_text(5000, 2000, 100, 3)
        def fit(_):
            return gpulin.LinearSVC(n_jobs=2).fit(X, y).objective_
        expected = fit(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(fit, range(2)).get(60) == [expected] * 2)
    """
    assert run_python(code).strip() == "True"


@posix_only
@pytest.mark.parametrize(
    "model",
    [
        "LinearSVC(loss='hinge', C=1e4, tol=1e-14)",
        "LogisticRegression(C=1e6, tol=1e-14)",
        "SGDClassifier(max_iter=10**6, tol=None)",
    ],
)
def test_ctrl_c_stops_a_long_fit_and_keeps_the_model(model):
    code = f"""
        import os, signal, threading, time, numpy as np, gpulin
        from bench.generated import zipf_text
        X, y = zipf_text(30_000, 20_000, 100, 4)
        model = gpulin.{model}
        settings = model.get_params()
        model.set_params(max_iter=2, device="cpu").fit(X[:1000], y[:1000])
        before, sent = model.coef_, []
        def interrupt():
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1, interrupt).start()
        try:
            model.set_params(max_iter=settings["max_iter"]).fit(X, y)
        except KeyboardInterrupt:
            print(time.monotonic() - sent[0] < 1, model.coef_ is before)
    """
    assert run_python(code).split() == ["True", "True"]


def test_threads_follow_omp_num_threads_unless_given(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


def test_blas_gets_its_threads_back():
    from threadpoolctl import threadpool_info, threadpool_limits

    with threadpool_limits(2):
        before = threadpool_info()
        gpulin.LogisticRegression().fit(*blobs())
        assert threadpool_info() == before


@each_estimator
def test_a_progress_bar_shows_only_when_asked(make, capsys):
    make().fit(*blobs())
    assert capsys.readouterr() == ("", "")
    model = make(verbose=1).fit(*blobs())
    assert f"{type(model).__name__}: " in capsys.readouterr().err


def test_any_thread_holds_blas_to_one_thread_and_any_other_frees_it():
    code = """
        import threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        import gpulin._arrays
        from gpulin._jit.threads import serial_blas
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        counts = lambda: {x["num_threads"] for x in blas.info()}
        call = lambda away, *x: pool.submit(*x).result() if away else x[0](*x[1:])
        before, pool = counts(), ThreadPoolExecutor(1)
        for enter, leave in [(0, 0), (1, 0), (0, 1), (1, 1)]:
            call(enter, (held := serial_blas()).__enter__)
            print(counts() == {1})
            call(leave, held.__exit__, None, None, None)
            print(counts() == before)
    """
    assert run_python(code).split() == ["True"] * 8
