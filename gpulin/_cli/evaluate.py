"""`gpulin evaluate`."""

import json as json_format
from typing import Any

from gpulin._cli.reports import format_evaluation
from gpulin._workflow import evaluate


def run(path: str, data: str, json: bool = False, **options: Any) -> None:
    report = evaluate(path, data, **options)
    print(json_format.dumps(report, indent=2) if json else format_evaluation(report))
