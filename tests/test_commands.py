"""The `gpulin` command, the examples, and the code in the README and the manual."""

import importlib.util
import lzma
import re
import shutil
import subprocess
import sys

import pytest

from gpulin._cli.main import main
from tests.support import ROOT, run_python


def run(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=500)


def test_the_demo_learns_and_says_its_text_is_generated(capsys):
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    accuracies = [float(value) for value in re.findall(r"accuracy ([\d.]+)", printed)]
    assert len(accuracies) == 8
    assert min(accuracies) > 0.9
    assert "Generated" in printed


def test_a_bad_device_is_one_line(capsys):
    assert main(["demo", "--device", "gpu"]) == 1
    assert capsys.readouterr().err.startswith("gpulin: device must be")


def test_info_lists_the_devices(cuda):
    assert re.search(r"cpu +works.*\ncuda:0 +works", run("-m", "gpulin", "info").stdout)


@pytest.mark.parametrize("layout", ["table", "folders"])
def test_the_imdb_example(tmp_path, layout):
    for part in ("train", "test"):
        for label, text in (("neg", "dull café"), ("pos", "great fun")):
            if layout == "folders":
                (tmp_path / part / label).mkdir(parents=True)
                (tmp_path / part / label / "1_1.txt").write_text(text, "utf-8")
        if layout == "table":
            table = "label\ttext\nneg\tdull café\npos\tgreat fun\n"
            (tmp_path / f"imdb-{part}.tsv.xz").write_bytes(lzma.compress(table.encode()))
    assert run("examples/imdb.py", tmp_path).stdout.count("accuracy 1.0000") == 4
    assert "holds neither" in run("examples/imdb.py", tmp_path / "absent").stderr


def test_wang_and_mannings_figures(data_folder):
    printed = run("examples/wang_manning.py", data_folder).stdout
    found = [float(value) for value in re.findall(r"([\d.]+)  \(published", printed)]
    assert found == pytest.approx([86.59, 89.16, 91.22], abs=0.5)


def test_sentence_similarity(data_folder):
    assert float(run("examples/similarity.py", data_folder).stdout.split()[-1]) >= 0.70


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


def test_the_tutorial_runs_and_prints_what_it_says(data_folder, tmp_path):
    # The tables have the archive's reviews, and `read_documents` knows them by their content. As
    # class folders they would be 50,000 files, which can take minutes to write and delete.
    (tmp_path / "aclImdb").mkdir()
    for part in ("train", "test"):
        (tmp_path / "aclImdb" / part).symlink_to(data_folder / f"imdb-{part}.tsv.xz")
    code = "\n".join(python_blocks(ROOT / "docs" / "tutorial.md"))
    printed = run_python(
        f"import gpulin, os\nos.chdir({str(tmp_path)!r})\n{code}", MPLBACKEND="agg"
    )
    promised = re.findall(r"^print\(.*\)  # (.*)", code, re.M)
    assert printed.splitlines() == promised
    assert (tmp_path / "tutorial.png").exists()


def test_the_readmes_two_commands(tmp_path, capsys):
    assert main(["train", str(ROOT / "examples" / "reviews.csv"), "-o", str(tmp_path / "m")]) == 0
    (tmp_path / "line").write_text("warm and clever\n")
    assert main(["predict", str(tmp_path / "m"), str(tmp_path / "line")]) == 0
    assert capsys.readouterr().out.endswith("\npos\n")


def test_the_code_in_the_docs_runs(tmp_path):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    blocks = [code for page in pages if page.stem != "tutorial" for code in python_blocks(page)]
    assert blocks
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    start = f"import gpulin, os\nos.chdir({str(tmp_path)!r})"
    absent = ["cupy", *(x for x in ("onnx", "onnxruntime") if not importlib.util.find_spec(x))]
    run_python("\n".join([start, *(code for code in blocks if not any(x in code for x in absent))]))
