"""Write the measured tables of the manual and the README, and the chart, from docs/results.

Save a run there with `python -m bench --json`, then run `python -m docs.make_performance` in the
repository's root. A page asks for a table by its title, between two comments.
"""

import json
import re
import statistics
from pathlib import Path
from typing import Any

from bench import machine
from bench.report import draw_chart, speedups, table_head, table_row

DOCS = Path(__file__).parent
PAGES = (DOCS.parent / "README.md", DOCS / "performance.md")
_SLOT = re.compile(r"(<!-- table: (.*?) -->\n).*?(<!-- end -->)", re.S)
# The job, its table, a pattern of that table's rows, and the peer.
_HEADLINE = [
    ("IMDB reviews: SVMs and logistic regression", "The race", "IMDB", "the fastest peer"),
    ("20 Newsgroups and Reuters", "The race", "Newsgroups|Reuters", "the fastest peer"),
    ("Sentence embeddings in 77 classes", "The race", "Banking77", "the fastest peer"),
    ("Small tables", "The race", "a9a|w8a|german", "the fastest peer"),
    ("5,000 to 10,000 short texts", "Corners", "5,000|10,000", "the fastest peer"),
    ("A sweep of 45 values of C on embeddings", "Embeddings", "45 values", "scikit-learn"),
    ("SGD and the perceptron, a million rows", "Minibatches", "million", "scikit-learn"),
    ("Text to features", "Text to features", "", "scikit-learn"),
    ("A CSV file to a model", "From a table to a model", "rows$", "pandas and scikit-learn"),
]


def load_runs() -> list[dict[str, Any]]:
    return [json.loads(x.read_text("utf-8")) for x in sorted(DOCS.glob("results/*.json"))]


def joined_tables(runs: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """By title. Runs may share a table, but a job has one figure."""
    tables: dict[str, dict[str, Any]] = {}
    for table in (table for run in runs for table in run["tables"]):
        rows = tables.setdefault(table["title"], table | {"rows": []})["rows"]
        if twice := {row[0] for row in rows} & {row[0] for row in table["rows"]}:
            raise ValueError(f"Two runs have {sorted(twice)} of {table['title']!r}.")
        rows += table["rows"]
    return tables


def _headline(tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    rows = []
    for job, title, pattern, peer in _HEADLINE:
        found = [x for row, x in speedups(tables[title]).items() if re.search(pattern, row)]
        figures = (statistics.median(found), min(found), max(found))
        median, *ends = (f"{x:.{1 if x < 10 else 0}f}x" for x in figures)
        rows.append([job, peer, median, " to ".join(ends)])
    return {"header": ["Job", "Against", "Median speed-up", "Range"], "rows": rows}


def _markdown(table: dict[str, Any]) -> str:
    rows = ([x["text"] if isinstance(x, dict) else x for x in row] for row in table["rows"])
    return "\n".join([table_head(table["header"]), *map(table_row, rows)])


def render(page: str, runs: list[dict[str, Any]]) -> str:
    tables = joined_tables(runs)
    texts = {title: _markdown(table) for title, table in tables.items()}
    texts["Headline"] = _markdown(_headline(tables))
    texts["Machine"] = "\n\n".join(dict.fromkeys(map(machine.described, runs)))
    return _SLOT.sub(lambda slot: f"{slot[1]}\n{texts[slot[2]]}\n\n{slot[3]}", page)


if __name__ == "__main__":
    all_runs = load_runs()
    for path in PAGES:
        path.write_text(render(path.read_text("utf-8"), all_runs), "utf-8")
    draw_chart(speedups(joined_tables(all_runs)["The race"]), DOCS / "race.png")
