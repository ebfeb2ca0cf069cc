"""The command line."""

import argparse
import functools
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench import sources

_DESCRIPTION = """Race gpulin and the peers that are installed. With no arguments this takes
under two minutes, on generated data."""


@dataclass(frozen=True)
class Options:
    file: Path | None
    long: bool
    data: Path
    device: str
    sections: list[str] | None
    rows: str
    repeats: int
    limit: float
    size: str
    json: Path | None
    chart: Path | None
    verbose: bool

    def wants(self, title: str, dataset: str = "") -> bool:
        """Whether a row was asked for, and has its data."""
        source = sources.source_of(dataset)
        is_asked = re.search(self.rows, title, re.IGNORECASE) is not None
        return is_asked and (source is None or _has(self.data, source))


@functools.cache
def _has(folder: Path | None, source: str) -> bool:
    """If not, the first call says how to get it."""
    if sources.form_in(folder, source) is None:
        print(f"Skipping the rows on {source}: {sources.how_to_get(source)}.", file=sys.stderr)
        return False
    return True


def parse_options(arguments: list[str] | None, sections: Iterable[str]) -> Options:
    parser = argparse.ArgumentParser("python -m bench", description=_DESCRIPTION)
    add = parser.add_argument
    add("--file", type=Path, help="race on your own labelled file, as `gpulin train` reads it")
    add("--long", action="store_true", help="run every section, which takes hours")
    add("--data", type=Path, help="the folder of public data sets; implies --long")
    add("--sections", nargs="+", choices=list(sections), help="run these parts of the long run")
    add("--rows", default="", help="run only the CPU rows that match this regular expression")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda: the GPU's own benchmark")
    add("--size", choices=("full", "tiny"), default="full", help="size of the CUDA problems")
    add("--repeats", type=int, default=5, help="timed runs behind each median")
    add("--limit", type=float, default=60, help="seconds that one fit may take in a race")
    add("--json", type=Path, help="save the results, the machine and the versions to this file")
    add("--chart", type=Path, help="save a chart of the race to this image file")
    add("--verbose", action="store_true", help="show each peer's result in a race")
    options = Options(**vars(parser.parse_args(arguments)))
    if options.data is not None and not options.data.is_dir():
        parser.error(f"--data must be a folder, and {options.data} is not one")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir() or path.is_dir():
            parser.error(f"{path} cannot be written")
        if options.file and path.resolve() == options.file.resolve():
            parser.error(f"{path} is the data, and would be lost")
    try:
        re.compile(options.rows)
    except re.error as error:
        parser.error(f"--rows is no regular expression: {error}")
    return options
