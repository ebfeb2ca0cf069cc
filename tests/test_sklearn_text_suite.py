"""scikit-learn's own tests of its vectorizers, from the installed package, run on gpulin's."""

import importlib.util
import subprocess
import sys

import pytest

from tests.support import ROOT

PACKAGE = "sklearn.feature_extraction.tests"
RUN = """
import sys, pytest, gpulin.text
from sklearn import feature_extraction
for name in ("CountVectorizer", "TfidfVectorizer", "HashingVectorizer"):
    setattr(feature_extraction.text, name, getattr(gpulin.text, name))
feature_extraction.DictVectorizer = gpulin.text.DictVectorizer
if sys.argv[1] == "compiled":
    gpulin.text._counting.corpus.MIN_COMPILED_CHARACTERS = 0
sys.exit(pytest.main(sys.argv[2:]))
"""
DIFFERENCES = {
    "test_hashed_binary_occurrences": "the default dtype is float32",
    "test_iterable_value": "the default dtype is float32",
    "test_tfidfvectorizer_export_idf": "it reads a private attribute",
}


@pytest.mark.parametrize("path", ["general", "compiled"])
def test_only_the_stated_differences_fail(path, tmp_path):
    if importlib.util.find_spec(PACKAGE) is None:
        pytest.skip("this build of scikit-learn has no tests")
    modules = [f"{PACKAGE}.test_text", f"{PACKAGE}.test_dict_vectorizer"]
    settings = tmp_path / "pytest.ini"
    settings.write_text("[pytest]\n")
    options = ["-c", str(settings), "-q", "-rf", "--tb=line", "--pyargs", *modules]
    command = [sys.executable, "-c", RUN, path, *options]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=500).stdout
    failed = {
        line.split("::")[1].split()[0].partition("[")[0]
        for line in printed.splitlines()
        if line.startswith("FAILED")
    }
    assert failed == set(DIFFERENCES), printed
    assert int(printed.rpartition(" passed")[0].split()[-1]) > 130
