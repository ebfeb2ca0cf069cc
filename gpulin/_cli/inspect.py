"""`gpulin inspect`."""

from typing import Any

from gpulin._cli.reports import describe_columns
from gpulin._workflow import describe


def run(path: str, **options: Any) -> None:
    steps, columns, facts, strongest = describe(path, **options)
    print(*steps, sep="\n")
    for title, value in (describe_columns(columns) | facts).items():
        print(f"{title}: {value}")
    if strongest:
        print("Strongest features:")
    for name, features in strongest.items():
        print(f"  {name}: {', '.join(map(repr, features))}")
