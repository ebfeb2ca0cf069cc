"""The library's reports, as text."""

from typing import Any

from gpulin._workflow import RANKS, printable

_MAX_LISTED_COLUMNS = 50
_KINDS = {"number": "Numbers", "category": "Categories", "text": "Text", "date": "Dates"}
_KINDS |= {"vector": "Vectors", "cross": "Crosses", "ignore": "Left out"}
_FIGURES = {
    "balanced_accuracy": "mean per-class accuracy",
    "top_5_accuracy": "top-5 accuracy",
    "roc_auc": "ROC AUC",
    "log_loss": "log loss",
    "calibration_error": "expected calibration error",
}


def show(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)


def describe_columns(kinds: dict[str, str], most: int | None = None) -> dict[str, str]:
    """For each kind that there is, a title and the columns' names."""
    lines = {}
    for kind, title in _KINDS.items():
        if names := [name for name, own in kinds.items() if own == kind]:
            shown = names if most is None or len(names) <= most else [*names[:most], "..."]
            lines[f"{title} ({len(names):,})"] = " ".join(", ".join(shown).split())
    return lines


def format_training(part: dict[str, Any], options: dict[str, Any]) -> list[str]:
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
        lines.append(_format_held_out(part["held_out"], part["multilabel"]))
    if "suspects" in part:
        count = len(part["suspects"])
        lines.append(f"{options['suspects']}: {count:,} rows whose labels may be wrong")
    return lines


def _format_held_out(figures: dict[str, Any], multilabel: bool) -> str:
    rates = "has precision {precision:.4f} and recall {recall:.4f}."
    if "threshold" in figures:
        line = "the best threshold for all labels is {threshold:.3f}."
    elif "coverage" in figures:
        line = "{coverage:.4f} of the rows are answered, with precision {answered_precision:.4f}. "
        line += "The rest get {fallback!r}."
    elif "positive" in figures:
        line = "{positive!r} " + rates
    else:
        line = f"the mean {'label' if multilabel else 'class'} {rates}"
    return "Held out: " + line.format(**figures)


def format_evaluation(report: dict[str, Any]) -> list[str]:
    rows = [
        *report.get("by_rows", report["classes"]).items(),
        *((f"{x} average", report[x]) for x in ("macro", "micro")),
    ]
    width = min(max(len(name) for name, _ in rows), 40)
    lines = [f"accuracy {report['accuracy']:.4f} on {report['rows']:,} rows"]
    if "coverage" in report:
        answers = (
            "coverage {coverage:.4f}, with precision {answered_precision:.4f} among the answered"
        )
        lines.append(answers.format(**report))
    if "baseline" in report:
        lines.append(
            "always answering {class!r} would score {accuracy:.4f}".format_map(report["baseline"])
        )
    lines += [f"{title} {report[name]:.4f}" for name, title in _FIGURES.items() if name in report]
    for title, name in (("P", "precision"), ("nDCG", "ndcg")):
        if f"{name}_at_1" in report:
            lines.append("  ".join(f"{title}@{k} {report[f'{name}_at_{k}']:.4f}" for k in RANKS))
    lines.append("")
    if "by_rows" in report:
        lines.append(f"{len(report['classes']):,} classes, by their rows; --json lists each.")
    lines.append(f"{'':{width}}  precision  recall      F1     rows")
    for name, entry in rows:
        cells = "{precision:9.4f}  {recall:6.4f}  {f1:6.4f}  {support:7,}".format(**entry)
        lines.append(f"{name:{width}}  {cells}")
    if pairs := report.get("confused"):
        lines += ["", "Most confused:"]
        lines += ["{rows:7,}  {label} taken for {prediction}".format(**pair) for pair in pairs]
    return lines
