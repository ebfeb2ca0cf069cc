"""`gpulin predict`."""

import csv
import sys
import warnings
from typing import Any

from gpulin._workflow import Predictor, is_pipe


def run(path: str, data: str, **options: Any) -> None:
    predictor = Predictor(path, verbose=sys.stderr.isatty(), **options)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if predictor.header:
        writer.writerow(predictor.header)
        sys.stdout.flush()
    if data == "-" and is_pipe(sys.stdin.buffer):
        with warnings.catch_warnings(action="ignore"):
            predictor.warm_up()
    for rows in predictor.answers(data):
        writer.writerows([] if row == [""] else row for row in rows)
        sys.stdout.flush()
