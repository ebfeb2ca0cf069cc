"""A table from a file to a model, beside pandas and scikit-learn, and beside Vowpal Wabbit."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bench.entrants import CORES, is_installed
from bench.options import Options
from bench.report import duration, print_table, ratio
from bench.timing import process_seconds

_CATEGORIES = (2, 3, 5, 8, 12, 20, 50, 100, 300, 1000, 10_000)
_PANDAS = """
import sys, time
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1])
y, numbers = X.pop("label"), list(X.select_dtypes("number"))
scaled = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
others = OneHotEncoder(handle_unknown="ignore")
columns = ColumnTransformer([("numbers", scaled, numbers)], remainder=others)
model = make_pipeline(columns, LogisticRegression()).fit(X, y)
start, X = time.perf_counter(), pd.read_csv(sys.argv[2])
print(log_loss(X.pop("label"), model.predict_proba(X)), time.perf_counter() - start)
"""
_VOWPAL = """
import sys, time
from vowpalwabbit import Workspace

def run(*arguments):
    workspace = Workspace(arg_list=["--quiet", "--loss_function", "logistic", *arguments])
    workspace.run_parser()
    loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return loss

run("-b", "22", "-d", sys.argv[1], "-f", sys.argv[1] + ".model")
start = time.perf_counter()
print(run("-t", "-d", sys.argv[2], "-i", sys.argv[1] + ".model"), time.perf_counter() - start)
"""


def run(options: Options) -> None:
    header = ["Job", "gpulin", "Its log loss", "Peer", "Its time", "Its log loss", "Speed-up"]
    with tempfile.TemporaryDirectory() as folder:
        print_table("From a table to a model", header, _rows(options, Path(folder)))


def click_log(rows: int, seed: int) -> Any:
    """Eight columns of numbers, two with gaps, eleven of categories, and a noisy linear label."""
    weights, generator = np.random.default_rng(0), np.random.default_rng(seed)
    columns, scores = {}, generator.logistic(size=rows)
    for number in range(8):
        values = generator.standard_normal(rows)
        scores += 0.4 * weights.standard_normal() * values
        values = np.round(50 + 15 * values).astype(int) if number % 2 else (9 * values).round(3)
        gaps = generator.random(rows) < (0.05 if number in (0, 2) else 0)
        columns[f"amount{number}"] = pa.array(values, mask=gaps)
    for count in _CATEGORIES:
        codes = (count * generator.random(rows) ** 2).astype(int)
        scores += 0.4 * weights.standard_normal(count)[codes]
        columns[f"kind{count}"] = pa.array([f"value-{code}" for code in range(count)]).take(codes)
    return pa.table(columns | {"label": np.where(scores > 1.5, "yes", "no")})


def _write(table: Any, stem: Path, for_vowpal: bool) -> None:
    pyarrow.csv.write_csv(table, f"{stem}.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    if for_vowpal:
        fields = [pc.if_else(pc.equal(table["label"], "yes"), "1 |", "-1 |")]
        for name in table.column_names[:-1]:
            sign = ":" if name.startswith("amount") else "="
            fields.append(pc.binary_join_element_wise(name, table[name].cast(pa.string()), sign))
        lines = pc.binary_join_element_wise(*fields, " ", null_handling="skip")
        Path(f"{stem}.vw").write_text("\n".join(lines.to_pylist()) + "\n")


def _peer(script: str, folder: Path, ending: str, threads: int) -> tuple[float, float]:
    """Its seconds to a model, and its test loss."""
    files = (folder / f"{part}.{ending}" for part in ("train", "test"))
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    seconds, printed = process_seconds("-c", script, *files, **limits)
    loss, testing = map(float, printed.split())
    return seconds - testing, loss


def _rows(options: Options, folder: Path) -> Iterator[list[str]]:
    model, command = folder / "model", ("-m", "gpulin")
    for rows, flags in ((100_000, []), (1_000_000, []), (2_000_000, ["--stream", "--epochs", "1"])):
        title = f"{rows:,} rows" + ", one pass of `--stream`" * bool(flags)
        if not options.wants(title) or not is_installed("Vowpal Wabbit" if flags else "pandas"):
            continue
        _write(click_log(rows, 1), folder / "train", bool(flags))
        _write(click_log(100_000, 2), folder / "test", bool(flags))
        train = (*command, "train", "-o", model, "--model", "logistic", "--device", "cpu", *flags)
        process_seconds(*train, folder / "test.csv")  # and compiles
        turns = range(min(options.repeats, 3))
        ours = statistics.median(process_seconds(*train, folder / "train.csv")[0] for _ in turns)
        report = process_seconds(*command, "evaluate", model, folder / "test.csv", "--json")[1]
        if flags:
            peer, runs = "Vowpal Wabbit", [_peer(_VOWPAL, folder, "vw", x) for x in (1, CORES)]
        else:
            peer = "pandas and scikit-learn"
            runs = [_peer(_PANDAS, folder, "csv", x) for x in (1, CORES)]
        theirs, loss = min(runs)
        own = [duration(ours), f"{json.loads(report)['log_loss']:.4f}"]
        yield [title, *own, peer, duration(theirs), f"{loss:.4f}", ratio(theirs, ours)]
