"""`gpulin train`."""

import sys
from collections import ChainMap
from typing import Any

from gpulin._cli.reports import describe_columns, format_evaluation, format_held_out, show
from gpulin._workflow import train

_MAX_LISTED_COLUMNS = 50


def run(data: list[str], class_weight: Any = (), **options: Any) -> None:
    def tell(part: dict[str, Any]) -> None:
        show(*_lines(part, options))

    if "balanced" in class_weight and len(class_weight) > 1:
        raise ValueError("--class-weight takes either balanced, or weights by label.")
    weights = "balanced" if "balanced" in class_weight else dict(ChainMap(*class_weight[::-1]))
    train(
        data, class_weight=weights or None, verbose=sys.stderr.isatty(), on_report=tell, **options
    )


def _lines(part: dict[str, Any], options: dict[str, Any]) -> list[str]:
    if "test" in part:
        return format_evaluation(part["test"])
    if "columns" in part:
        kinds = describe_columns(part["columns"], _MAX_LISTED_COLUMNS)
        return [f"Label: {', '.join(part['label'])}", *(f"{a}: {b}" for a, b in kinds.items())]
    chosen = f", with C={part['C']:g}" if "C" in part else ""
    lines = [
        f"{options['output']}: {part['model']} on {part['rows']:,} rows, {part['features']:,} "
        f"features and {len(part['classes']):,} classes{chosen}, in {part['seconds']:.1f} s"
    ]
    if "held_out" in part:
        lines.append(format_held_out(part["held_out"], part["multilabel"]))
    if "suspects" in part:
        count = len(part["suspects"])
        lines.append(f"{options['suspects']}: {count:,} rows whose labels may be wrong")
    return lines
