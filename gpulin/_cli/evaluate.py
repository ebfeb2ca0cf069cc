"""`gpulin evaluate`."""

import json as json_format
import sys
from typing import Any

from gpulin._cli.reports import format_evaluation, show
from gpulin._workflow import evaluate


def run(path: str, data: str, json: bool = False, **options: Any) -> None:
    report = evaluate(path, data, verbose=sys.stderr.isatty(), **options)
    show(*json_format.dumps(report, indent=2).split("\n") if json else format_evaluation(report))
