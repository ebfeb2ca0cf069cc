"""`gpulin inspect`."""

from typing import Any

from gpulin._cli.reports import describe_columns, show
from gpulin._workflow import describe


def run(path: str, **options: Any) -> None:
    steps, columns, facts, strongest = describe(path, **options)
    show(*steps)
    for title, value in (describe_columns(columns) | facts).items():
        show(f"{title}: {value}")
    if strongest:
        show("Strongest features:")
    for name, features in strongest.items():
        show(f"  {name}: {', '.join(map(repr, features))}")
