"""Results as Markdown tables, and the race as a chart."""

from collections.abc import Iterable, Sequence
from pathlib import Path


def duration(seconds: float) -> str:
    if seconds >= 999.5:
        return f"{seconds:,.0f} s"
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def ratio(theirs: float, ours: float) -> str:
    return f"{theirs / ours:.1f}x"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they come, since a table can take minutes."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def draw_chart(speedups: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 1 + 0.26 * len(speedups)), layout="constrained")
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
    figure.savefig(path, dpi=110)
