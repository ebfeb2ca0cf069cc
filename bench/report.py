"""Results as Markdown tables, as JSON, and as a chart."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self


class Figure(str):
    """A cell's text, with the number that it rounds: seconds, bytes or a ratio."""

    value: float

    def __new__(cls, text: str, value: float = 0.0) -> Self:
        self = super().__new__(cls, text)
        self.value = value
        return self


def duration(seconds: float) -> Figure:
    if seconds >= 999.5:
        return Figure(f"{seconds:,.0f} s", seconds)
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return Figure(f"{seconds / size:.3g} {unit}", seconds)
    return Figure(f"{seconds * 1e6:.3g} µs", seconds)


def ratio(theirs: float, ours: float) -> Figure:
    return Figure(f"{theirs / ours:.1f}x", theirs / ours)


def megabytes(size: float) -> Figure:
    return Figure(f"{size / 1e6:,.{1 if size < 1e7 else 0}f} MB", size)


def over(figure: Figure) -> Figure:
    """A lower bound."""
    return Figure(f"over {figure}", figure.value)


class Record:
    """All that a run has printed. With a `path`, it is saved after each row."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self.about: dict[str, Any] = {}
        self.tables: list[dict[str, Any]] = []

    def add(self, title: str, header: Sequence[str], row: Sequence[object]) -> None:
        if not self.tables or self.tables[-1]["title"] != title:
            self.tables.append({"title": title, "header": list(header), "rows": []})
        self.tables[-1]["rows"].append(
            [{"text": x, "value": x.value} if isinstance(x, Figure) else str(x) for x in row]
        )
        if self.path:
            content = json.dumps(self.about | {"tables": self.tables}, ensure_ascii=False)
            self.path.write_text(content + "\n", "utf-8")


RECORD = Record()


def table_head(header: Sequence[str]) -> str:
    return f"{table_row(header)}\n|{' --- |' * len(header)}"


def table_row(row: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, row))} |"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they come, since a table can take minutes. An empty one is left out."""
    for position, row in enumerate(rows):
        if position == 0:
            print(f"\n### {title}\n\n{table_head(header)}")
        print(table_row(row), flush=True)
        RECORD.add(title, header, row)


def speedups(table: dict[str, Any]) -> dict[str, float]:
    """By row, of a recorded table."""
    column = table["header"].index("Speed-up")
    return {row[0]: row[column]["value"] for row in table["rows"] if isinstance(row[column], dict)}


def draw_chart(speedups: dict[str, float], path: Path) -> None:
    import matplotlib.figure

    figure = matplotlib.figure.Figure((7.5, 0.8 + 0.21 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    values = list(speedups.values())
    colours = ["#2a6f97" if value >= 1 else "#c8553d" for value in values]
    bars = axes.barh(list(speedups), [value - 1 for value in values], left=1, color=colours)
    axes.bar_label(bars, [f"{value:.1f}x" for value in values], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlim(min(*values, 1) / 1.5, max(*values, 1) * 1.5)
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.set_xlabel("Fastest peer's time over gpulin's, to within 0.1% of the optimum")
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    figure.savefig(path, dpi=100)
