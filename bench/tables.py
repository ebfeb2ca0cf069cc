"""A table from a CSV file to a model, beside pandas and scikit-learn."""

import contextlib
import functools
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import gpulin
from bench.options import Options
from bench.report import duration, print_table, ratio
from bench.timing import medians
from gpulin._cli.main import main

_CATEGORIES = (2, 3, 5, 8, 12, 20, 50, 100, 1000)


def run(options: Options) -> None:
    header = ["Rows of 20 columns", "Size", "gpulin train", "pandas and scikit-learn", "Speed-up"]
    header += ["Test accuracy", "Theirs"]
    with tempfile.TemporaryDirectory() as folder:
        print_table("From a table to a model", header, _rows(options, Path(folder)))


def generated_table(rows: int, seed: int) -> Any:
    """Ten columns of numbers, two with gaps, nine of categories, and a noisy linear label."""
    import pandas as pd

    weights, generator = np.random.default_rng(0), np.random.default_rng(seed)
    columns, scores = {}, generator.logistic(size=rows)
    for number in range(10):
        values = generator.standard_normal(rows)
        scores += weights.standard_normal() * values
        values = np.round(50 + 15 * values).astype(int) if number % 2 else (9 * values).round(3)
        has_gaps = number in (0, 2)
        gaps = generator.random(rows) < 0.05
        columns[f"amount{number}"] = np.where(gaps, np.nan, values) if has_gaps else values
    for count in _CATEGORIES:
        codes = (count * generator.random(rows) ** 2).astype(int)
        scores += weights.standard_normal(count)[codes]
        columns[f"kind{count}"] = np.array([f"value-{code}" for code in range(count)])[codes]
    return pd.DataFrame(columns | {"label": np.where(scores > np.median(scores), "yes", "no")})


def _ours(path: Path, models: dict[str, Any]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if main(["train", str(path), "-o", f"{path}.gpulin", "--device", "cpu"]):
            raise RuntimeError("gpulin train failed.")
    models["ours"] = gpulin.load(f"{path}.gpulin")


def _theirs(path: Path, models: dict[str, Any]) -> None:
    import pandas as pd

    X = pd.read_csv(path)
    y, numbers = X.pop("label"), list(X.select_dtypes("number"))
    columns = ColumnTransformer(
        [("numbers", make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers)],
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    models["theirs"] = make_pipeline(columns, LinearSVC()).fit(X, y)


def _rows(options: Options, folder: Path) -> Iterator[list[str]]:
    path, test = folder / "table.csv", generated_table(50_000, 2)
    truth = test.pop("label")
    for rows in (100_000, 1_000_000):
        if not options.wants(f"{rows:,}"):
            continue
        generated_table(rows, 1).to_csv(path, index=False)
        models: dict[str, Any] = {}
        calls = [functools.partial(train, path, models) for train in (_ours, _theirs)]
        ours, theirs = medians(calls, min(options.repeats, 3))
        times = [duration(ours), duration(theirs), ratio(theirs, ours)]
        scores = [f"{models[name].score(test, truth):.4f}" for name in ("ours", "theirs")]
        yield [f"{rows:,}", f"{path.stat().st_size / 1e6:.0f} MB", *times, *scores]
